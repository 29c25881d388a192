"""Small files that are wrong in ways that could crash a reader. Each is refused with its reason."""

import hosts
import numpy as np
import pytest
import tflite_models
from refusals import T, ints, mlir, unary
from tflite_models import op

LOWEST, HIGHEST = -(2**63), 2**63 - 1
EMPTY = "e = Constant<value = int64[0] {}>() "
ROW = "b (float v) => (float w) { w = Neg(v) }"


def tflite(name, *inputs, **options):
    return tflite_models.write(op(name, tflite_models.given(np.ones(2, np.float32)), *inputs, **options)).pack()


CASES = {
    "onnx": [
        ("cannot reshape [0] to []", unary(EMPTY + "y = Range(e, e, e)")),
        ("cannot reshape [0] to []", unary(EMPTY + "s = SequenceConstruct(x) y = SequenceAt(s, e)")),
        ("cannot reshape [0] to []", unary(EMPTY + "y = NonMaxSuppression(x, x, e)")),
        ("does not fit in 64 bits", unary(f"y = Scan<num_scan_inputs = {LOWEST + 1}, body = {ROW}>(x)")),
        (
            "an output size is",
            unary('s = Constant<value_floats = [1e6]>() y = Resize(x, "", s)', shape=str(2**45)),
        ),
        ("a positive size", unary(f"y = LRN<size = {LOWEST + 1}>(x)", shape="1,2,2")),
        ("frames of -4", unary(ints("a", 1) + ints("n", -4) + 'y = STFT(x, a, "", n)', shape="1,8,1")),
    ],
    "mlir": [
        (
            "does not fit in 64 bits",
            mlir(
                "%z = stablehlo.constant dense<0.> : tensor<f32>\n"
                f"%y = stablehlo.pad %x, %z, low = [0], high = [0], interior = [{HIGHEST}] : ({T}, tensor<f32>) -> {T}"
            ),
        ),
        (
            "a start must be an integer",
            mlir(
                "%z = stablehlo.constant dense<0x7FC00000> : tensor<f32>\n"
                f"%y = stablehlo.dynamic_slice %x, %z, sizes = [1] : ({T}, tensor<f32>) -> {T}"
            ),
        ),
    ],
    "tflite": [
        ("dilations must be positive", tflite("DILATE", np.array([LOWEST]), 0.0)),
    ],
}
ALL = {f"{reader}{i}": case for reader, cases in CASES.items() for i, case in enumerate(cases)}


@pytest.mark.parametrize("name", ALL)
def test_it_is_refused(name, tmp_path):
    reason, content = ALL[name]
    (tmp_path / "model").write_bytes(content)
    done = hosts.weft("inspect", tmp_path / "model", "--plan", timeout=120)
    assert done.returncode > 0
    assert reason in done.stderr
    assert "internal error" not in done.stderr
