"""An index out of range fails the call where the format's own runtime fails it, and so does a StableHLO `check`."""

import functools
import json

import hosts
import numpy as np
import onnx
import pytest
import tflite_models
from onnx_cases import Suite
from tflite_models import given, op

HOSTS = hosts.ALL_HOSTS
SUITE = Suite()
X = SUITE.normal(3, 2)
# By case: the inputs of each call that must fail, and what its message says.
FAULTS = {}


def i64(*values):
    return np.array(values, np.int64)


def case(name, text, good, bad, message, **options):
    SUITE.add(name, text, *good, **options)
    FAULTS[name] = ([[np.asarray(x) for x in call] for call in bad], message)


def indexing(name, node, shape="n", good=(2, -3), bad=(3, -4), **weights):
    """Once on an input, which the host checks, and once on a value that the device computes."""

    def calls(values):
        return [[X, i64(1, value).reshape([2] + [1] * shape.count(","))] for value in values]

    message = f"{node.partition('(')[0].partition('<')[0]} 'y': an index must be from -3 to 2"
    for form, index in [("given", "k = Identity(i)"), ("computed", "j = Neg(i) k = Neg(j)")]:
        text = f"(float[3, 2] x, int64[{shape}] i) => (float y) {{ {index} y = {node} }}"
        case(f"{name}_{form}", text, calls(good), calls(bad), message, **weights)


indexing("gather", "Gather(x, k)", bad=(3, -4, 2**32 + 1, -(2**63)))
indexing("gather_elements", "GatherElements(x, k)", "n, 1")
indexing("gather_nd", "GatherND(x, k)", "2, 1")
indexing("scatter_nd", "ScatterND(x, k, u)", "2, 1", u=SUITE.normal(2, 2))
indexing("scatter_elements", "ScatterElements(x, k, u)", "2, 1", u=SUITE.normal(2, 1))

for name, node in {"gather": "GatherND(x, k)", "scatter": "ScatterND(x, k, u)"}.items():
    case(
        f"{name}_by_stacked_coordinates",
        f"""(float[2, 3, 4, 2] x, int64[2, 2] i) => (float y) {{
            j = Neg(i) pair = Concat<axis = 1>(first, j) k = Concat<axis = -1>(pair, last) y = {node}
        }}""",
        [[SUITE.normal(2, 3, 4, 2), i64(-2, 4, 3, -3).reshape(2, 2)]],
        [[SUITE.normal(2, 3, 4, 2), i64(0, 0, 0, -4).reshape(2, 2)]],
        "'y': an index must be from -4 to 3",
        first=i64([1], [-2]),
        last=i64([-1], [0]),
        u=SUITE.normal(2),
    )
case(
    "a_fixed_coordinate_in_one_arm",
    """(float[3, 2] x, int64[1] i) => (float y) {
        s = ReduceSum<keepdims = 0>(x) c = Greater(s, zero)
        y = If(c)<
            then_branch = a () => (t) { j = Concat<axis = 0>(i, one) t = GatherND(x, j) },
            else_branch = b () => (e) { k = Concat<axis = 0>(i, five) e = GatherND(x, k) }
        >
    }""",
    [[abs(X), i64(2)]],
    [[-abs(X), i64(2)]],
    "an index must be from -2 to 1",
    zero=np.float32(0),
    one=i64(1),
    five=i64(5),
)
for name, node in {"div": "Div", "mod": "Mod", "fmod": "Mod<fmod = 1>"}.items():
    case(
        f"{name}_by_zero",
        f"(int64[2] a, int64[2] b) => (int64 y) {{ y = {node}(a, b) }}",
        [[i64(7, -7), i64(-2, 2**32)]],
        [[i64(7, -7), i64(2, 0)]],
        "'y': a divisor's magnitude must be from 1",
    )
