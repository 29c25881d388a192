"""Published test cases. Weft gets each one right, or refuses it by name."""

import re
from pathlib import Path

import hosts
import onnx
import pytest

DOCUMENTED = set(
    re.findall(r"`(\w+)`", (hosts.ROOT / "docs/onnx.md").read_text().split("## Operators")[1].split("##")[0])
)
NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
# What docs/onnx.md lists as limits of the operators that are there.
LIMITS = "training mode|output \\d is not|antialias|tf_crop_and_resize|element type|sequences|opset \\d+|f64|GPU binds"
# The standard aligns the corners of a size that is not whole. onnxruntime and PyTorch round the size first.
AS_IN_ONNXRUNTIME = "test_resize_downsample_scales_(linear|cubic)_align_corners"


def arrays(data_set, kind):
    count = len(list(data_set.glob(f"{kind}_*.pb")))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(data_set / f"{kind}_{i}.pb")) for i in range(count)]


def has_plain_signature(graph):
    types = [value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]]
    return all(each and onnx.helper.tensor_dtype_to_np_dtype(each) in hosts.DTYPES.values() for each in types)


def faults(host, folders, atol):
    """The cases that went wrong, and how many were right."""
    cases = []
    for folder in folders:
        graph = onnx.load(folder / "model.onnx").graph
        if has_plain_signature(graph):
            missing = {node.op_type for node in graph.node if node.domain or node.op_type not in DOCUMENTED}
            # A missing operator is refused before any device is involved.
            if host == "native-cpu" or not missing:
                cases.append((folder, sorted(folder.glob("test_data_set_*")), missing))
    outcomes = hosts.run_all(host, [(f / "model.onnx", [arrays(s, "input") for s in sets]) for f, sets, _ in cases])
    found, right = {}, 0
    for (folder, sets, missing), outcome in zip(cases, outcomes, strict=True):
        refused = isinstance(outcome, str) and outcome.startswith("unsupported")
        if refused and (re.search(LIMITS, outcome) or (missing and all(name in outcome for name in missing))):
            continue
        try:
            assert not missing, f"docs/onnx.md does not list {missing}"
            wanted = [arrays(s, "output") for s in sets]
            if re.fullmatch(AS_IN_ONNXRUNTIME, folder.name):
                wanted = hosts.expected(folder / "model.onnx", [arrays(s, "input") for s in sets])
            hosts.assert_close(outcome, wanted, rtol=1e-3, atol=atol)
            right += 1
        except AssertionError as error:
            found[folder.name] = str(error)[:400]
    return found, right


@pytest.mark.parametrize(("host", "least"), [("native-cpu", 997), *((host, 965) for host in hosts.GPU_HOSTS)])
def test_onnx_node_tests(host, least):
    found, right = faults(host, sorted(NODE_TESTS.iterdir()), atol=1e-5)
    assert found == {}
    assert right >= least


@pytest.mark.parametrize("host", hosts.HOSTS)
def test_shared_cases(host):
    found, right = faults(host, sorted(path.parent for path in hosts.shared("cases").glob("*/model.onnx")), atol=1e-4)
    assert found == {}
    assert right >= 23
