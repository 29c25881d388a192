"""Decoding with the cache on the GPU."""

import json

import decoding
import hosts
import numpy as np
import onnx
import pytest
from decoder import Decoder


def test_tokens_past_a_doubling_are_right_and_compile_nothing(tmp_path):
    models = {"4-bit": Decoder(hidden=96, heads=6, positions=400, four_bits=True)}
    course = decoding.Course(prompt=250, positions=(6, 256), tokens=10, rounds=1, libraries=("weft",))
    results = decoding.measure(hosts.BUILD / "site", tmp_path, 600, models, course)
    assert results["4-bit"]["weft"]["error"] < 1e-5
    assert results["4-bit"]["weft"]["shaders"] == 0
    assert "| 4-bit | Weft |" in decoding.table(results, course)


@pytest.mark.parametrize(("hidden", "writes_whole_caches"), [(0, False), (1, True)])
def test_only_padding_has_a_cache_written_again(tmp_path, hidden, writes_whole_caches):
    decoder = Decoder()
    onnx.save(decoder.model(), tmp_path / "model.onnx")
    assert hosts.weft("compile", tmp_path / "model.onnx", "-o", tmp_path / "model.weft").returncode == 0
    mask = (np.arange(100) >= hidden).astype(np.int64)[None]
    past = [np.zeros((1, decoder.kv_heads, 99, decoder.head_size), np.float32)] * (2 * decoder.layers)
    flags = hosts.input_flags(tmp_path, [np.array([[7]]), mask, *past])
    for name in ("model.onnx", "model.weft"):
        done = hosts.weft("inspect", tmp_path / name, "--plan", "--json", "--device=webgpu", *flags)
        results = [step["result"] for step in json.loads(done.stdout)["plan"]["steps"]]
        whole = [text for text in results if "past_sequence_length" in text and text.endswith(", 16]")]
        assert bool(whole) == writes_whole_caches