case(
    "positions_of_too_long_a_prompt",
    """(float[n] x) => (float y) {
        s = Shape(x) n = Squeeze(s) p = Range(zero, n, one) e = Gather(table, p) y = Add(e, x)
    }""",
    [[SUITE.normal(4)], [SUITE.normal(0)]],
    [[SUITE.normal(5)]],
    "Gather 'e': an index must be from -4 to 3",
    zero=np.int64(0),
    one=np.int64(1),
    table=SUITE.normal(4),
)
case(
    "the_second_of_two",
    """(float[3, 2] x, int32[n] i) => (float y) {
        k = Abs(i) r = Gather(x, k) y = Gather<axis = 1>(r, k)
    }""",
    [[X, np.array([0, -1], np.int32)], [X, np.zeros(0, np.int32)]],
    [[X, np.array([0, 2], np.int32)]],
    "Gather 'y': an index must be from -2 to 1",
)
case(
    "one_of_very_many",
    "(float[3, 2] x, int32[9, 50, n] i) => (float y) { k = Abs(i) y = Gather(x, k) }",
    [[X, np.ones((9, 50, 50), np.int32)]],
    [[X, (np.arange(9 * 50 * 50, dtype=np.int32) == 17777).reshape(9, 50, 50).astype(np.int32) * 3]],
    "Gather 'y': an index must be from -3 to 2",
)
case(
    "only_in_the_arm_that_is_taken",
    """(float[3, 2] x, int64[1] i) => (float y) {
        s = ReduceSum<keepdims = 0>(x) c = Greater(s, zero)
        y = If(c)<
            then_branch = a () => (t) { t = Gather(x, i) },
            else_branch = b () => (e) { k = Sub(i, five) e = Gather(x, k) }
        >
    }""",
    [[abs(X), i64(0)], [-abs(X), i64(7)]],
    [[abs(X), i64(7)], [-abs(X), i64(0)]],
    "an index must be from -3 to 2",
    zero=np.float32(0),
    five=i64(5),
)
case(
    "only_in_the_iterations_that_run",
    """(float[3, 2] x, int64 i, float[2] counts) => (float y) {
        sum = ReduceSum<keepdims = 0>(counts) n = Cast<to = 7>(sum)
        y = Loop(n, "", counts)<body = b (int64 t, bool c, float[2] a) => (bool d, float[2] z) {
            d = Identity(c) r = Gather(x, t) q = Gather(x, i) p = Add(r, q) z = Add(a, p)
        }>
    }""",
    [[X, 1, np.array([1, 2], np.float32)], [X, 9, np.zeros(2, np.float32)]],
    [[X, 1, np.array([2, 2], np.float32)], [X, 9, np.array([1, 0], np.float32)]],
    "an index must be from -3 to 2",
)
case(
    "after_a_size_from_the_data",
    "(float[3, 2] x, float[n] m) => (float y) { k = NonZero(m) y = Gather(x, k) }",
    [[X, np.array([1, 0, 1, 0], np.float32)]],
    [[X, np.array([1, 0, 0, 1], np.float32)]],
    "Gather 'y': an index must be from -3 to 2",
)
case(
    "sequence_lengths",
    "(float[3, 2] x, int64[2] i) => (float y) { y = ReverseSequence(x, i) }",
    [[X, i64(3, 1)]],
    [[X, i64(4, 1)], [X, i64(1, -1)]],
    "ReverseSequence 'y': a length must be from 0 to 3",
)
case(
    "recurrent_lengths",
    '(float[3, 1, 2] x, int32[1] i) => (float y) { y = RNN<hidden_size = 2>(x, w, w, "", i) }',
    [[X[:, None], np.array([2], np.int32)]],
    [[X[:, None], np.array([4], np.int32)]],
    "RNN 'y': a length must be from 0 to 3",
    w=SUITE.normal(1, 2, 2),
)
case(
    "rotary_tables",
    """(float[1, n, 16] x, int32[1] last) => (float y, float k, float v) {
        s = Shape<start = 1, end = 2>(x) t = Squeeze(s) total = Cast<to = 6>(t)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, do_rotary = 1>(
            x, x, x, "", "", last, total, table, table)
    }""",
    [[SUITE.normal(1, 3, 16), np.array([2], np.int32)]],
    [[SUITE.normal(1, 4, 16), np.array([3], np.int32)]],
    "the total length must be from 0 to 3, but got 4",
    table=SUITE.normal(3, 8),
)


