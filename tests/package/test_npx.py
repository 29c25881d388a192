"""The npm package's command is the native one, so these are the places where Node differs: files, pipes and zlib."""

import json
import subprocess

import hosts
import numpy as np
import onnxruntime
import pytest
from command import DIGITS, save, save_external


@pytest.fixture
def weft(npx, tmp_path):
    return lambda *args: subprocess.run([npx, *args], cwd=tmp_path, capture_output=True, text=True, check=False)


def test_it_reads_a_compressed_archive_and_writes_an_array(weft, tmp_path):
    session = onnxruntime.InferenceSession(DIGITS)
    feeds = {session.get_inputs()[0].name: np.random.default_rng(0).random((64, 1, 12, 12), np.float32)}
    np.savez_compressed(tmp_path / "größe 1.npz", **feeds)
    done = weft("run", DIGITS, "--input=@größe 1.npz", "--output=@y.npy", "--threads=2")
    assert (done.returncode, done.stderr) == (0, "")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), session.run(None, feeds)[0], atol=1e-5)

    packed = bytearray((tmp_path / "größe 1.npz").read_bytes())
    packed[70:80] = b"\xff" * 10
    (tmp_path / "bad.npz").write_bytes(packed)
    assert "bad.npz is damaged" in weft("run", DIGITS, "--input=@bad.npz").stderr


def test_it_compiles_what_the_native_command_does(weft, tmp_path):
    save_external(tmp_path / "model.onnx")
    (tmp_path / "node.weft").write_text("an older file")
    assert weft("compile", "model.onnx", "-o", "node.weft").returncode == 0
    assert hosts.weft("compile", "model.onnx", "-o", "native.weft", cwd=tmp_path).returncode == 0
    assert (tmp_path / "node.weft").read_bytes() == (tmp_path / "native.weft").read_bytes()


def test_it_inspects_a_plan(weft):
    flags = ["inspect", DIGITS, "--json", "--plan", "--shaders=glsl"]
    assert json.loads(weft(*flags).stdout) == json.loads(hosts.weft(*flags).stdout)


def test_a_long_result_passes_whole_through_a_pipe(weft, tmp_path):
    save(tmp_path / "model.onnx", "(float[N] x) => (float[N] y) { y = Neg(x) }")
    done = weft("run", "model.onnx", "--input=200000xf32=7", "--output_max_element_count=200000")
    assert done.stdout.count("-7") == 200000


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["run", "absent.onnx"], 1, "cannot read absent.onnx: No such file or directory."),
        (["run", DIGITS, "--device=webgpu"], 1, "has no GPU"),
        (["compile", DIGITS, "-o", "absent/model.weft"], 1, "cannot write absent/model.weft"),
        (["run", DIGITS, "--colour"], 2, "--colour"),
    ],
)
def test_a_failure_has_a_status_and_a_message(weft, args, status, message):
    done = weft(*args)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
