"""Gathers the published models that web/test/transformers runs when $WEFT_TRANSFORMERS names their folder.

Usage: python tests/transformers/export.py FOLDER [NAME...], in the environment of environment.yml beside it.
"""

import sys
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import snapshot_download
from layout import add_4_bit_copy, export


def smollm2(folder: Path) -> None:
    export("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past", folder)
    add_4_bit_copy(folder)


def whisper(folder: Path) -> None:
    export("openai/whisper-tiny", "automatic-speech-recognition-with-past", folder)


def resnet(folder: Path) -> None:
    export("microsoft/resnet-50", "image-classification", folder)


def minilm(folder: Path) -> None:
    files = ["*.json", "onnx/model.onnx", "onnx/model_quantized.onnx"]
    snapshot_download("Xenova/all-MiniLM-L6-v2", local_dir=folder, allow_patterns=files)


MODELS: dict[str, Callable[[Path], None]] = {
    "SmolLM2-135M-Instruct": smollm2,
    "whisper-tiny": whisper,
    "resnet-50": resnet,
    "all-MiniLM-L6-v2": minilm,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(MODELS):
        sys.exit(f"{__doc__}The names are {', '.join(MODELS)}.")
    for name in sys.argv[2:] or MODELS:
        MODELS[name](Path(sys.argv[1]) / name)
