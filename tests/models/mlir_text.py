"""Turns StableHLO's own test programs into ones that take their data at run time, and judges their results.

It reads only what it needs of the text, and shares nothing with Weft's parser.
"""

import re
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

BF16 = np.dtype(ml_dtypes.bfloat16)
ELEMENTS = {"i1": np.dtype(bool), "bf16": BF16} | {
    f"{prefix}{bits}": np.dtype(f"{kind}{bits // 8}")
    for prefix, kind in [("f", "f"), ("i", "i"), ("ui", "u")]
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
}
TENSOR = r"tensor<(?:\d+x)*\w+>"
DENSE = rf"dense<([^>]*)>\s*:\s*({TENSOR})"
VALUE = r"%[\w#]+"

# Relative and absolute. The programs' half floats were rounded after every op, and Weft rounds once.
TOLERANCES = {"float64": (1e-9, 1e-12), "float32": (1e-4, 1e-6), "float16": (4e-3, 4e-3), "bfloat16": (3e-2, 3e-2)}
# What check.expect_almost_eq allows, unless it says otherwise. Its values are written to few digits.
ALMOST = 1e-4


@dataclass
class Check:
    value: np.ndarray
    exact: bool
    atol: float = 0


@dataclass
class Case:
    name: str
    text: str
    function: str
    inputs: list = field(default_factory=list)
    checks: list = field(default_factory=list)


def read_dense(body, tensor_type):
    """Gives None for an element type that Weft lacks."""
    *sizes, element = re.split(r"(?<=\d)x", tensor_type[len("tensor<") : -1])
    if element not in ELEMENTS:
        return None
    dtype, shape = ELEMENTS[element], [int(size) for size in sizes]
    bits = np.dtype(f"u{dtype.itemsize}")

    def number(word):
        if word in ("true", "false"):
            return np.array(word == "true")
        if word.startswith("0x") or dtype.kind in "iu":
            return np.array(int(word, 0) % 256**dtype.itemsize, bits).view(dtype)
        return np.array(float(word)).astype(dtype)

    if body.startswith('"'):
        data = np.frombuffer(bytes.fromhex(body[3:-1]), np.uint8)
        if element == "i1" and data.size != np.prod(shape):
            data = np.unpackbits(data, bitorder="little")[: np.prod(shape)]
        values = data.view(dtype)
    else:
        values = np.array([number(word) for word in re.findall(r"[^\s,\[\]]+", body)], dtype)
    return np.full(shape, values[0]) if values.size == 1 else values.reshape(shape)


def functions(text):
    """Each function's text, by name."""
    parts = re.split(r"(?=func\.func )", re.sub(r"//.*", "", text))[1:]
    return {re.search(r"@([\w.]+)", part)[1]: part for part in parts}


def constants(function):
    return {name: read_dense(*rest) for name, *rest in re.findall(rf"({VALUE}) = stablehlo.constant {DENSE}", function)}


def returned_constants(function):
    known = constants(function)
    return [known[name] for name in re.findall(VALUE, re.search(r"return ([^:]*):", function)[1])]


def as_f32(tensor_type):
    return tensor_type.replace("bf16", "f32")


def carried(array):
    """bf16 has no .npy form, so it travels as f32."""
    return array.astype(np.float32) if array.dtype == BF16 else array


def entry(callee, arguments, results):
    """A function `entry` that calls another, with f32 in place of bf16 on the outside."""

    def listed(prefix, types):
        return ", ".join(f"%{prefix}{i}" for i in range(len(types)))

    def converts(to, source, types):
        return [f"%{to}{i} = stablehlo.convert %{source}{i} : ({a}) -> {b}" for i, (a, b) in enumerate(types)]

    outer = ", ".join(map(as_f32, results))
    return "\n".join(
        [
            f"func.func @entry({', '.join(f'%a{i}: {as_f32(t)}' for i, t in enumerate(arguments))}) -> ({outer}) {{",
            *converts("b", "a", [(as_f32(t), t) for t in arguments]),
            f"{listed('c', results)} = call @{callee}({listed('b', arguments)})",
            f"    : ({', '.join(arguments)}) -> ({', '.join(results)})",
            *converts("d", "c", [(t, as_f32(t)) for t in results]),
            f"return {listed('d', results)} : {outer}\n}}\n",
        ]
    )


