"""Saves a PyTorch model as transformers.js reads it: JSON files in a folder, and Optimum's export in its onnx/."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from optimum.exporters.onnx import main_export

GRAPHS = ["model.onnx", "encoder_model.onnx", "decoder_model_merged.onnx"]


def export(source: str, task: str, folder: Path, **sizes: int) -> None:
    """`source` is a model's name on huggingface.co or its folder. `sizes` are those of the inputs that are traced."""
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as work:
        main_export(source, work, task=task, do_validation=False, **sizes)
        for file in Path(work).iterdir():
            if file.name in GRAPHS:
                shutil.move(file, folder / "onnx" / file.name)
            elif file.name == "tokenizer.json" or file.name.endswith("config.json"):
                shutil.move(file, folder / file.name)
        if (template := Path(work, "chat_template.jinja")).exists():
            # The pipelines of transformers.js look for it only here.
            config = folder / "tokenizer_config.json"
            settings = json.loads(config.read_text()) | {"chat_template": template.read_text()}
            config.write_text(json.dumps(settings, indent=2) + "\n")


def add_4_bit_copy(folder: Path) -> None:
    """What transformers.js calls the dtype q4."""
    quantiser = MatMulNBitsQuantizer(onnx.load(folder / "onnx/model.onnx"), block_size=32, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, folder / "onnx/model_q4.onnx")


def add_8_bit_copy(folder: Path) -> None:
    """What transformers.js calls the dtype q8."""
    quantize_dynamic(folder / "onnx/model.onnx", folder / "onnx/model_quantized.onnx", weight_type=QuantType.QInt8)
