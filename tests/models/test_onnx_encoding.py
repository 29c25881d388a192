"""The ways in which ONNX's protocol buffers may say one thing, and those in which they contradict themselves."""

import struct

import hosts
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

X = np.float32([[1, 2], [3, 5]])


def base():
    return onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 19]>
        g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, 0, 0, -2}> {
            a = Add(x, w)
            b = Transpose<perm = [1, 0]>(a)
            y = Softmax<axis = 0>(b)
        }""")


def weight(model):
    return model.graph.initializer[0]


def attribute(model, node):
    return model.graph.node[node].attribute[0]


def field(number, payload):
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def with_weight(model, encoded):
    """Writes the one weight by hand, as the library has only one way to."""
    model.graph.ClearField("initializer")
    graph = model.graph.SerializeToString() + field(5, encoded)
    model.ClearField("graph")
    return model.SerializeToString() + bytes([7 << 3 | 2, len(graph) % 128 + 128, len(graph) // 128]) + graph


def external(model, **entries):
    weight(model).ClearField("float_data")
    weight(model).data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weight(model).external_data.add(key=key, value=str(value))


def sparse(model, indexes):
    values, at = numpy_helper.from_array(np.float32([1, -2]), "w"), numpy_helper.from_array(np.int64(indexes))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, at, [2, 2]))
    model.graph.ClearField("initializer")


def fill_unused_fields(model):
    for each in [attribute(model, 1), attribute(model, 2)]:
        each.i, each.f = each.i, 0


RAW = np.float32([1, 0, 0, -2]).tobytes()
HEAD = field(1, b"\2\2") + b"\x10\1" + field(8, b"w")  # packed dims, the type and the name

SAME = {
    "floats one by one": lambda m: with_weight(
        m, HEAD + b"".join(b"\x25" + struct.pack("<f", v) for v in [1, 0, 0, -2])
    ),
    "floats in two runs": lambda m: with_weight(m, HEAD + field(4, RAW[:4]) + field(4, RAW[4:])),
    "the last raw data counts": lambda m: with_weight(m, HEAD + field(9, bytes(16)) + field(9, RAW)),
    "the version comes last": lambda m: m.SerializeToString()[2:] + b"\x08\x09",
    "a stale location": lambda m: weight(m).external_data.add(key="location", value="zeros.bin"),
    "an offset and a length": lambda m: external(m, location="w.bin", offset=3, length=16),
    "sparse positions": lambda m: sparse(m, [0, 3]),
    "sparse coordinates": lambda m: sparse(m, [[0, 0], [1, 1]]),
    "an attribute with every field set": fill_unused_fields,
    "the highest opset counts": lambda m: m.opset_import.add(domain="ai.onnx", version=11),
}


@pytest.fixture
def saved(tmp_path):
    def save(change):
        model = base()
        result = change(model)
        (tmp_path / "zeros.bin").write_bytes(bytes(16))
        (tmp_path / "w.bin").write_bytes(b"pad" + RAW + bytes(16))
        (tmp_path / "m.onnx").write_bytes(result if isinstance(result, bytes) else model.SerializeToString())
        return tmp_path / "m.onnx"

    return save


@pytest.mark.parametrize("name", SAME)
def test_says_the_same(saved, name):
    wanted = hosts.expected(base().SerializeToString(), [[X]])
    hosts.assert_close(hosts.run("native-cpu", saved(SAME[name]), [[X]]), wanted, 1e-6, 1e-7)


def replace_attribute(model, node, value):
    attribute(model, node).CopyFrom(helper.make_attribute(attribute(model, node).name, value))


WRONG = {
    "its length in": lambda m: external(m, location="w.bin", length=32),
    "'-1' is no offset": lambda m: external(m, location="w.bin", offset=-1),
    "in the field of another type": lambda m: with_weight(m, HEAD + field(5, b"\1\0\0\2")),
    "stored in segments": lambda m: setattr(weight(m).segment, "end", 4),
    "has the index 4": lambda m: sparse(m, [0, 4]),
    "has the index 2": lambda m: sparse(m, [[0, 0], [0, 2]]),
    "imports no opset of the default domain": lambda m: setattr(m.opset_import[0], "domain", "acme"),
    "two nodes of one graph make the value 'a'": lambda m: m.graph.node.append(helper.make_node("Neg", ["x"], ["a"])),
    "holds two graphs": lambda m: m.SerializeToString() * 2,
    "'axis' must be an integer": lambda m: replace_attribute(m, 2, "1"),
    "'perm' must be integers": lambda m: replace_attribute(m, 1, [0.0, 1.0]),
}


@pytest.mark.parametrize("message", WRONG)
def test_contradicts_itself(saved, message):
    done = hosts.weft("inspect", saved(WRONG[message]))
    assert done.returncode == 1 and message in done.stderr, done.stderr
