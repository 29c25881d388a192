"""Single operators and loops on the command line's `cpu` device against onnxruntime, at a usual size and ten times it.

Each has one thread. They take turns, and the quickest turn's median counts, as other work only ever adds time.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from usage import usage_of

SCALES = (1, 10)
TURNS = 3
TURN_SECONDS = 0.3
MOST_ERROR = 1e-4
RANDOM = np.random.default_rng(0)


@dataclass
class Case:
    """`body` is ONNX's text for the nodes, which give `outputs`."""

    size: str
    body: str
    inputs: dict[str, Any]
    weights: dict[str, Any] = field(default_factory=dict)
    outputs: str = "float y"

    def save(self, path: Path) -> None:
        types = {"float32": "float", "int64": "int64"}
        inputs = ", ".join(f"{types[x.dtype.name]}{list(x.shape)} {name}" for name, x in self.inputs.items())
        header = '<ir_version: 10, opset_import: ["": 21]>'
        model = onnx.parser.parse_model(f"{header} g ({inputs}) => ({self.outputs}) {{ {self.body} }}")
        for output in model.graph.output:
            output.type.tensor_type.ClearField("shape")
        model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), k) for k, x in self.weights.items())
        onnx.save(model, path)


def normal(*shape: int, scale: float = 1) -> Any:
    return RANDOM.standard_normal(shape, np.float32) * np.float32(scale)


def ints(*values: int) -> Any:
    return np.array(values, np.int64)


def floats(*values: float) -> Any:
    return np.array(values, np.float32)


def boxes(count: int, image: float, largest: float) -> Any:
    corners = RANDOM.uniform(0, image - largest, (count, 2))
    return np.hstack([corners, corners + RANDOM.uniform(largest / 8, largest, (count, 2))]).astype(np.float32)


def top_k(k: int, rows: int, length: int) -> Case:
    size = f"{k:,} of {rows} x {length:,}"
    return Case(size, "y, i = TopK(x, k)", {"x": normal(rows, length)}, {"k": ints(k)}, "float y, int64 i")


def cumulative_sum(length: int) -> Case:
    # Whole numbers, whose sums are exact in any order.
    return Case(f"{length:,}", "y = CumSum(x, axis)", {"x": np.round(normal(length))}, {"axis": np.int64(0)})


def overlap_add(frames: int) -> Case:
    weights = {"size": ints(1, 256 * frames + 768), "block": ints(1, 1024)}
    body = "y = Col2Im<strides = [1, 256]>(x, size, block)"
    return Case(f"{frames:,} frames of 1,024", body, {"x": normal(1, 1024, frames)}, weights)


def fold(channels: int) -> Case:
    weights = {"size": ints(56, 56), "block": ints(3, 3)}
    body = "y = Col2Im<pads = [1, 1, 1, 1]>(x, size, block)"
    return Case(f"{channels} x 56 x 56, by 3 x 3", body, {"x": normal(1, channels * 9, 56 * 56)}, weights)


