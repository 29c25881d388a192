"""Other people's trained TFLite models against LiteRT."""

import functools
import json

import hosts
import numpy as np
import pytest
import tflite_models
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

# The relative L2 error that each may have, and the range of the values that it was trained on.
FLOAT_MODELS = {
    "body-pix-float-050-8": (1e-4, (-1, 1)),
    "deeplabv3_257_f32": (1e-4, (-1, 1)),
    "face_detection_full_range_sparse": (1e-4, (-1, 1)),
    "face_detection_short_range": (1e-4, (-1, 1)),
    "face_landmark": (1e-4, (0, 1)),
    "mnist_lstm_f32": (1e-4, (0, 1)),
    "mobilenet_v1_0.25_224_f32": (1e-4, (-1, 1)),
    "resnet8_cifar10_f32": (1e-4, (0, 255)),
    "selfie_segmentation": (1e-4, (0, 1)),
    "dtln_1_dynamic_range": (5e-2, (0, 1)),
    "style_transfer_quantized_dynamic": (5e-2, (0, 1)),
}


def pixels(photo, shape):
    image = Image.open(hosts.shared(f"media/{photo}")).convert("RGB" if shape[3] == 3 else "L")
    return np.asarray(image.resize((shape[2], shape[1]), Image.Resampling.BILINEAR)).reshape(shape)


def for_litert(model):
    """LiteRT refuses vectors that are quantised along axis 3, which older converters wrote for biases."""
    content = bytearray(model.read_bytes())
    subgraph = schema.Model.GetRootAs(content).Subgraphs(0)
    for tensor in map(subgraph.Tensors, range(subgraph.TensorsLength())):
        if tensor.ShapeLength() == 1 and (grid := tensor.Quantization()) and grid.QuantizedDimension():
            content[grid._tab.Pos + grid._tab.Offset(16)] = 0
    return bytes(content)


@functools.cache
def reference(name, photo):
    """The model's path, one call's inputs, and LiteRT's results."""
    model = hosts.shared(f"models/{name}.tflite")
    rng = np.random.default_rng(0)
    call = []
    for details in Interpreter(model_content=for_litert(model)).get_input_details():
        shape = tuple(details["shape"])
        x = pixels(photo, shape) if len(shape) == 4 and shape[3] in (1, 3) else rng.uniform(0, 255, shape)
        if name in FLOAT_MODELS:
            low, high = FLOAT_MODELS[name][1]
            call.append((x / 255 * (high - low) + low).astype(np.float32))
        else:
            call.append((x.astype(int) + np.iinfo(details["dtype"]).min).astype(details["dtype"]))
    return model, call, tflite_models.expected(for_litert(model), [call])[0]


def run(host, name, photo="astronaut.png"):
    """Pairs of Weft's result and LiteRT's."""
    model, call, values = reference(name, photo)
    (results,) = hosts.run(host, model, [call])
    assert [(y.dtype, y.shape) for y in results] == [(y.dtype, y.shape) for y in values]
    device = "webgl2" if "webgl2" in host else "webgpu"
    plan = json.loads(hosts.weft("inspect", model, "--plan", "--json", f"--device={device}").stdout)["plan"]
    assert {step["device"] for step in plan["steps"]} == {device}
    return [(result.astype(float), value.astype(float)) for result, value in zip(results, values, strict=True)]


def assert_within_steps(result, value, step=1.0):
    assert np.abs(result - value).mean() <= 1.5 * step


@pytest.mark.parametrize("host", [*hosts.HOSTS, "chromium-webgpu-compiled"])
@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_float_model(name, host):
    for result, value in run(host, name):
        assert np.linalg.norm(result - value) <= FLOAT_MODELS[name][0] * np.linalg.norm(value)


@pytest.mark.parametrize("host", hosts.HOSTS)
@pytest.mark.parametrize(
    ("name", "photo"), [("person_detect_int8", "astronaut.png"), ("resnet8_cifar10_int8", "chelsea.png")]
)
def test_integer_classifier(name, photo, host):
    [(result, value)] = run(host, name, photo)
    assert_within_steps(result, value)
    assert result.argmax() == value.argmax()


@pytest.mark.parametrize("host", hosts.HOSTS)
def test_posenet_finds_the_same_keypoints(host):
    pairs = run(host, "posenet_mobilenet_v1_075_353_481_quant")
    for result, value in pairs:
        assert_within_steps(result, value)
    result, value = (heatmaps.reshape(-1, 17) for heatmaps in pairs[0])
    np.testing.assert_array_equal(result.argmax(0), value.argmax(0))


@pytest.mark.parametrize("host", hosts.HOSTS)
def test_movenet_finds_the_same_keypoints(host):
    [(result, value)] = run(host, "movenet_single_pose_lightning_ptq")
    assert (value[..., 2] > 0.3).sum() >= 5
    assert_within_steps(result, value, 1 / 256)
    np.testing.assert_allclose(result[..., :2], value[..., :2], atol=1 / 192)  # a pixel


@pytest.mark.parametrize("host", hosts.HOSTS)
def test_ssd_finds_the_same_objects(host):
    boxes, classes, scores, count = run(host, "coco_ssd_mobilenet_v1_uint8", "cats_and_dogs.jpg")
    assert count[0] == count[1]
    assert_within_steps(*scores, 1 / 256)
    assert (scores[1] > 0.5).sum() >= 2
    np.testing.assert_array_equal(*classes)
    np.testing.assert_allclose(*boxes, atol=1 / 300)
