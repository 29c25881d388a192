"""A model whose external weights are longer than any array of a browser's: does it run, and in how small a heap?"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from browser import run_page
from lab import markdown
from races import TOLERANCE

WIDTH = 4096
MOST_HEAP_BYTES = 512 << 20


def write_model(folder: Path, layers: int) -> None:
    """Every other layer has its weight transposed, as PyTorch has it, and so prepared in the heap."""
    rng = np.random.default_rng(0)
    nodes, weights = [], []
    with open(folder / "huge.data", "wb") as data:
        for layer in range(layers):
            weight = onnx.TensorProto(name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=[WIDTH, WIDTH])
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": "huge.data", "offset": data.tell(), "length": 4 * WIDTH**2}.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            (rng.standard_normal((WIDTH, WIDTH), np.float32) * np.float32(WIDTH**-0.5)).tofile(data)
            nodes.append(onnx.helper.make_node("Gemm", [f"x{layer}", f"w{layer}"], [f"x{layer + 1}"], transB=layer % 2))
    ends = [[onnx.helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [1, WIDTH])] for i in (0, layers)]
    graph = onnx.helper.make_graph(nodes, "huge", ends[0], ends[1], weights)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    (folder / "huge.onnx").write_bytes(model.SerializeToString())
    x = rng.standard_normal((1, WIDTH), np.float32)
    x.tofile(folder / "huge.x.bin")
    session = onnxruntime.InferenceSession(folder / "huge.onnx", providers=["CPUExecutionProvider"])
    session.run(None, {"x0": x})[0].tofile(folder / "huge.y.bin")


def measure(site: Path, folder: Path, timeout: float, layers: int = 48) -> dict[str, float]:
    if not (folder / "huge.y.bin").exists():
        write_model(folder, layers)
    found: dict[str, float] = run_page(site, folder, [("script", "huge")], timeout)
    return found | {"weights": (folder / "huge.data").stat().st_size}


def is_right(found: dict[str, float]) -> bool:
    return found["error"] <= TOLERANCE and found["heap"] <= MOST_HEAP_BYTES


def table(found: dict[str, float]) -> str:
    figures = [f"{found['weights'] / 1e9:.1f}", f"{found['heap'] / 1e6:.0f}", f"{found['seconds']:.1f}"]
    lines = [
        ["Weights, GB", "WebAssembly heap, MB", "Seconds to a result", "Error"],
        [*figures, f"{found['error']:.1e}"],
    ]
    return f"## A huge model\n\n{markdown(lines, labels=0)}"