def scatter_nd(count: int, width: int) -> Case:
    places = RANDOM.permutation(4 * count)[:count]
    inputs = {"x": normal(count // 25, 100, width), "i": np.stack(divmod(places, 100), 1), "u": normal(count, width)}
    return Case(f"{count:,} of width {width}", "y = ScatterND(x, i, u)", inputs)


def scatter_add(count: int) -> Case:
    inputs = {"x": normal(8, count // 8), "i": RANDOM.integers(0, count // 8, (8, count)), "u": normal(8, count)}
    return Case(f"8 x {count:,}", 'y = ScatterElements<axis = 1, reduction = "add">(x, i, u)', inputs)


def max_unpool(channels: int) -> Case:
    corners = np.arange(channels * 112 * 112).reshape(1, channels, 112, 112)[..., ::2, ::2]
    inputs = {"x": normal(*corners.shape), "i": corners + RANDOM.choice([0, 1, 112, 113], corners.shape)}
    return Case(f"{channels} x 56 x 56", "y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(x, i)", inputs)


def suppression(classes: int, count: int, passing: float) -> Case:
    inputs = {"b": boxes(count, 640, 120)[None], "s": RANDOM.permutation(classes * count).astype(np.float32)}
    inputs["s"] = inputs["s"].reshape(1, classes, count)
    weights = {"most": ints(300), "overlap": floats(0.5), "least": floats(classes * count * (1 - passing))}
    body = "y = NonMaxSuppression(b, s, most, overlap, least)"
    return Case(f"{classes} x {count:,}", body, inputs, weights, "int64 y")


def roi_align(regions: int, samples: int) -> Case:
    inputs = {"x": normal(1, 256, 100, 100), "r": boxes(regions, 100, 28), "b": np.zeros(regions, np.int64)}
    body = f"y = RoiAlign<output_height = 7, output_width = 7, sampling_ratio = {samples}>(x, r, b)"
    return Case(f"{regions:,} regions of 256 channels", body, inputs)


def recurrent(cell: str, gates: int, steps: int) -> Case:
    weights = {name: normal(2, gates * 128, 128, scale=0.05) for name in "wr"}
    body = f'y = {cell}<hidden_size = 128, direction = "bidirectional">(x, w, r)'
    return Case(f"{steps:,} steps of 128", body, {"x": normal(steps, 1, 128)}, weights)


def scan(steps: int) -> Case:
    body = """last, y = Scan<num_scan_inputs = 1, body = step (float[1, 16] h, float[1, 16] row)
        => (float[1, 16] next, float[1, 16] out) { p = MatMul(h, w) s = Add(p, row)
        next = Tanh(s) out = Identity(next) }
        >(first, x)"""
    weights = {"w": normal(16, 16, scale=0.1), "first": normal(1, 16)}
    return Case(f"{steps:,} iterations", body, {"x": normal(steps, 1, 16)}, weights)


def stacking_loop(steps: int) -> Case:
    body = """last, t, y = Loop<body = step (int64 i, bool c, float[1, 80] h, float[1] clock)
        => (bool[1] more, float[1, 80] next, float[1] later, float[1, 80] frame) {
            p = MatMul(h, w) s = Add(p, x) next = Tanh(s) frame = Identity(next)
            later = Add(clock, one) more = Less(later, end)
        }>("", yes, x, zero)"""
    weights = {"w": normal(80, 80, scale=0.05), "one": floats(1), "zero": floats(0), "yes": np.True_}
    return Case(f"{steps:,} iterations", body, {"x": normal(1, 80), "end": floats(steps)}, weights)


def slicing_loop(steps: int) -> Case:
    body = """y = Loop<body = step (int64 i, bool c, float[1, 16] sum) => (bool more, float[1, 16] next) {
            from = Unsqueeze(i, zero) to = Add(from, one) row = Slice(x, from, to, zero)
            next = Add(sum, row) more = Identity(c)
        }>(count, yes, first)"""
    weights = {"zero": ints(0), "one": ints(1), "count": np.int64(steps), "yes": np.True_, "first": normal(1, 16)}
    return Case(f"{steps:,} iterations", body, {"x": normal(steps, 16)}, weights)


def growing_loop(steps: int) -> Case:
    body = """y = Loop<body = step (int64 i, bool c, float[n, 32] seen) => (bool more, float[m, 32] next) {
            query = Gather(seen, last) keys = Transpose(seen) scores = MatMul(query, keys) shares = Softmax(scores)
            mixed = MatMul(shares, seen) p = MatMul(mixed, w) row = Tanh(p) next = Concat<axis = 0>(seen, row)
            top = ReduceMax<keepdims = 0>(row) more = Less(top, two)
        }>(count, yes, x)"""
    weights = {"last": ints(-1), "w": normal(32, 32, scale=0.1), "two": np.float32(2), "yes": np.True_}
    return Case(f"{steps:,} iterations", body, {"x": normal(4, 32)}, weights | {"count": np.int64(steps)})


CASES: dict[str, Callable[[int], Case]] = {
    "TopK of a vocabulary": lambda n: top_k(50, 1, 150_000 * n),
    "TopK of a detector's scores": lambda n: top_k(300, 1, 672_000 * n),
    "TopK of many rows": lambda n: top_k(8, 1000 * n, 128),
    "TopK that sorts all": lambda n: top_k(32_000 * n, 1, 32_000 * n),
    "CumSum": lambda n: cumulative_sum(150_000 * n),
    "Col2Im, an overlap-add": lambda n: overlap_add(400 * n),
    "Col2Im of an image": lambda n: fold(32 * n),
    "ScatterND of elements": lambda n: scatter_nd(100_000 * n, 1),
    "ScatterND of rows": lambda n: scatter_nd(5000 * n, 64),
    "ScatterElements that adds": lambda n: scatter_add(20_000 * n),
    "MaxUnpool": lambda n: max_unpool(64 * n),
    "NonMaxSuppression by class": lambda n: suppression(80, 8400 * n, 0.002),
    "NonMaxSuppression of proposals": lambda n: suppression(1, 2000 * n, 1),
    "RoiAlign": lambda n: roi_align(100 * n, 2),
    "RoiAlign with adaptive samples": lambda n: roi_align(10 * n, 0),
    "LSTM, both ways": lambda n: recurrent("LSTM", 4, 200 * n),
    "GRU, both ways": lambda n: recurrent("GRU", 3, 200 * n),
    "Scan": lambda n: scan(1000 * n),
    "Loop that stacks": lambda n: stacking_loop(400 * n),
    "Loop that slices": lambda n: slicing_loop(400 * n),
    "Loop that grows": lambda n: growing_loop(200 * n),
}


def time_peer(model: Path, case: Case) -> tuple[float, list[Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    results = session.run(None, case.inputs)
    times: list[float] = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        session.run(None, case.inputs)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times), results


def error_of(got: Any, wanted: Any) -> float:
    if got.shape != wanted.shape or wanted.dtype.kind != "f":
        return float(not np.array_equal(got, wanted))
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


def race(program: Path, case: Case, folder: Path, timeout: float) -> dict[str, Any]:
    model = folder / "model.onnx"
    case.save(model)
    for name, value in case.inputs.items():
        np.save(folder / f"{name}.npy", value)
    flags = ["--threads=1", "--device=cpu", *(f"--input=@{folder / name}.npy" for name in case.inputs)]

    def weft(command: str, *more: str) -> bytes:
        return subprocess.check_output([program, command, model, *flags, *more], timeout=timeout)

    peer, wanted = time_peer(model, case)
    row = {"size": case.size, "onnxruntimeMs": peer}
    outputs = [folder / f"output{i}.npy" for i in range(len(wanted))]
    iterations = f"--iterations={max(3, round(1000 * TURN_SECONDS / peer))}"
    try:
        weft("run", *(f"--output=@{path}" for path in outputs))
        turns = [(json.loads(weft("bench", "--json", iterations)), time_peer(model, case)[0]) for _ in range(TURNS)]
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired):
        return row
    return row | {
        "weftMb": usage_of(program, "bench", model, *flags, "--iterations=1").megabytes,
        "weftMs": min(own["medianMs"] for own, _ in turns),
        "onnxruntimeMs": min(other for _, other in turns),
        "error": max(error_of(np.load(path), y) for path, y in zip(outputs, wanted, strict=True)),
    }


def measure(program: Path, timeout: float, only: str = "") -> dict[str, list[dict[str, Any]]]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            name: [race(program, make(scale), Path(folder), timeout) for scale in SCALES]
            for name, make in CASES.items()
            if only in name
        }


def is_right(results: dict[str, list[dict[str, Any]]]) -> bool:
    return all(row.get("error", 1) <= MOST_ERROR for rows in results.values() for row in rows)


def table(results: dict[str, list[dict[str, Any]]]) -> str:
    def cells(row: dict[str, Any]) -> str:
        if row.get("error", 1) > MOST_ERROR or np.isnan(row["error"]):
            return f"{'wrong' if 'error' in row else 'failed'} | {row['onnxruntimeMs']:.3g} | |"
        ratio = row["weftMs"] / row["onnxruntimeMs"]
        return f"{row['weftMs']:.3g} | {row['onnxruntimeMs']:.3g} | {ratio:.2f} | {row['weftMb']}"

    lines = [
        f"Operators and loops on the CPU natively, one thread, in ms, against onnxruntime {onnxruntime.__version__}\n",
        "| Case | Usual size | Weft | onnxruntime | Ratio | MB | Weft, ten times | onnxruntime | Ratio | MB |",
        "| --- | --- |" + " ---: |" * 8,
        *(f"| {name} | {rows[0]['size']} | {' | '.join(map(cells, rows))} |" for name, rows in results.items()),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    # The command, and then perhaps a part of the cases' names.
    found = measure(Path(sys.argv[1]), 600, *sys.argv[2:3])
    print(table(found))
    sys.exit(0 if is_right(found) else 1)
