"""Prints the microseconds a node that it takes to import and plan graphs of several kinds, at growing sizes.

A row that stays level is linear. The time is the processor's, in `weft inspect --plan`, less that of a one-node graph.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "samples/playground"))

from seeded import Network  # noqa: E402

FLOAT = onnx.TensorProto.FLOAT
TOKENS, WIDTH, HEADS = 16, 32, 4


def repeated(net: Network, nodes: int, x: str, layer: Callable[[str], str]) -> onnx.ModelProto:
    while len(net.nodes) < nodes:
        x = layer(x)
    return net.finish(y=x)


def tokens(net: Network) -> str:
    return net.input("x", FLOAT, [TOKENS, WIDTH])


def chain(nodes: int) -> onnx.ModelProto:
    """Elementwise ops alone."""
    net = Network("chain")
    first = tokens(net)
    half = net.constant(0.5)
    return repeated(net, nodes, first, lambda x: net.op("Add", net.op("Mul", net.op("Tanh", x), half), first))


def mlp(nodes: int) -> onnx.ModelProto:
    net = Network("mlp")
    return repeated(net, nodes, tokens(net), lambda x: net.op("Tanh", net.dense(x, WIDTH, WIDTH, 0.5)))


def transformer(nodes: int) -> onnx.ModelProto:
    net = Network("transformer")

    def by_head(x: str, order: list[int]) -> str:
        return net.op("Transpose", net.reshape(net.dense(x, WIDTH, WIDTH), TOKENS, HEADS, -1), perm=order)

    def add_and_norm(x: str, y: str) -> str:
        return net.op(
            "LayerNormalization", net.op("Add", x, y), net.weight([WIDTH], 0.02, 1), net.weight([WIDTH], 0.02)
        )

    def layer(x: str) -> str:
        scores = net.op("MatMul", by_head(x, [1, 0, 2]), by_head(x, [1, 2, 0]))
        shares = net.op("Softmax", net.op("Mul", scores, net.constant((WIDTH / HEADS) ** -0.5)))
        context = net.op("Transpose", net.op("MatMul", shares, by_head(x, [1, 0, 2])), perm=[1, 0, 2])
        x = add_and_norm(x, net.dense(net.reshape(context, TOKENS, WIDTH), WIDTH, WIDTH))
        return add_and_norm(x, net.dense(net.op("Relu", net.dense(x, WIDTH, 4 * WIDTH)), 4 * WIDTH, WIDTH))

    return repeated(net, nodes, tokens(net), layer)


def resnet(nodes: int) -> onnx.ModelProto:
    net = Network("resnet")

    def block(x: str) -> str:
        change = net.conv(net.conv(net.conv(x, 8), 8, size=3), 32, relu6=False)
        return net.op("Relu", net.op("Add", x, change))

    return repeated(net, nodes, net.conv(net.image(16, 16), 32, size=3), block)


def affine(nodes: int) -> onnx.ModelProto:
    """One convolution, and then scales and shifts that could all be folded into it."""
    net = Network("affine")

    def layer(x: str) -> str:
        return net.op("Add", net.op("Mul", x, net.weight([8, 1, 1], 0.01, 1)), net.weight([8, 1, 1], 0.01))

    return repeated(net, nodes, net.conv(net.image(8, 8), 8, relu6=False), layer)


def branches(nodes: int) -> onnx.ModelProto:
    """Every branch starts before any ends, so a third of the nodes are alive at once, in many sizes."""
    net = Network("branches")
    x = tokens(net)
    widths = [4 * int(width) for width in net.rng.integers(1, 17, nodes // 3 + 1)]
    started = [net.op("MatMul", x, net.weight([WIDTH, width], WIDTH**-0.5)) for width in widths]
    for i in net.rng.permutation(len(widths)):
        x = net.op("Add", x, net.op("MatMul", started[i], net.weight([widths[i], WIDTH], 0.01)))
    return net.finish(y=x)


def shapes(nodes: int) -> onnx.ModelProto:
    """Layers that work out their reshapes from an open dim."""
    net = Network("shapes")
    x = tokens(net)
    net.inputs[0].type.tensor_type.shape.dim[0].dim_param = "tokens"

    def reshaped(x: str, *rest: int) -> str:
        length = net.op("Gather", net.op("Shape", x), net.constant([0], np.int64))
        return net.op("Reshape", x, net.op("Concat", length, net.constant(rest, np.int64), axis=0))

    def layer(x: str) -> str:
        return reshaped(net.op("Softmax", reshaped(net.dense(x, WIDTH, WIDTH), HEADS, -1)), WIDTH)

    return repeated(net, nodes, x, layer)


def quantised(nodes: int) -> onnx.ModelProto:
    """Dense layers that quantise their inputs as they run."""
    net = Network("quantised")

    def layer(x: str) -> str:
        steps, scale, zero = (f"{name}{len(net.nodes)}" for name in ("steps", "scale", "zero"))
        net.nodes.append(onnx.helper.make_node("DynamicQuantizeLinear", [x], [steps, scale, zero]))
        weight = net.constant(net.rng.integers(-9, 10, [WIDTH, WIDTH]), np.int8)
        product = net.op("Cast", net.op("MatMulInteger", steps, weight, zero), to=FLOAT)
        return net.op("Tanh", net.op("Mul", product, scale))

    return repeated(net, nodes, tokens(net), layer)


def scatters(nodes: int) -> onnx.ModelProto:
    """Each layer's weight is a constant with a row replaced."""
    net = Network("scatters")

    def layer(x: str) -> str:
        weight = net.weight([160, WIDTH], WIDTH**-0.5)
        edited = net.op("ScatterND", weight, net.constant([[3]], np.int64), net.weight([1, WIDTH], 0.1))
        wide = net.op("Tanh", net.op("Gemm", x, edited, transB=1))
        return net.op("MatMul", wide, edited)

    return repeated(net, nodes, tokens(net), layer)


