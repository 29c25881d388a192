"""Runs the weft command, and saves small models for it."""

import hosts
import onnx
from hosts import weft

DIGITS = hosts.ROOT / "samples/digits/digits.onnx"


def save(path, text, **options):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19, "acme": 1]> g {text}')
    for tensor in model.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, path, **options)


def output(*args):
    done = weft(*args)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def failure(*args, status=1, **options):
    done = weft(*args, **options)
    assert done.returncode == status
    return done.stderr


def save_external(path):
    weights = ", ".join(map(str, range(5000)))
    text = f"""(float[1] x) => (float[5000] y) <float[5000] w = {{{weights}}}, float[1] b = {{7}}>
        {{ p = Mul(x, w) y = Add(p, b) }}"""
    save(path, text, save_as_external_data=True, location="my weights.bin", size_threshold=0)
