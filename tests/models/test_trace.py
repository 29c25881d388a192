"""Each step's flops and bytes, and what `weft bench --trace` writes. Times are only compared with each other."""

import itertools
import json

import hosts
import onnx
import pytest
import scaling
from hosts import weft

DIGITS = [hosts.ROOT / "samples/digits/digits.onnx", "--dim=batch=1"]
GPU_PHASES = ["read", "import", "open device", "inputs", "lowering", "shader compile", "upload", "first run"]


def planned_steps(*model):
    done = weft("inspect", *model, "--plan", "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["plan"]["steps"]


def traced(folder, *flags):
    """The command's outcome, the file, and its events on the host's track and on the GPU's."""
    done = weft("bench", *flags, "--iterations=1", "--trace", folder / "trace.json")
    assert done.returncode == 0, done.stderr
    trace = json.loads((folder / "trace.json").read_text())
    host, kernels = ([each for each in trace["traceEvents"] if each.get("cat") == cat] for cat in ("host", "kernel"))
    return done, trace, host, kernels


@pytest.mark.parametrize(
    ("text", "flops", "elements"),
    [
        (
            "(float[8, 16] a, float[16, 4] b) => (y) { p = MatMul(a, b) y = Relu(p) }",
            2 * 8 * 16 * 4 + 32,
            128 + 64 + 32,
        ),
        ("(float[8, 16] a, float[16] b) => (y) { p = Add(a, b) y = Mul(p, a) }", 2 * 128, 128 + 16 + 128),
        ("(float[1000, 8] table, int32[3] at) => (y) { y = Gather(table, at) }", 0, 24 + 3 + 24),
        ("(float[8, 16] a) => (y) { y = ReduceMax<axes = [1]>(a) }", 128, 128 + 8),
        ("(float[8, 16] a) => (y) { y = Softmax(a) }", 5 * 128, 128 + 128),
        (
            "(float[1, 3, 8, 8] x, float[5, 3, 1, 1] w) => (y) { y = Conv<strides = [2, 2]>(x, w) }",
            2 * 16 * 3 * 5,
            16 * 3 + 15 + 16 * 5,
        ),
        (
            "(float[1, 4, 6, 6] x, float[4, 1, 3, 3] w) => (y) { y = Conv<group = 4>(x, w) }",
            2 * 16 * 4 * 9,
            144 + 36 + 64,
        ),
    ],
    ids=["matmul", "broadcast", "gather", "reduce", "softmax", "strided", "depthwise"],
)
def test_counts_flops_and_bytes(tmp_path, text, flops, elements):
    text = text.replace("=> (y)", "=> (float[] y)")
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> g {text}'), tmp_path / "model.onnx")
    step = planned_steps(tmp_path / "model.onnx")[-1]
    assert (step["flops"], step["bytes"]) == (flops, 4 * elements)


def test_the_trace_has_the_first_result_and_each_kernel(tmp_path):
    done, trace, (whole, *phases, _), kernels = traced(tmp_path, *DIGITS, "--device=webgpu")
    assert whole["name"] == "first result"
    assert list(dict.fromkeys(phase["name"] for phase in phases)) == GPU_PHASES
    for earlier, later in itertools.pairwise([*phases, {"ts": whole["ts"] + whole["dur"]}]):
        assert earlier["ts"] + earlier["dur"] <= later["ts"] + 0.01

    def outline(step):
        return [step[field] for field in ("result", "origin", "ops", "flops", "bytes")]

    assert [outline(kernel["args"]) for kernel in kernels] == [outline(step) for step in planned_steps(*DIGITS)]
    peaks = trace["otherData"]
    for work in (kernel["args"] for kernel in kernels):
        floor = max(work["flops"] / peaks["peakFlops"], work["bytes"] / peaks["peakBandwidth"])
        assert work["floorUs"] == pytest.approx(floor * 1e6, rel=1e-4)
    *rows, total = [line.split() for line in done.stdout.split("time/floor  kernel\n")[1].splitlines()]
    assert sorted(int(row[0]) for row in rows) == sorted({kernel["args"]["shader"] for kernel in kernels})
    assert total[:2] == ["all", str(len(kernels))]


@pytest.mark.parametrize(("kind", "nodes"), [("mlp", 6300), ("stages", 15)], ids=["two query sets", "CPU steps"])
def test_kernels_are_grouped_by_shader(tmp_path, kind, nodes):
    onnx.save(scaling.KINDS[kind](nodes), tmp_path / "model.onnx")
    done, _, _, kernels = traced(tmp_path, tmp_path / "model.onnx", "--device=webgpu", "--json")
    report = json.loads(done.stdout)
    steps = [step for step in planned_steps(tmp_path / "model.onnx") if step["device"] != "cpu"]
    assert list(report["phasesMs"]) == GPU_PHASES
    assert sum(shader["dispatches"] for shader in report["shaders"]) == len(kernels) == len(steps)
    assert sum(shader["flops"] for shader in report["shaders"]) == sum(step["flops"] for step in steps)
    times = [shader["timeUs"] for shader in report["shaders"]]
    assert times == sorted(times, reverse=True)
    assert sum(times) == pytest.approx(sum(kernel["dur"] for kernel in kernels), rel=1e-3)


def test_on_the_cpu_the_trace_has_phases_alone(tmp_path):
    done, trace, host, kernels = traced(tmp_path, *DIGITS, "--device=cpu")
    assert done.stderr == "weft: the model ran on the CPU, so the trace has no kernels.\n"
    assert {"read", "import", "first run"} <= {phase["name"] for phase in host}
    assert (kernels, trace["otherData"]["peakFlops"]) == ([], None)


def test_a_trace_that_cannot_be_written(tmp_path):
    done = weft("bench", *DIGITS, "--device=cpu", "--iterations=1", f"--trace={tmp_path}/no/trace.json")
    assert done.returncode == 1
    assert "cannot write" in done.stderr
