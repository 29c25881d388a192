"""No model's dispatches, shaders or activation bytes rise above those in plan_sizes.txt."""

import functools
import json
import os
from pathlib import Path

import architectures
import hosts
import onnx
import pytest
import scaling

TABLE = Path(__file__).with_name("plan_sizes.txt")
FIGURES = ["dispatches", "shaders", "activationBytes"]

GENERATED = {
    f"generated/{kind}": functools.partial(scaling.KINDS[kind], 120)
    for kind in ("chain", "mlp", "transformer", "resnet", "branches", "shapes", "quantised")
} | {
    f"samples/{make.__name__}": make
    for make in (architectures.posenet, architectures.mobilessd, architectures.mobilebert)
}

# For the models that refuse made-up inputs.
INPUTS = {"shared/silero_vad.onnx": ["1x576xf32", "2x1x128xf32", "i64=16000"]}


def read_table():
    rows = [line.split() for line in TABLE.read_text().splitlines()[1:]]
    return {name: dict(zip(FIGURES, map(int, figures), strict=True)) for name, *figures in rows}


def write_table(table):
    rows = [("model", FIGURES), *((name, [table[name][figure] for figure in FIGURES]) for name in sorted(table))]
    TABLE.write_text("".join(f"{name:56}{a:>11}{b:>9}{c:>17}\n" for name, (a, b, c) in rows))


def model_names():
    """Writing the table takes in the shared models that are new."""
    names = {"samples/digits", *GENERATED, *read_table()}
    if os.environ.get("WEFT_WRITE_PLANS"):
        names |= {f"shared/{path.name}" for path in hosts.SHARED.glob("models/*")}
    return sorted(names)


def model_path(name, folder):
    if name == "samples/digits":
        return hosts.ROOT / "samples/digits/digits.onnx"
    if name not in GENERATED:
        return hosts.shared(name.replace("shared/", "models/"))
    onnx.save(GENERATED[name](), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("name", model_names())
def test_the_plan_has_not_grown(name, tmp_path, monkeypatch):
    # Without a driver, the plan is for WebGPU's default limits on every machine.
    monkeypatch.setenv("VK_DRIVER_FILES", "none.json")
    inputs = [f"--input={each}" for each in INPUTS.get(name, [])]
    done = hosts.weft("inspect", model_path(name, tmp_path), "--plan", "--json", *inputs)
    assert done.returncode == 0, done.stderr
    plan = json.loads(done.stdout)["plan"]
    if os.environ.get("WEFT_WRITE_PLANS"):
        write_table(read_table() | {name: plan})
    most = read_table()[name]
    risen = {figure: f"{most[figure]} to {plan[figure]}" for figure in FIGURES if plan[figure] > most[figure]}
    assert not risen, "if that is meant, run this with WEFT_WRITE_PLANS=1"
    assert plan["peakLiveBytes"] <= plan["activationBytes"] <= 1.3 * plan["peakLiveBytes"]