@pytest.fixture(scope="module")
def failures(suite):
    calls = [(name, call) for name, (bad, _) in FAULTS.items() for call in bad]

    @functools.cache
    def on(host):
        outcomes = hosts.run_all(host, [(suite.jobs[name][0], [call]) for name, call in calls])
        return [(name, outcome) for (name, _), outcome in zip(calls, outcomes, strict=True)]

    return lambda host, name: [outcome for each, outcome in on(host) if each == name]


def assert_refused(outcome, message):
    assert isinstance(outcome, str), "it ran"
    assert outcome.startswith("invalid-input"), outcome
    assert message in outcome


@pytest.mark.parametrize("name", SUITE.cases)
@pytest.mark.parametrize("host", HOSTS)
def test_onnx(suite, failures, host, name):
    suite.check(host, name)
    for outcome in failures(host, name):
        assert_refused(outcome, FAULTS[name][1])


@pytest.mark.parametrize("name", SUITE.cases)
def test_onnxruntime_refuses_the_same_calls(suite, name):
    for call in FAULTS[name][0]:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            hosts.expected(suite.jobs[name][0], [call])


def test_the_message_has_the_index_where_the_host_has_it(suite):
    (outcome,) = hosts.run_all("chromium-webgpu", [(suite.jobs["gather_given"][0], [[X, i64(1, 1)], [X, i64(1, 7)]])])
    assert_refused(outcome, "from -3 to 2, but got 7.")


@pytest.mark.parametrize(
    "text",
    [
        "(float[3, 2] x, int64[n] i) => (float[n, 2] y) { y = Gather(x, i) }",
        "(float[3, 2] x, int64[1] i, int64[1] j) => (float y) { k = Concat<axis = 0>(i, j) y = GatherND(x, k) }",
        "(float[3] x, int64[n] i) => (float[n] y) { k = Clip(i, low, high) y = Gather(x, k) }",
        "(float[n] x) => (float[n] y) { s = Shape(x) n = Squeeze(s) p = Range(low, n, high) y = Gather(table, p) }",
    ],
)
def test_the_usual_checks_cost_no_dispatch(text, tmp_path):
    suite = Suite()
    suite.add("m", text, low=np.int64(0), high=np.int64(1), table=suite.normal(4096))
    onnx.save(suite.cases["m"][0], tmp_path / "m.onnx")
    assert json.loads(hosts.weft("inspect", tmp_path / "m.onnx", "--plan", "--json").stdout)["plan"]["dispatches"] == 1


def index(*shape):
    return given(np.ones(shape, np.int32))


TFLITE = {
    "gather": (lambda: op("GATHER", X, index(2)), [[1, 3], [-1, 1]], "an index must be from 0 to 2"),
    "gather_nd": (lambda: op("GATHER_ND", X, index(2, 1)), [[[1], [3]], [[-1], [1]]], "an index must be from 0 to 2"),
    "embedding": (lambda: op("EMBEDDING_LOOKUP", index(2), X), [[1, 3], [-1, 1]], "an index must be from 0 to 2"),
    "scatter_nd": (lambda: op("SCATTER_ND", index(3, 1), X, [3, 2]), [[[1], [3], [0]]], "an index must be from 0 to 2"),
    "segments": (lambda: op("UNSORTED_SEGMENT_SUM", X, index(3), np.int32(2)), [[0, 2, 1]], "a segment id must be"),
} | {
    name: (
        functools.partial(lambda name: op(name, [7, -7], index(2), out="int32"), name),
        [[2, 0]],
        "a divisor's magnitude",
    )
    for name in ["DIV", "FLOOR_DIV", "FLOOR_MOD"]
}


