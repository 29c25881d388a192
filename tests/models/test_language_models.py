"""GGUF files and folders of safetensors, against transformers' stored logits and PyPI's gguf."""

import json

import gguf
import hosts
import ml_dtypes
import numpy as np
import pytest
from command import output
from gguf_files import convert
from language_cases import CALLS, CASES, EXPECTED, FOLDER_CASES, LENGTHS, TOKENS, config
from safetensors.numpy import load_file, save_file
from seeded_language_models import write_folder

Type = gguf.GGMLQuantizationType
QUANTISED = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL"]
TYPES = ["F32", "F16", "BF16", *QUANTISED]
HOSTS = [*hosts.HOSTS, "chromium-cpu"]
# Where a block has its half floats.
SCALES = {
    "Q4_1": [0, 2],
    "Q5_1": [0, 2],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
}


def wanted(name):
    return [[row[None]] for row in np.load(EXPECTED)[name]]


def assert_all_close(outcomes, expected, tolerance):
    for (name, values), outcome in zip(expected.items(), outcomes, strict=True):
        assert not isinstance(outcome, str), f"{name}: {outcome}"
        np.testing.assert_allclose(outcome, values, rtol=0, atol=tolerance, err_msg=name)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    types = [np.float32, np.float16, ml_dtypes.bfloat16]
    cases = (CASES | FOLDER_CASES).items()
    return {name: write_folder(root / name, each, types[i % 3]) for i, (name, each) in enumerate(cases)}


@pytest.mark.parametrize("host", HOSTS)
def test_each_architecture_from_a_folder(host, folders):
    # Chromium's software adapter takes seconds to compile each, and native WebGPU runs the same shaders.
    names = ["gemma3", "phi3_long", "lfm2"] if host == "chromium-webgpu" else list(folders)
    outcomes = hosts.run_all(host, [(folders[name] / "config.json", CALLS) for name in names])
    assert_all_close(outcomes, {name: wanted(name) for name in names}, 1e-4)


def test_each_architecture_from_gguf(folders, tmp_path):
    jobs = [(convert(folders[name], tmp_path / f"{name}.gguf"), CALLS) for name in CASES]
    assert_all_close(hosts.run_all("native-cpu", jobs), {name: wanted(name) for name in CASES}, 1e-4)


