"""Graphs of thousands of nodes plan and run rightly. bench/scaling.py times them."""

import hosts
import numpy as np
import onnx
import pytest
import scaling
from onnx.reference import ReferenceEvaluator


@pytest.mark.parametrize(
    ("host", "kind", "nodes"),
    [
        ("native-webgpu", "chain", 20000),
        ("native-webgpu", "branches", 5000),
        ("native-webgpu", "stages", 200),
        # WebAssembly has the smaller stack.
        ("chromium-webgpu", "chain", 20000),
        ("chromium-webgl2", "branches", 600),
    ],
)
def test_a_large_graph(host, kind, nodes, tmp_path):
    model = scaling.KINDS[kind](nodes)
    onnx.save(model, tmp_path / "model.onnx")
    x = np.random.default_rng(0).standard_normal([scaling.TOKENS, scaling.WIDTH], np.float32)
    wanted = ReferenceEvaluator(model).run(None, {"x": x})
    hosts.assert_close(hosts.run(host, tmp_path / "model.onnx", [[x]]), [wanted], rtol=1e-4, atol=1e-4)
