"""Other people's trained models against onnxruntime."""

import json
import os
from pathlib import Path

import hosts
import huggingface_hub
import numpy as np
import pytest
import yardstick
from PIL import Image

# The input shapes of each call, and the range of the values that the model was trained on.
MODELS = {
    "mnist": ([[(1, 1, 28, 28)]], (0, 1)),
    "mobilenet_v2_0.35_128": ([[(1, 3, 128, 128)]], (-1, 1)),
    "super_resolution": ([[(1, 1, 224, 224)]], (0, 1)),
    "ultraface_rfb_320": ([[(1, 3, 240, 320)]], (-1, 1)),
    "yolox_nano": ([[(1, 3, 416, 416)]], (0, 255)),
    "vit_tracker": ([[(1, 3, 128, 128), (1, 3, 256, 256)]], (-2, 2)),
    "yunet_n_dynamic": ([[(1, 3, 96, 96)], [(1, 3, 96, 128)], [(2, 3, 160, 64)]], (0, 255)),
}


def check(host, model, calls):
    outcome = hosts.run(host, model, calls)
    for results, values in zip(outcome, hosts.expected(model, calls), strict=True):
        for result, value in zip(results, values, strict=True):
            assert (result.dtype, result.shape) == (value.dtype, value.shape)
            assert np.linalg.norm(result - value) <= 1e-4 * np.linalg.norm(value)
    device = "webgl2" if host.endswith("webgl2") else "webgpu"
    plan = json.loads(hosts.weft("inspect", model, "--plan", "--json", f"--device={device}").stdout)["plan"]
    assert {step["device"] for step in plan["steps"]} == {device}


@pytest.mark.parametrize("host", hosts.HOSTS)
@pytest.mark.parametrize("name", MODELS)
def test_matches_onnxruntime(name, host):
    calls, (low, high) = MODELS[name]
    rng = np.random.default_rng(0)
    inputs = [[rng.uniform(low, high, shape).astype(np.float32) for shape in call] for call in calls]
    check(host, hosts.shared(f"models/{name}.onnx"), inputs)


@pytest.fixture(scope="module")
def minilm():
    try:
        return huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"Xenova/all-MiniLM-L6-v2 could not be downloaded: {error}")


@pytest.mark.parametrize("host", hosts.HOSTS)
def test_minilm_at_several_sizes_on_one_loaded_model(minilm, host):
    rng = np.random.default_rng(0)
    calls = []
    for batch, length in [(1, 7), (1, 12), (3, 21), (2, 32), (1, 1)]:
        mask = np.arange(length) < rng.integers(1, length + 1, (batch, 1))
        calls.append([rng.integers(30522, size=mask.shape), mask.astype(np.int64), rng.integers(2, size=mask.shape)])
    check(host, minilm, calls)


@pytest.mark.parametrize("host", hosts.GPU_HOSTS)
@pytest.mark.parametrize("name", yardstick.MODELS)
def test_yardstick_model(name, host):
    if "WEFT_YARDSTICK" not in os.environ:
        pytest.skip("needs a real GPU, and WEFT_YARDSTICK set to the models that the benchmark exported")
    stem = Path(os.environ["WEFT_YARDSTICK"]) / name
    about = json.loads(Path(f"{stem}.json").read_text())
    x = np.fromfile(f"{stem}.x.bin", np.int32 if about["integers"] else np.float32).reshape(about["shape"])
    check(host, f"{stem}.onnx", [[x]])


def overlap(a, b):
    shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


@pytest.mark.parametrize("host", hosts.GPU_HOSTS)
def test_ultraface_finds_the_astronaut(host):
    photo = Image.open(hosts.shared("media/astronaut.png")).convert("RGB")
    pixels = (np.asarray(photo.resize((320, 240), Image.Resampling.BILINEAR), np.float32) - 127) / 128
    [[scores, boxes]] = hosts.run(
        host, hosts.shared("models/ultraface_rfb_320.onnx"), [[pixels.transpose(2, 0, 1)[None]]]
    )
    faces = []
    for i in np.argsort(-scores[0, :, 1]):
        box = boxes[0, i] * np.tile(photo.size, 2)
        if scores[0, i, 1] > 0.7 and all(overlap(box, face) < 0.3 for face in faces):
            faces.append(box)
    np.testing.assert_allclose(faces, [[179, 63, 269, 173]], atol=4)
