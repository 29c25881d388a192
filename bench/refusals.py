"""Prints the time and memory that it takes to refuse a model past each limit, and to plan huge constants."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
from usage import usage_of

ROOT = Path(__file__).parents[1]
T = "tensor<2xf32>"
PAST_THE_NODES = 200_001


def onnx_text(graph: str) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "local": 1]> g {graph}')
    return bytes(model.SerializeToString())


def unary(body: str, more: str = "", shape: str = "2") -> bytes:
    return onnx_text(f"(float[{shape}] x) => (float y) {{ {body} }} {more}")


def ints(name: str, *values: int) -> str:
    return f"{name} = Constant<value_ints = {list(values)}>() "


def calls(depth: int, each: int, leaf: str) -> bytes:
    """Functions that each call the next that many times."""
    bodies = [f"y = local.f{i + 1}(x)" for i in range(depth)]
    if each == 2:
        bodies = [f"h = local.f{i + 1}(x) y = local.f{i + 1}(h)" for i in range(depth)]
    head = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = [f"{head} f{i} (x) => (y) {{ {body} }}" for i, body in enumerate([*bodies, f"y = {leaf}(x)"])]
    return unary("y = local.f0(x)", " ".join(functions))


def long_onnx() -> bytes:
    model = onnx.load_from_string(unary("y = Tanh(x)"))
    model.graph.node.extend([model.graph.node[0]] * PAST_THE_NODES)
    return bytes(model.SerializeToString())


def mlir(body: str, name: str = "@main") -> bytes:
    return f"func.func {name}(%x: {T}) -> {T} {{\n{body}\nreturn %y : {T}\n}}\n".encode()


def mlir_calls() -> bytes:
    def twice(i: int) -> str:
        return f"%h = call @f{i}(%x) : ({T}) -> {T}\n%y = call @f{i}(%h) : ({T}) -> {T}"

    inner = b"".join(mlir(twice(i + 1), f"private @f{i}") for i in range(30))
    return mlir(twice(0)) + inner + mlir(f"%y = stablehlo.tanh %x : {T}", "private @f30")


def squared_size() -> bytes:
    steps = "".join(f"t{i} = Transpose(s{i}) u{i} = Add(s{i}, t{i}) s{i + 1} = Reshape(u{i}, c) " for i in range(30))
    return unary(ints("c", -1, 1) + f"s0 = Reshape(x, c) {steps} y = Identity(s30)", shape="n")


ONES = "ones = ConstantOfShape<value = int64[1] {1}>(n) "
COUNT = "a = Constant<value_int = 0>() b = Constant<value_int = 1000000000>() c = Constant<value_int = 1>() "
COUNT += "r = Range(a, b, c) "

# By name: the file, and what its refusal says.
REFUSED: dict[str, tuple[Callable[[], bytes], str]] = {
    "nodes in an ONNX file": (long_onnx, "more than 200000 nodes"),
    "nodes in an MLIR file": (
        lambda: mlir("".join(f"%{i} = stablehlo.tanh %x : {T}\n" for i in range(PAST_THE_NODES))),
        "200000",
    ),
    "nodes from ONNX calls": (lambda: calls(30, 2, "Tanh"), "more than 200000 nodes"),
    "nodes of the graph": (lambda: calls(30, 2, "Mish"), "the graph has more than 400000 nodes"),
    "nodes from MLIR calls": (mlir_calls, "200000"),
    "nesting of calls": (lambda: calls(70, 1, "Tanh"), "more than 64 deep"),
    "nesting of brackets": (lambda: mlir(f"%y = stablehlo.abs %x {{a.b = {'[' * 10**6}"), "more than 64 deep"),
    "rank of an input": (lambda: unary("y = Tanh(x)", shape=",".join("1" * 65)), "65 axes, and the limit is 64"),
    "rank of a result": (
        lambda: unary(COUNT.replace("1000000000", "1000000") + "y = Unsqueeze(x, r)"),
        "1000001 axes, and the limit is 64",
    ),
    "bytes of a tensor": (lambda: unary(ints("n", 2**46, 2) + "y = Expand(x, n)"), "is too large: the limit"),
    "bytes of an empty tensor": (
        lambda: unary(ints("n", 0, 2**31, 2**31, 2) + "y = Expand(x, n)"),
        "is too large: the limit",
    ),
    "reach of a window": (
        lambda: unary(f"y = MaxPool<kernel_shape = [1], strides = [{2**32}]>(x)", shape="1,1,2"),
        "the limit is 2147483647",
    ),
    "a list of sizes": (lambda: unary(ints("n", 2**30) + ONES + "y = Reshape(x, ones)"), "more than 1048576 elements"),
    "the making of a size": (
        lambda: unary(COUNT + "n = ReduceMin(r) y = Reshape(x, n)"),
        "more than 1048576 elements",
    ),
    "the formula of a size": (squared_size, "the formula for an open size is too long"),
}

# Each reads two elements of a constant of gigabytes. By name: the file, and what it adds to its input.
PICK = ints("from", 7) + ints("to", 10**9) + ints("axis", 0) + ints("by", 999_999_992)
PICK += "p = Slice(big, from, to, axis, by) f = Cast<to = 1>(p) y = Add(x, f)"
DOUBLINGS = "".join(f"d{i + 1} = Sub(d{i}, d{i}) " for i in range(40))
LAZY: dict[str, tuple[bytes, list[int]]] = {
    "a filled constant": (unary(ints("n", 10**9) + ONES + "big = Add(ones, ones) " + PICK), [2, 2]),
    "a range": (unary(COUNT + "m = Constant<value_int = 10>() big = Mod(r, m) " + PICK), [7, 9]),
    "a range beside a long sum": (
        unary(COUNT + ints("d0", 3) + DOUBLINGS + "m = Add(d40, d0) big = Mod(r, m) " + PICK),
        [1, 0],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", type=Path, default=ROOT / "build/native/weft")
    weft = parser.parse_args().weft
    files = {name: make() for name, (make, _) in REFUSED.items()} | {name: file for name, (file, _) in LAZY.items()}
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, "model").write_bytes(content)
            code, seconds, megabytes = usage_of(weft, "inspect", f"{folder}/model", "--plan")
            print(f"{name:28} {seconds:5.2f} s {megabytes:5} MB", "refused" if code else "planned")


if __name__ == "__main__":
    main()
