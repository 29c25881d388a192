"""The three large samples at their full size, untrained."""

import numpy as np
import onnx
from seeded import Network


def posenet() -> onnx.ModelProto:
    """MobileNet v1 0.75 at stride 16, with a heatmap and two offsets for each of 17 keypoints."""
    net = Network("posenet")
    x = net.conv(net.image(353, 257), 24, size=3, stride=2)
    for channels, stride in [(48, 1), (96, 2), (96, 1), (192, 2), (192, 1), (384, 2), *[(384, 1)] * 7]:
        x = net.separable(x, channels, stride)
    heatmaps, offsets = (net.channels_last(net.conv(x, channels, relu6=False)) for channels in (17, 34))
    return net.finish(heatmaps=heatmaps, offsets=offsets)


def mobilessd() -> onnx.ModelProto:
    """SSDLite on MobileNet v2: 2,034 anchors over six feature maps, each with a box and 91 class scores."""
    net = Network("mobilessd")
    x = net.separable(net.conv(net.image(320, 320), 32, size=3, stride=2), 16, relu6=False)
    features = []
    for channels, blocks, stride in [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]:
        for block in range(blocks):
            expanded = net.conv(x, 6 * net.channels[x])
            if (channels, block) == (160, 0):
                features.append(expanded)
            y = net.separable(expanded, channels, 1 if block else stride, relu6=False)
            x = net.op("Add", x, y) if block else y
    features.append(net.conv(x, 1280))
    for channels in (512, 256, 256, 128):
        features.append(net.separable(net.conv(features[-1], channels // 2), channels, stride=2))

    def head(size: int) -> str:
        maps = [net.separable(y, size * (6 if i else 3), relu6=False) for i, y in enumerate(features)]
        return net.op("Concat", *(net.reshape(net.channels_last(y), 1, -1, size) for y in maps), axis=1)

    return net.finish(boxes=head(4), classes=head(91))


def mobilebert() -> onnx.ModelProto:
    """MobileBERT's 24 bottleneck layers, with the question-answering head."""
    net = Network("mobilebert")
    length, wide, narrow, heads = 384, 512, 128, 4
    words, mask, segments = (
        net.input(name, onnx.TensorProto.INT32, [1, length]) for name in ("input_ids", "input_mask", "segment_ids")
    )

    def no_norm(x: str, size: int, scale: float = 1.0) -> str:
        """MobileBERT's stand-in for a layer norm."""
        return net.op("Add", net.op("Mul", x, net.weight([size], 0.02, scale)), net.weight([size], 0.02))

    def residual(x: str, change: str, size: int) -> str:
        return no_norm(net.op("Add", x, change), size, 0.9)

    def by_head(x: str, inputs: int, order: list[int]) -> str:
        return net.op("Transpose", net.reshape(net.dense(x, inputs, narrow), 1, length, heads, -1), perm=order)

    # Each token's embedding is joined with those of its two neighbours.
    embedded = net.op("Gather", net.weight([30522, narrow], 1), words)
    padded = net.op("Pad", embedded, net.constant([0, 1, 0, 0, 1, 0], np.int64))
    shifted = [
        net.op("Slice", padded, *(net.constant([value], np.int64) for value in (start, start + length, 1)))
        for start in (2, 1, 0)
    ]
    x = net.dense(net.op("Concat", *shifted, axis=2), 3 * narrow, wide)
    x = net.op("Add", x, net.op("Gather", net.weight([512, wide], 0.5), net.constant(np.arange(length), np.int64)))
    x = no_norm(net.op("Add", x, net.op("Gather", net.weight([2, wide], 0.5), segments)), wide)
    is_padding = net.op("Sub", net.constant(1), net.op("Cast", mask, to=onnx.TensorProto.FLOAT))
    penalty = net.reshape(net.op("Mul", is_padding, net.constant(-10000)), 1, 1, 1, length)

    for _ in range(24):
        y, shared = (no_norm(net.dense(x, wide, narrow), narrow) for _ in range(2))
        scores = net.op("MatMul", by_head(shared, narrow, [0, 2, 1, 3]), by_head(shared, narrow, [0, 2, 3, 1]))
        scores = net.op("Add", net.op("Mul", scores, net.constant((narrow / heads) ** -0.5)), penalty)
        context = net.op("MatMul", net.op("Softmax", scores, axis=-1), by_head(x, wide, [0, 2, 1, 3]))
        context = net.reshape(net.op("Transpose", context, perm=[0, 2, 1, 3]), 1, length, narrow)
        y = residual(y, net.dense(context, narrow, narrow, 0.25), narrow)
        for _ in range(4):
            y = residual(y, net.dense(net.op("Relu", net.dense(y, narrow, wide, 2)), wide, narrow, 0.25), narrow)
        x = residual(x, net.dense(y, narrow, wide, 0.25), wide)
    start, end = (net.reshape(net.dense(x, wide, 1), 1, length) for _ in range(2))
    return net.finish(start_logits=start, end_logits=end)
