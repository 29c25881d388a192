"""StableHLO's own tests: each program is right or is refused by name. WEFT_ALL_STABLEHLO=1 runs all on a GPU."""

import os
import random
import tarfile

import hosts
import mlir_text
import pytest

SAMPLE = 120


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stablehlo")
    with tarfile.open(hosts.shared("stablehlo-tests.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / "stablehlo"


def jax_programs(suite):
    paths = sorted((suite / "testdata").glob("*.mlir"))
    paths = [path for path in paths if not any(mark in path.read_text() for mark in ("complex<", "RUN-DISABLED"))]
    assert len(paths) == 1077
    return paths


def sampled(host, items):
    if host == "native-cpu" or os.environ.get("WEFT_ALL_STABLEHLO"):
        return items
    return random.Random(0).sample(items, SAMPLE)


def share_right(host, cases, folder):
    for case in cases:
        (folder / f"{case.name}.mlir").write_text(case.text)
    outcomes = hosts.run_all(host, [(folder / f"{case.name}.mlir", [case.inputs], case.function) for case in cases])
    verdicts = {
        case.name: mlir_text.verdict(case, outcome, host != "native-cpu")
        for case, outcome in zip(cases, outcomes, strict=True)
    }
    wrong = [f"{name}: {verdict}" for name, verdict in verdicts.items() if verdict not in ("right", "refused")]
    refused = [name for name, verdict in verdicts.items() if verdict == "refused"]
    right = len(cases) - len(wrong) - len(refused)
    print(f"{host}: {right} right, {len(wrong)} wrong, {len(refused)} refused:", *refused)
    assert not wrong, "\n".join(wrong)
    return right / len(cases)


@pytest.mark.parametrize("host", hosts.HOSTS)
def test_jax_programs(host, suite, tmp_path):
    cases = [mlir_text.jax_program(path, lift=True) for path in sampled(host, jax_programs(suite))]
    assert share_right(host, cases, tmp_path) >= (1 if host == "native-cpu" else 0.9)


@pytest.mark.parametrize("host", ["native-cpu"])
def test_jax_programs_with_their_own_constants(host, suite, tmp_path):
    cases = [mlir_text.jax_program(path, lift=False) for path in jax_programs(suite)]
    assert share_right(host, cases, tmp_path) == 1


@pytest.mark.parametrize("host", hosts.HOSTS)
def test_interpreter_programs(host, suite, tmp_path):
    paths = sorted((suite / "interpret").rglob("*.mlir"))
    cases = [case for path in paths for case in mlir_text.interpreter_cases(path)]
    assert share_right(host, sampled(host, cases), tmp_path) >= 0.6
