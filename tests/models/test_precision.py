"""Half floats: --precision=f16 against onnxruntime in f32, and their widening against NumPy's."""

import json

import hosts
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper


def test_a_layer_at_f16_is_close_and_takes_half_the_room(tmp_path):
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in ([384, 96], [96, 128]))
    tensors = [[helper.make_tensor_value_info(name, 1, shape)] for name, shape in (("x", x.shape), ("y", None))]
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])], "g", *tensors, [numpy_helper.from_array(w, "w")]
    )
    model, given, result = (tmp_path / name for name in ("layer.onnx", "x.npy", "y.npy"))
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), model)
    np.save(given, x)
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})

    hosts.weft(
        "run", model, "--device=webgpu", "--precision=f16", f"--input=@{given}", f"--output=@{result}"
    ).check_returncode()
    assert 1e-5 < np.linalg.norm(np.load(result) - expected) / np.linalg.norm(expected) < 2e-3
    plan = json.loads(hosts.weft("inspect", model, "--plan", "--json", "--precision=f16").stdout)["plan"]
    assert plan["weightBytes"] == w.nbytes / 2
    assert hosts.weft("verify", model, "--precision=f16").returncode == 0
    assert hosts.weft("verify", model, "--precision=f16", "--tolerance=1e-5").returncode == 1
    assert hosts.weft("run", model, "--precision=half").returncode == 2


@pytest.mark.parametrize("host", ["native-cpu", "chromium-cpu"])
@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_the_cpu_widens_every_half_float_exactly(host, name, dtype, tmp_path):
    given, half, wide = (f"tensor<65536x{each}>" for each in ("ui16", name, "f32"))
    (tmp_path / "m.mlir").write_text(f"""func.func @main(%x: {given}) -> {wide} {{
      %h = stablehlo.bitcast_convert %x : ({given}) -> {half}
      %y = stablehlo.convert %h : ({half}) -> {wide}
      return %y : {wide}
    }}""")
    bits = np.arange(1 << 16, dtype=np.uint16)
    ((y,),) = hosts.run(host, tmp_path / "m.mlir", [[bits]])
    expected = bits.view(dtype).astype(np.float32)
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(np.signbit(y), np.signbit(expected))
