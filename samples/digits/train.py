"""Trains digits.onnx on digits that it draws itself, and writes a sample input, digit.txt.

The network is two 3x3 convolutions and a dense layer, trained with NumPy alone in about a minute.
"""

from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx

Array = npt.NDArray[np.float64]

SIZE = 12
# Pen strokes through points on a grid 5 wide and 9 high, each point written as its x and y.
STROKES = [
    "20 01 07 28 47 41 20",
    "11 20 28",
    "01 20 41 43 08 48",
    "01 20 41 43 24 45 47 28 07",
    "38 30 06 46",
    "40 00 04 23 45 47 28 07",
    "30 11 04 07 28 47 45 24 05",
    "00 40 18",
    "24 03 01 20 41 43 05 07 28 47 45 24",
    "43 24 03 01 20 41 44 37 18",
]


def draw(digit: int, rng: np.random.Generator) -> Array:
    """One digit in a shaky hand, slanted, scaled and moved at random."""
    points = np.array([[int(c) for c in point] for point in STROKES[digit].split()]) - [2.0, 4.0]
    warp = np.diag([1.2, 1.0]) + rng.normal(0, 0.12, (2, 2))
    points = (points + rng.normal(0, 0.3, points.shape)) @ warp + rng.normal(SIZE / 2 - 0.5, 0.6, 2)
    ink = np.linspace(points[:-1], points[1:], 16).reshape(-1, 2)
    pixels = np.stack(np.meshgrid(np.arange(SIZE), np.arange(SIZE)), axis=-1)
    distance = np.linalg.norm(pixels[:, :, None] - ink, axis=-1).min(axis=-1)
    image: Array = np.clip(rng.uniform(1.0, 1.5) - distance, 0, 1)
    return image


def make_set(count: int, rng: np.random.Generator) -> tuple[Array, npt.NDArray[np.int64]]:
    labels = rng.integers(10, size=count)
    return np.stack([draw(label, rng) for label in labels])[..., None], labels


def patches(images: Array, stride: int) -> Array:
    """[N, H, W, C] to the padded 3x3 patch around each output pixel, [N, H', W', C * 9]."""
    padded = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::stride, ::stride]
    return windows.reshape(*windows.shape[:3], -1)


def forward(weights: list[Array], images: Array) -> tuple[Array, list[Array]]:
    """The probabilities, and each layer's input."""
    first = patches(images, 1)
    second = patches(np.maximum(first @ weights[0] + weights[1], 0), 2)
    third = np.maximum(second @ weights[2] + weights[3], 0).reshape(len(images), -1)
    logits = third @ weights[4] + weights[5]
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True), [first, second, third]


def gradients(weights: list[Array], images: Array, labels: npt.NDArray[np.int64]) -> list[Array]:
    probabilities, inputs = forward(weights, images)
    at_logits = (probabilities - np.eye(10)[labels]) / len(images)
    at_second = ((at_logits @ weights[4].T) * (inputs[2] > 0)).reshape(*inputs[1].shape[:3], -1)
    at_patches = (at_second @ weights[2].T).reshape(*at_second.shape[:3], -1, 3, 3)
    at_padded = np.zeros((len(images), SIZE + 2, SIZE + 2, at_patches.shape[3]))
    for y, x in np.ndindex(3, 3):
        at_padded[:, y : y + SIZE : 2, x : x + SIZE : 2] += at_patches[..., y, x]
    at_first = at_padded[:, 1:-1, 1:-1] * (inputs[0] @ weights[0] + weights[1] > 0)
    result = []
    for layer_input, at_output in zip(inputs, [at_first, at_second, at_logits], strict=True):
        rows = at_output.reshape(-1, at_output.shape[-1])
        result += [layer_input.reshape(len(rows), -1).T @ rows, rows.sum(axis=0)]
    return result


def train(rng: np.random.Generator) -> list[Array]:
    weights: list[Array] = []
    for rows, columns in [(9, 8), (72, 16), (SIZE * SIZE * 4, 10)]:
        weights += [rng.normal(0, (2 / rows) ** 0.5, (rows, columns)), np.zeros(columns)]
    velocities = [np.zeros_like(weight) for weight in weights]
    images, labels = make_set(20000, rng)
    for rate in np.linspace(0.05, 0, 3000):
        batch = rng.integers(len(images), size=64)
        slopes = gradients(weights, images[batch], labels[batch])
        for weight, velocity, slope in zip(weights, velocities, slopes, strict=True):
            velocity[:] = 0.9 * velocity - rate * slope
            weight[:] += velocity
    return weights


def to_onnx(weights: list[Array]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        digits (float[batch, 1, {SIZE}, {SIZE}] image) => (float[batch, 10] probabilities) {{
            first = Conv<pads = [1, 1, 1, 1]>(image, w0, w1)
            edges = Relu(first)
            second = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(edges, w2, w3)
            strokes = Relu(second)
            pixels = Transpose<perm = [0, 2, 3, 1]>(strokes)
            features = Flatten(pixels)
            logits = Gemm(features, w4, w5)
            probabilities = Softmax(logits)
        }}""")
    for i, weight in enumerate(weights):
        stored = weight.T.reshape(weight.shape[1], -1, 3, 3) if i in (0, 2) else weight
        model.graph.initializer.append(onnx.numpy_helper.from_array(stored.astype(np.float32), f"w{i}"))
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    rng = np.random.default_rng(0)
    weights = train(rng)
    images, labels = make_set(2000, rng)
    print(f"{np.mean(forward(weights, images)[0].argmax(axis=1) == labels):.1%} right on 2,000 new drawings")
    folder = Path(__file__).parent
    onnx.save(to_onnx(weights), folder / "digits.onnx")
    rows = [" ".join(f"{value:.1f}" for value in row) for row in draw(7, rng)]
    (folder / "digit.txt").write_text("\n".join([f"1x1x{SIZE}x{SIZE}xf32=", *rows, ""]))


if __name__ == "__main__":
    main()