@pytest.mark.parametrize("host", HOSTS)
def test_tflite(host, tmp_path):
    jobs, wanted = [], []
    for name, (build, bad, message) in TFLITE.items():
        model = tflite_models.write(build())
        path = tmp_path / f"{name}.tflite"
        path.write_bytes(model.pack())
        jobs.append((path, model.calls[None]))
        wanted.append(tflite_models.expected(path.read_bytes(), model.calls[None]))
        for values in bad:
            jobs.append((path, [[np.array(values, np.int32)]]))
            wanted.append(message)
            with pytest.raises(RuntimeError):
                tflite_models.expected(path.read_bytes(), jobs[-1][1])
    for outcome, want in zip(hosts.run_all(host, jobs), wanted, strict=True):
        if isinstance(want, str):
            assert_refused(outcome, want)
        else:
            hosts.assert_close(outcome, want, rtol=1e-6, atol=0)


T = "tensor<2xf32>"
CALL = f"(%x, %c) {{has_side_effect = true}} : ({T}, {T}) -> ()"
CHECK = f"check.expect_eq %x, %c : {T}"
IN_AN_ARM = f"""%p = stablehlo.compare GT, %n, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %r = "stablehlo.if"(%p) ({{ {CHECK} stablehlo.return %x : {T} }}, {{ stablehlo.return %c : {T} }})
    : (tensor<i1>) -> {T}"""
IN_A_LOOP = f"""%r = stablehlo.while(%i = %n) : tensor<i32>
  cond {{ %p = stablehlo.compare GT, %i, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %p : tensor<i1> }}
  do {{ {CHECK} %j = stablehlo.subtract %i, %i : tensor<i32> stablehlo.return %j : tensor<i32> }}"""
# The op, then x and a count for which it holds, and an x for which it does not at a count of 1.
EXPECTATIONS = [
    (CHECK, [1, np.nan], 1, [1.0000001, np.nan]),
    (f"check.expect_eq_const %x, dense<[1.0, 2.0]> : {T}", [1, 2], 1, [1, 3]),
    (f"check.expect_almost_eq_const(%x, dense<[1.0, 0x7F800000]> : {T}) : {T}", [1.00005, np.inf], 1, [1, 1e30]),
    (f"check.expect_almost_eq %x, %c, tolerance = 0.1 : {T}", [1.09, np.nan], 1, [1.2, np.nan]),
    (f"stablehlo.custom_call @check.expect_close{CALL}", [1.00001, np.nan], 1, [1.001, np.nan]),
    (f"stablehlo.custom_call @check.expect_almost_eq{CALL}", [1.0009, np.nan], 1, [1, 0]),
    (IN_AN_ARM, [5, 5], 0, [5, 5]),
    (IN_A_LOOP, [5, 5], 0, [5, 5]),
]


@pytest.mark.parametrize("host", HOSTS)
def test_stablehlo_checks(host, tmp_path):
    jobs = []
    for i, (line, good, count, bad) in enumerate(EXPECTATIONS):
        (
            tmp_path / f"{i}.mlir"
        ).write_text(f"""func.func @main(%x: {T}, %counts: tensor<1xi32>) -> ({T}, tensor<i32>) {{
  %c = stablehlo.constant dense<[1.0, 0x7FC00000]> : {T}
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %both = stablehlo.concatenate %counts, %counts, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %n = stablehlo.reduce(%both init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<2xi32>, tensor<i32>) -> tensor<i32>
  {line}
  return %x, {"%r" if line is IN_A_LOOP else "%n"} : {T}, tensor<i32>
}}""")
        for x, n in [(good, count), (bad, 1)]:
            jobs.append((tmp_path / f"{i}.mlir", [[np.array(x, np.float32), np.array([n], np.int32)]]))
    outcomes = hosts.run_all(host, jobs)
    for (_, calls), passed, failed in zip(jobs[::2], outcomes[::2], outcomes[1::2], strict=True):
        assert not isinstance(passed, str), passed
        np.testing.assert_array_equal(passed[0][0], calls[0][0])
        assert_refused(failed, "does not hold")
