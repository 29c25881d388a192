"""The limits of docs/limits.md. bench/refusals.py measures what a refusal costs."""

import json

import hosts
import huge
import numpy as np
import pytest
import refusals


@pytest.mark.parametrize("host", ["native-cpu", "chromium-webgpu"])
def test_a_model_past_a_limit_is_refused(host, tmp_path):
    for name, (make, _) in refusals.REFUSED.items():
        (tmp_path / name.replace(" ", "-")).write_bytes(make())
    outcomes = hosts.run_as_given(host, [(tmp_path / name.replace(" ", "-"), []) for name in refusals.REFUSED])
    for outcome, (name, (_, message)) in zip(outcomes, refusals.REFUSED.items(), strict=True):
        assert message in outcome, name


def test_a_tensor_is_not_divided_without_end(tmp_path):
    body = refusals.ints("n", 2**20, 2**18) + "e = Expand(x, n) p = Softmax(e) y = ReduceSum(p)"
    (tmp_path / "m.onnx").write_bytes(refusals.unary(body, shape=str(2**18)))
    done = hosts.weft("inspect", tmp_path / "m.onnx", "--plan", "--device=webgpu")
    assert "bindings, and the limit is 512" in done.stderr


def test_a_constant_is_pooled_under_a_vast_window(tmp_path):
    pool = f'MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [{2**30}, {2**30}]>'
    body = f"c = Constant<value = float[1,1,2,2] {{1, 7, 3, 2}}>() p = {pool}(c) y = Add(x, p)"
    (tmp_path / "m.onnx").write_bytes(refusals.unary(body))
    outcome = hosts.run("native-cpu", tmp_path / "m.onnx", [[np.array([10, 20], np.float32)]])
    hosts.assert_close(outcome, [[np.array([[[[17, 27], [17, 27]]]], np.float32)]], rtol=0, atol=0)


def test_the_benchmark_of_external_weights_reads_the_heap(tmp_path):
    found = huge.measure(hosts.BUILD / "site", tmp_path, 600, layers=2)
    assert huge.is_right(found)
    assert found["heap"] > 0


@pytest.mark.parametrize("name", refusals.LAZY)
def test_a_huge_constant_takes_no_memory(name, tmp_path):
    (tmp_path / "m.onnx").write_bytes(refusals.LAZY[name][0])
    done = hosts.weft("inspect", tmp_path / "m.onnx", "--plan", "--json")
    assert done.returncode == 0, done.stderr
    plan = json.loads(done.stdout)["plan"]
    assert plan["weightBytes"] + plan["activationBytes"] < 4096


@pytest.mark.parametrize("host", hosts.HOSTS)
def test_a_huge_constant_is_right_where_it_is_read(host, tmp_path):
    x = np.array([10, 20], np.float32)
    for number, (content, _) in enumerate(refusals.LAZY.values()):
        (tmp_path / f"{number}.onnx").write_bytes(content)
    outcomes = hosts.run_all(host, [(tmp_path / f"{number}.onnx", [[x]]) for number in range(len(refusals.LAZY))])
    for outcome, (_, added) in zip(outcomes, refusals.LAZY.values(), strict=True):
        hosts.assert_close(outcome, [[x + np.float32(added)]], rtol=0, atol=0)


def test_an_endless_loop_of_constants_waits_for_the_call(tmp_path):
    body = "b (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c) w = Neg(v) }"
    start = "t = Constant<value = bool {1}>() z = Constant<value_floats = [1.0]>()"
    (tmp_path / "m.onnx").write_bytes(refusals.unary(f'{start} r = Loop<body = {body}>("", t, z) y = Add(x, r)'))
    assert "cpu" in hosts.planned_devices(tmp_path / "m.onnx", "webgpu")


@pytest.mark.parametrize("host", hosts.HOSTS)
def test_a_long_chain_of_views(host, tmp_path):
    turns = 3001
    steps = "".join(f"t{i} = Transpose(v{i}) v{i + 1} = Reshape(t{i}, n) " for i in range(turns))
    body = refusals.ints("n", 3, 4) + f"v0 = Identity(x) {steps} y = Identity(v{turns})"
    (tmp_path / "m.onnx").write_bytes(refusals.unary(body, shape="3,4"))
    x = y = np.arange(12, dtype=np.float32).reshape(3, 4)
    for _ in range(turns):
        y = y.T.reshape(3, 4)
    hosts.assert_close(hosts.run(host, tmp_path / "m.onnx", [[x]]), [[y]], rtol=0, atol=0)
