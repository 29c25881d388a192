"""A model reads nothing outside its folder, and a command that fails or is stopped spoils no file."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import hosts
import numpy as np
import pytest
from command import DIGITS, failure, output, save, save_external

WEIGHTS = "my weights.bin"
ENDLESS = """(float[1] x, bool go) => (float[1] y) {
    y = Loop("", go, x) <body = turn (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
        d = Identity(c)
        b = Neg(a)
    }>
}"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def split_model(folder):
    Path(folder).mkdir(parents=True)
    save_external(f"{folder}/m.onnx")
    return Path(folder, "m.onnx"), Path(folder, WEIGHTS)


def move_and_link(path, place):
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    path.rename(place)
    path.symlink_to(os.path.relpath(place, path.parent))


def assert_runs(model):
    output("run", model, "--input=1xf32=2", "--output=@y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), np.arange(5000) * 2 + 7)


@pytest.mark.parametrize("place", ["private", "model-2/private", "blobs/private"])
def test_a_link_cannot_lead_out_of_the_folder(place):
    model, weights = split_model("model")
    move_and_link(weights, place)
    assert "outside the model's folder" in failure("inspect", model)


def test_nor_can_a_link_to_a_folder():
    model, weights = split_model("model")
    model.write_bytes(model.read_bytes().replace(b"my weights.bin", b"up/weights.bin"))
    weights.rename("weights.bin")
    Path("model/up").symlink_to("..")
    assert "outside the model's folder" in failure("inspect", model)


def test_links_within_the_folder_or_to_all_of_it():
    model, weights = split_model("model")
    move_and_link(weights, "model/parts/0")
    assert_runs(model)
    Path("alias").symlink_to("model")
    assert_runs("alias/m.onnx")
    Path("farm").mkdir()
    for path in [model, weights]:
        Path("farm", path.name).symlink_to(path.absolute())
    assert_runs("farm/m.onnx")


@pytest.mark.parametrize("subfolder", ["", "/onnx"])
def test_hugging_faces_cache(subfolder):
    blobs = Path("hub/models--acme--net/blobs")
    model, weights = split_model(f"{blobs.parent}/snapshots/0123abc{subfolder}")
    move_and_link(weights, blobs / "bbb")
    assert_runs(model)
    move_and_link(model, blobs / "aaa")
    assert_runs(model)
    # Large files are shared between repositories.
    move_and_link(blobs / "bbb", "hub/blobs/cc/ccc")
    assert_runs(model)
    move_and_link(Path("hub/blobs/cc/ccc"), "hub/token")
    assert "outside the model's folder" in failure("inspect", model)


def test_weights_that_are_a_pointer_or_a_pipe():
    model, weights = split_model("model")
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in failure("inspect", model)
    weights.unlink()
    os.mkfifo(weights)
    assert "it is not a regular file" in failure("inspect", model, timeout=60)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("flag", ["--output=@out/y.npy", "--output=+out/y.npy", "-oout/y.npy"])
def test_a_write_that_stops_halfway_leaves_the_old_file_and_no_other(flag, is_killed):
    Path("out").mkdir()
    Path("out/y.npy").write_bytes(b"old")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = ["compile", DIGITS] if flag.startswith("-o") else ["run", DIGITS, "--input=200x1x12x12xf32"]
    # Python ignores the signal that the limit sends, and the command inherits that unless it is restored.
    done = hosts.weft(*command, flag, preexec_fn=limit_files, restore_signals=is_killed)
    assert done.returncode == (-signal.SIGXFSZ if is_killed else 1)
    assert contents("out") == {"y.npy": b"old"}


def test_a_replaced_file_keeps_its_permissions_and_its_links():
    Path("y.npy").touch(0o600)
    Path("link.npy").symlink_to("y.npy")
    output("run", DIGITS, "--input=1x1x12x12xf32", "--output=@link.npy")
    assert (np.load("y.npy").shape, Path("y.npy").stat().st_mode & 0o777) == ((1, 10), 0o600)
    assert "give each result a .npy file" in failure("run", DIGITS, "--input=1x1x12x12xf32", "--output=@y.npz")


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_ctrl_c_ends_an_endless_loop(device):
    save("endless.onnx", ENDLESS)
    Path("out").mkdir()
    Path("out/y.npy").write_bytes(b"old")
    os.mkfifo("go")
    arguments = [f"--device={device}", "--input=1xf32=1", "--input=i1=@go", "--output=@out/y.npy"]
    with subprocess.Popen(
        [hosts.BUILD / "native/weft", "run", "endless.onnx", *arguments],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            # This returns once the model is loaded, and reads its last input.
            Path("go").write_bytes(b"\1")
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
    assert contents("out") == {"y.npy": b"old"}