def jax_program(path, lift):
    """A program of testdata/. With `lift`, what its @inputs gives becomes the arguments."""
    text = path.read_text()
    parts = functions(text)
    kinds = re.findall(r"@check\.(\w+)", parts["main"])
    expected = returned_constants(parts["expected"])
    checks = [
        Check(value, kind == "expect_eq", ALMOST if kind == "expect_almost_eq" else 0)
        for value, kind in zip(expected, kinds, strict=True)
    ]
    case = Case(path.stem, text, "entry", checks=checks)
    results = re.findall(TENSOR, parts["main"].splitlines()[0])
    arguments = []
    if lift and "inputs" in parts:
        case.inputs = [carried(value) for value in returned_constants(parts["inputs"])]
        arguments = re.findall(TENSOR, parts["inputs"].splitlines()[0])
        names = [f"%lifted{i}" for i in range(len(arguments))]
        text = text.replace("@main()", f"@main({', '.join(map('{}: {}'.format, names, arguments))})")
        barrier = f"stablehlo.optimization_barrier {', '.join(names)} : ({', '.join(arguments)})"
        text = text.replace("call @inputs() : ()", barrier)
    case.text = text + entry("main", arguments, results)
    return case


def interpreter_case(name, function, piece):
    """A test function's checked values become its results, and its constants its arguments."""
    body = functions(piece)[function]
    known = constants(body)
    checks, checked = [], []
    pattern = rf"check\.(expect\w+) ({VALUE}),\s*(?:{DENSE}|({VALUE})([^:]*):\s*({TENSOR}))(.*)"
    for kind, value, dense, dense_type, other, options, other_type, rest in re.findall(pattern, body):
        tolerance = re.search(r"tolerance = ([\d.e-]+)", options + rest)
        atol = float(tolerance[1]) if tolerance else ALMOST
        expected = known.get(other) if other else read_dense(dense, dense_type)
        checks.append(Check(expected, kind.startswith("expect_eq"), atol))
        checked.append((value, dense_type or other_type))
    if len(checks) != body.count("check.") or any(check.value is None for check in checks):
        return Case(name, piece, function)

    case = Case(name, piece, "entry", checks=checks)
    arguments = []

    def lift(match):
        value = read_dense(match[2], match[3])
        if value is None:
            return match[0]
        case.inputs.append(carried(value))
        arguments.append(match[3])
        return f"{match[1]} = stablehlo.optimization_barrier %lifted{len(arguments) - 1} : {match[3]}"

    values, results = zip(*checked, strict=True)
    end = [*re.finditer(r"(func\.)?return\b.*", body)][-1]
    inside = re.sub(rf"({VALUE}) = stablehlo.constant {DENSE}", lift, body[body.index("{") : end.start()])
    signature = ", ".join(f"%lifted{i}: {each}" for i, each in enumerate(arguments))
    types = ", ".join(results)
    case.text += f"\nfunc.func @lifted({signature}) -> ({types}) {inside} return {', '.join(values)} : {types}\n}}\n"
    case.text += entry("lifted", arguments, results)
    return case


def interpreter_cases(path):
    for index, piece in enumerate(path.read_text().split("// -----")):
        for function, body in functions(piece).items():
            if "check." in body:
                yield interpreter_case(f"{path.stem}-{index}-{function}", function, piece)


def verdict(case, outcome, flushes_subnormals):
    """Gives "right", "refused", or else what is wrong."""
    if isinstance(outcome, str):
        return "refused" if re.search("does not support|not supported", outcome) else outcome
    if len(outcome[0]) != len(case.checks):
        return "it ran, but its expectations cannot be read"
    for result, check in zip(outcome[0], case.checks, strict=True):
        wanted = carried(check.value)
        if (result.dtype, result.shape) != (wanted.dtype, wanted.shape):
            return f"gave {result.dtype}{result.shape} for {wanted.dtype}{wanted.shape}"
        if wanted.dtype.kind == "f":
            rtol, atol = (0, 0) if check.exact else TOLERANCES[check.value.dtype.name]
            atol = max(atol, 0 if check.exact else check.atol, np.finfo("f4").tiny if flushes_subnormals else 0)
            with np.errstate(all="ignore"):
                good = np.isclose(result.astype("f8"), wanted.astype("f8"), rtol, atol, equal_nan=True)
        else:
            good = result == wanted
        if not good.all():
            return f"{(~good).sum()} of {good.size} differ: {result[~good][:4]} for {wanted[~good][:4]}"
    return "right"