def stages(nodes: int) -> onnx.ModelProto:
    """Layers that alternate between the GPU and a CPU step."""
    net = Network("stages")

    def layer(x: str) -> str:
        wide = net.op("Cast", net.dense(x, WIDTH, WIDTH), to=onnx.TensorProto.DOUBLE)
        return net.op("Cast", net.op("Sin", wide), to=FLOAT)

    return repeated(net, nodes, tokens(net), layer)


KINDS = {
    kind.__name__: kind
    for kind in (chain, mlp, transformer, resnet, affine, branches, shapes, quantised, scatters, stages)
}


def seconds_to_plan(weft: Path, model: Path, device: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    # Without a driver, the plan is for WebGPU's default limits, and no time goes on finding an adapter.
    environment = os.environ | {"VK_DRIVER_FILES": "none.json"}
    command = [str(weft), "inspect", str(model), "--plan", f"--device={device}"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", type=Path, default=ROOT / "build/native/weft")
    parser.add_argument("--device", choices=["webgpu", "webgl2"], default="webgpu")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1250, 2500, 5000, 10000, 20000])
    parser.add_argument("--repeats", type=int, default=3, help="the least of this many times is taken")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"

        def seconds(model: onnx.ModelProto) -> float:
            onnx.save(model, path)
            return min(seconds_to_plan(options.weft, path, options.device) for _ in range(options.repeats))

        start = seconds(chain(0))
        print(f"{'nodes':12}" + "".join(f"{size:8}" for size in options.sizes))
        for kind in options.kinds:
            models = map(KINDS[kind], options.sizes)
            times = [(seconds(model) - start) / len(model.graph.node) for model in models]
            print(f"{kind:12}" + "".join(f"{time * 1e6:8.0f}" for time in times), flush=True)


if __name__ == "__main__":
    main()
