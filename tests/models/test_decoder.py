"""A generated Llama-like decoder, run for a prompt and then token by token, against onnxruntime."""

import json

import hosts
import numpy as np
import onnx
import pytest
from decoder import Decoder

DECODERS = {"f32": Decoder(), "4 bits": Decoder(four_bits=True)}
PROMPTS = {"one row": [5], "one padded row": [3], "ragged rows": [5, 2, 4]}
WIDTH = 5
TOKENS = 3


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    for name, decoder in DECODERS.items():
        onnx.save(decoder.model(), folder / f"{name}.onnx")
    return {name: folder / f"{name}.onnx" for name in DECODERS}


def generate(run, decoder, lengths):
    """Each greedy step's inputs, and the logits of each row's last token. The prompts are padded on the right."""
    rows = np.arange(len(lengths))
    ids = np.random.default_rng(0).integers(0, decoder.vocabulary, (len(lengths), WIDTH))
    mask = (np.arange(WIDTH) < np.array(lengths)[:, None]).astype(np.int64)
    past, last = decoder.empty_past(len(lengths)), np.array(lengths) - 1
    for _ in range(1 + TOKENS):
        call = [ids, mask, *past]
        logits, *past = run(call)
        yield call, logits[rows, last]
        ids, last = logits[rows, last].argmax(1)[:, None], 0
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)


def by_onnxruntime(model):
    return lambda call: hosts.expected(model, [call])[0]


@pytest.mark.parametrize(
    ("host", "prompt"), [*(("native-cpu", prompt) for prompt in PROMPTS), ("native-webgpu", "ragged rows")]
)
def test_its_own_present_serves_as_its_past(models, host, prompt):
    model = models["f32"]
    found = generate(lambda call: hosts.run(host, model, [call])[0], DECODERS["f32"], PROMPTS[prompt])
    wanted = generate(by_onnxruntime(model), DECODERS["f32"], PROMPTS[prompt])
    for (_, logits), (_, expected) in zip(found, wanted, strict=True):
        np.testing.assert_allclose(logits, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("host", "weights"),
    [
        *((host, "f32") for host in hosts.HOSTS),
        *((host, "4 bits") for host in ("native-cpu", "chromium-cpu", "native-webgpu")),
    ],
)
def test_one_graph_serves_every_step(models, tmp_path, host, weights):
    """A .weft file that was compiled without inputs has no way to import again."""
    model = models[weights]
    done = hosts.weft("compile", model, "-o", tmp_path / "decoder.weft")
    assert done.returncode == 0, done.stderr
    calls = [call for call, _ in generate(by_onnxruntime(model), DECODERS[weights], [WIDTH])]
    (outcome,) = hosts.run_as_given(host, [(tmp_path / "decoder.weft", calls)])
    hosts.assert_close(outcome, hosts.expected(model, calls), rtol=1e-4, atol=1e-5)


def test_a_step_reads_nothing_back(models):
    done = hosts.weft("inspect", models["f32"], "--graph")
    assert done.returncode == 0, done.stderr
    assert "attention" in done.stdout
    assert "runtime_size" not in done.stdout
    *_, (call, _) = generate(by_onnxruntime(models["f32"]), DECODERS["f32"], [WIDTH])
    assert hosts.planned_devices(models["f32"], "webgpu", call) == {"webgpu"}


def test_four_bits_take_no_more_dispatches_where_only_some_scales_are_small(tmp_path):
    counts = []
    for four_bits in (False, True):
        decoder = Decoder(layers=1, hidden=512, heads=8, kv_heads=1, four_bits=four_bits)
        onnx.save(decoder.model(), model := tmp_path / f"{four_bits}.onnx")
        call = [np.array([[7]]), np.array([[1]]), *decoder.empty_past()]
        inputs = [f"--input={'x'.join(map(str, x.shape))}x{'f32' if i > 1 else 'i64=1'}" for i, x in enumerate(call)]
        counts.append(
            len(json.loads(hosts.weft("inspect", model, "--plan", "--json", *inputs).stdout)["plan"]["steps"])
        )
        hosts.assert_close(
            hosts.run("native-webgpu", model, [call]), hosts.expected(model, [call]), rtol=1e-4, atol=1e-4
        )
    assert counts[1] == counts[0]
