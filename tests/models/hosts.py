"""Runs models in each of Weft's hosts, and in onnxruntime."""

import concurrent.futures
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from long_lived import Chromium, NativeCallers
from planned_models import NO_DRIVER

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build"))
SHARED = Path(os.environ.get("WEFT_SHARED", ROOT.parent / "shared"))
GPU_HOSTS = ["native-webgpu", "chromium-webgpu", "chromium-webgl2"]
HOSTS = ["native-cpu", *GPU_HOSTS]
ALL_HOSTS = [*HOSTS, "chromium-cpu", "native-cpu-compiled"]

DTYPES = {"bool": np.dtype(bool)} | {
    f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}")
    for kind in "fiu"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
}

CALLERS = NativeCallers(BUILD / "native/weft_calls")
CHROMIUM = Chromium(BUILD / "site")

onnxruntime.set_default_logger_severity(4)


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs {name} from the shared test data, which is not at {SHARED}")
    return SHARED / name


def weft(*args, **options):
    return subprocess.run(
        [BUILD / "native/weft", *map(str, args)], capture_output=True, text=True, check=False, **options
    )


def input_flags(folder, inputs):
    """Each is an array, or the path of a file."""
    paths = [x if isinstance(x, Path) else folder / f"input{i}.npy" for i, x in enumerate(inputs)]
    for path, x in zip(paths, inputs, strict=True):
        if path is not x:
            np.save(path, x)
    return [f"--input=@{path}" for path in paths]


def planned_devices(model, device, inputs=()):
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--device={device}", *input_flags(Path(folder), inputs)]
        done = weft("inspect", model, "--plan", "--json", *flags, env=os.environ | NO_DRIVER)
    assert done.returncode == 0, done.stderr
    return {step["device"] for step in json.loads(done.stdout)["plan"]["steps"]}


def expected(model, calls):
    options = onnxruntime.SessionOptions()
    # Otherwise its products of bytes saturate, on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    return [session.run(None, dict(zip(names, call, strict=True))) for call in calls]


def load_arrays(path):
    arrays = []
    with open(path, "rb") as file:
        while file.peek(1):
            arrays.append(np.load(file))
    return arrays


def run_natively(device, model, calls, function="", precision="f32"):
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{i}" for i in range(len(calls))]
        for path, call in zip(paths, calls, strict=True):
            with open(path, "wb") as file:
                for array in call:
                    np.save(file, array)
        error = CALLERS.call(device, precision, Path(model).absolute(), function, paths)
        return error or [load_arrays(f"{path}.out") for path in paths]


def run_in_chromium(device, jobs, state=None, seed=None, precision="f32"):
    """With `state`, the inputs that it carries are None, and the outputs that it carries are left out.

    A job may name a function for each call.
    """
    inputs = bytearray()

    def encode(array):
        if array is None:
            return None
        dtype = next(name for name, known in DTYPES.items() if known == array.dtype)
        inputs.extend(array.tobytes())
        return {"dtype": dtype, "shape": array.shape, "bytes": [len(inputs) - array.nbytes, array.nbytes]}

    def decode(tensor):
        offset, length = tensor["bytes"]
        return np.frombuffer(outputs[offset : offset + length], DTYPES[tensor["dtype"]]).reshape(tensor["shape"])

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        listed = []
        for i, (model, calls, *function) in enumerate(jobs):
            (folder / str(i)).symlink_to(Path(model).absolute().parent)
            encoded = [[encode(array) for array in call] for call in calls]
            listed.append(
                {
                    "model": f"{i}/{Path(model).name}",
                    "device": device,
                    "calls": encoded,
                    "state": state,
                    "seed": seed,
                    "precision": precision,
                    "function": next(iter(function), None),
                }
            )
        (folder / "jobs.json").write_text(json.dumps(listed))
        (folder / "inputs.bin").write_bytes(inputs)
        outcomes = CHROMIUM.run_page(folder, [("script", "models")], timeout=1800)
        outputs = (folder / "outputs.bin").read_bytes()
    return [each if isinstance(each, str) else [[decode(y) for y in call] for call in each] for each in outcomes]


def run_as_given(host, jobs, precision="f32"):
    place, device = host.split("-")
    if place == "chromium":
        return run_in_chromium(device, jobs, precision=precision)
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda job: run_natively(device, *job, precision=precision), jobs))


def run_compiled(host, jobs):
    """Each model goes through `weft compile`, which is given its first call's inputs, and in a browser weft/runtime."""

    def compile_job(folder, position, model, calls, function=""):
        (folder / str(position)).mkdir()
        flags = input_flags(folder / str(position), calls[0])
        done = weft("compile", model, "-o", folder / f"{position}.weft", f"--function={function}", *flags)
        return (folder / f"{position}.weft", calls) if done.returncode == 0 else done.stderr

    with tempfile.TemporaryDirectory() as name, concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        compiled = list(pool.map(lambda i: compile_job(Path(name), i, *jobs[i]), range(len(jobs))))
        outcomes = iter(run_as_given(host, [job for job in compiled if not isinstance(job, str)]))
        # What cannot be compiled is refused from its source too, whose error has a code.
        refused = iter(
            run_as_given("native-cpu", [job for job, made in zip(jobs, compiled, strict=True) if isinstance(made, str)])
        )
    pairs = [(made, next(refused if isinstance(made, str) else outcomes)) for made in compiled]
    return [made if isinstance(made, str) and not isinstance(outcome, str) else outcome for made, outcome in pairs]


def run_pinned(host, job, outcome):
    """A file that was fixed to its first call refuses the others, which then get files of their own."""
    model, calls, *function = job
    if len(calls) == 1 or not isinstance(outcome, str) or not outcome.startswith("invalid-input"):
        return outcome
    outcomes = run_all(host, [(model, [call], *function) for call in calls])
    return next((each for each in outcomes if isinstance(each, str)), None) or [each[0] for each in outcomes]


def run_all(host, jobs):
    """A job is a model, the inputs of each call, and perhaps a function. Each gives its results, or an error."""
    if host.endswith("-compiled") or os.environ.get("WEFT_COMPILED"):
        return [
            run_pinned(host, *each)
            for each in zip(jobs, run_compiled(host.removesuffix("-compiled"), jobs), strict=True)
        ]
    return run_as_given(host, jobs)


def run(host, model, calls):
    (outcome,) = run_all(host, [(model, calls)])
    assert not isinstance(outcome, str), outcome
    return outcome


def assert_close(outcome, wanted, rtol, atol):
    assert not isinstance(outcome, str), outcome
    for results, values in zip(outcome, wanted, strict=True):
        for result, value in zip(results, values, strict=True):
            assert (result.dtype, result.shape) == (value.dtype, value.shape)
            if value.dtype == np.float16:
                np.testing.assert_allclose(result, value, rtol=1e-2, atol=1e-2)
            elif value.dtype.kind == "f":
                np.testing.assert_allclose(result, value, rtol=rtol, atol=atol)
            else:
                np.testing.assert_array_equal(result, value)