def random_blocks(name, shape, size):
    """Every bit is random, but for the scales, which bring the values to about that size."""
    if name not in QUANTISED:
        return gguf.quantize(np.random.RandomState(shape).normal(0, size, shape).astype(np.float32), Type[name])
    random = np.random.RandomState(shape)
    block, width = gguf.GGML_QUANT_SIZES[Type[name]]
    blocks = random.randint(0, 256, (shape[0] * shape[1] // block, width), np.uint8)
    scales = [blocks[:, at : at + 2].view(np.float16) for at in SCALES.get(name, [0])]
    for each in scales:
        each[:] = random.normal(size=each.shape)
    shrink = size / gguf.dequantize(blocks, Type[name]).std()
    for each in scales:
        each *= shrink
    return blocks.reshape(shape[0], -1)


@pytest.mark.parametrize("host", HOSTS)
def test_each_type_decodes_exactly(host, tmp_path):
    """The layer adds nothing to a one-hot embedding, so each token's logits are a column of the head."""
    sizes = {"hidden_size": 1024, "intermediate_size": 32, "num_attention_heads": 2, "head_dim": 16}
    folder = write_folder(tmp_path, config("llama", **sizes, num_hidden_layers=1, rms_norm_eps=1e-30))
    tensors = {name: 0 * x for name, x in load_file(folder / "model.safetensors").items()}
    columns = np.arange(256) + np.arange(256) % 4 * 256
    tensors["model.embed_tokens.weight"][np.arange(256), columns] = 32
    tensors["model.norm.weight"] += 1 / 32
    save_file(tensors, folder / "model.safetensors")
    tokens = range(0, 256, 1 if host.endswith("cpu") else 11 if host.startswith("native") else 37)
    jobs, expected = [], {}
    for name in TYPES:
        head = random_blocks(name, tensors["lm_head.weight"].shape, 1)
        own = {"output.weight": (head, Type[name])}
        path = convert(folder, tmp_path / f"{name}.gguf", lambda key, x, own=own: own.get(key, (x, Type.F32)))
        jobs.append((path, [[np.array([[token]])] for token in tokens]))
        expected[name] = gguf.dequantize(head, Type[name]).T[columns[tokens], None, None]
    assert_all_close(hosts.run_all(host, jobs), expected, 0)


@pytest.mark.parametrize("host", [host for host in HOSTS if host != "chromium-webgpu"])
def test_quantised_models_match_their_floats(host, tmp_path):
    """Prompts, single tokens, tied tables, and projections that are joined, cut, or of two types."""
    jobs, twins = [], []
    for i, name in enumerate(QUANTISED):
        sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}
        folder = write_folder(tmp_path / name, config(["llama", "phi3"][i % 2], **sizes, tie_word_embeddings=True))

        def quantised(key, x, name=name):
            own = "Q6_K" if "attn_v" in key else name
            return random_blocks(own, x.shape, x.std()), Type[own]

        jobs.append((convert(folder, folder / "q.gguf", quantised), CALLS))
        twins.append(
            (convert(folder, folder / "f.gguf", lambda *x: (gguf.dequantize(*quantised(*x)), Type.F32)), CALLS)
        )
    expected = dict(zip(QUANTISED, hosts.run_all("native-cpu", twins), strict=True))
    assert_all_close(hosts.run_all(host, jobs), expected, 1e-3)


@pytest.mark.parametrize("host", [host for host in HOSTS if host.startswith("chromium")])
@pytest.mark.parametrize("name", ["mistral", "lfm2"])
def test_rewinding_forgets_later_tokens(host, name, folders):
    wrong = [np.array([[5, 6, 7]])]
    calls = [CALLS[0], wrong, [np.array(LENGTHS[0])], CALLS[1], [np.array(0)], CALLS[0]]
    functions = ["main", "main", "rewind", "main", "rewind", "main"]
    (outcome,) = hosts.run_all(host, [(folders[name] / "config.json", calls, functions)])
    assert_all_close([[outcome[3], outcome[5]]], {name: wanted(name)[1::-1]}, 1e-4)


@pytest.mark.parametrize("host", HOSTS)
def test_caches_of_f16_give_nearly_the_same_logits(host, folders):
    names = ["lfm2"] if host.startswith("chromium-web") else list(folders)
    outcomes = hosts.run_as_given(host, [(folders[name] / "config.json", CALLS) for name in names], "f16")
    assert_all_close(outcomes, {name: wanted(name) for name in names}, 2e-2)
    for name, outcome in zip(names, outcomes, strict=True):
        assert np.abs(np.array(outcome) - wanted(name)).max() > 1e-4, f"{name}: nothing was rounded"


def test_rewinding_a_cache_of_f16(folders):
    calls = [CALLS[0], CALLS[1], [np.array([[5, 6, 7]])], [np.array(LENGTHS[0])], CALLS[1]]
    job = (folders["mistral"] / "config.json", calls, ["main", "main", "main", "rewind", "main"])
    (outcome,) = hosts.run_as_given("chromium-cpu", [job], "f16")
    np.testing.assert_array_equal(outcome[4], outcome[1])


@pytest.mark.parametrize("host", ["native-cpu", "native-webgpu"])
@pytest.mark.parametrize("name", ["gemma3", "lfm2"])
def test_tokens_one_by_one_outgrow_their_caches(host, name, tmp_path):
    folder = write_folder(tmp_path, CASES[name] | {"max_position_embeddings": 600})
    ids = np.resize(TOKENS, (1, 530))
    cuts = [*range(1, 4), *range(254, 259), *range(510, 515), 529]
    outcome = hosts.run(host, folder, [[part] for part in np.split(ids, cuts, 1)])
    expected = hosts.run_all("native-cpu", [(folder, [[ids[:, :end]]]) for end in [*cuts, 530]])
    np.testing.assert_allclose(outcome, [each[0] for each in expected], rtol=0, atol=1e-4)


@pytest.mark.parametrize("host", ["native-cpu", "chromium-cpu"])
def test_models_in_several_files(host, folders, tmp_path):
    first = convert(folders["llama_3"], tmp_path / "split.gguf", tensors_a_file=8)
    folder = write_folder(tmp_path / "sharded", CASES["llama_3"])
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    places = {name: f"part {i % 3}.safetensors" for i, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({name: x for name, x in tensors.items() if places[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    paths = [
        first,
        tmp_path / "split-00003-of-00003.gguf",
        folder / "config.json",
        folders["llama_3"] / "model.safetensors",
    ]
    outcomes = hosts.run_all(host, [(path, CALLS) for path in paths])
    assert_all_close(outcomes, {path.name: wanted("llama_3") for path in paths}, 1e-4)


def test_a_model_that_also_sees_images(tmp_path):
    folder = write_folder(tmp_path, CASES["gemma3"])
    tensors = {f"language_model.{name}": x for name, x in load_file(folder / "model.safetensors").items()}
    save_file(tensors | {"vision_tower.head.weight": np.ones(4, np.float32)}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": CASES["gemma3"]}))
    assert_all_close(hosts.run_all("native-cpu", [(folder, CALLS)]), {"gemma3": wanted("gemma3")}, 1e-4)


@pytest.mark.parametrize(("weights", "tolerance"), [("f32", 1e-4), ("q8", 0.15)])
def test_a_compiled_folder_is_one_file(weights, tolerance, folders, tmp_path):
    assert hosts.weft("compile", folders["qwen3"], f"--weights={weights}", "-o", tmp_path / "m.weft").returncode == 0
    assert_all_close(hosts.run_all("native-cpu", [(tmp_path / "m.weft", CALLS)]), {"qwen3": wanted("qwen3")}, tolerance)
    assert (folders["qwen3"] / "tokenizer.json").read_bytes() in (tmp_path / "m.weft").read_bytes()


def test_a_compiled_model_does_not_tell_where_its_source_lay(folders, tmp_path):
    folder = write_folder(tmp_path / "private", CASES["qwen3"])
    for source in [folder, convert(folders["qwen3"], folder / "m.gguf")]:
        output("compile", source, "-o", tmp_path / "m.weft")
        assert b"private" not in (tmp_path / "m.weft").read_bytes()


def test_a_compiled_folder_has_caches_of_f16_too(folders, tmp_path):
    output("compile", folders["lfm2"], "-o", tmp_path / "m.weft")
    compiled, source = hosts.run_as_given("native-cpu", [(tmp_path / "m.weft", CALLS), (folders["lfm2"], CALLS)], "f16")
    np.testing.assert_allclose(compiled, source, rtol=0, atol=1e-5)


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize(
    ("name", "most"), [("llama_3", 7), ("qwen2", 7), ("phi3", 7), ("qwen3", 8), ("lfm2", 6), ("gemma3", 10)]
)
def test_a_layer_takes_few_dispatches_for_a_token(name, most, precision, folders, tmp_path):
    path = convert(folders[name], tmp_path / "m.gguf", lambda _, x: (gguf.quantize(x, Type.Q4_0), Type.Q4_0))
    report = output("inspect", path, "--plan", "--json", "--input=1x1xi64=1", f"--precision={precision}")
    steps = json.loads(report)["plan"]["steps"]
    assert 4 < sum(step["origin"] == f"layer {CASES[name]['num_hidden_layers'] - 1}" for step in steps) <= most


def test_the_command_runs_a_folder(folders, tmp_path):
    np.save(tmp_path / "ids.npy", TOKENS[None])
    output("run", folders["qwen2"], f"--input=@{tmp_path}/ids.npy", f"--output=@{tmp_path}/logits.npy", "--device=cpu")
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), wanted("qwen2")[-1][0], atol=1e-4)
