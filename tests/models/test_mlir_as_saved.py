"""MLIR as editors save it and people type it gives the clean text's result, or a message that names the cause."""

import hosts
import pytest

CLEAN = """// Two results.
func.func @main(%x: tensor<1x2xf32>) -> (tensor<2x1xf32>, tensor<1x2xf32>) {
  %c = stablehlo.constant dense<[[-1.0, 5.0e-1]]> : tensor<1x2xf32>
  %y = stablehlo.multiply %x, %c {a.b = -3 : i32} : tensor<1x2xf32>
  %t = stablehlo.transpose %y, dims = [1, 0] : (tensor<1x2xf32>) -> tensor<2x1xf32>
  return %t, %y : tensor<2x1xf32>, tensor<1x2xf32>
}
"""

SAME = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(" ", "\t"),
    "blank_lines": "\n" * 2000 + CLEAN.replace("\n", " \n\n\t\n"),
    "no_last_newline": CLEAN.rstrip(),
    "all": "\ufeff\r\n" + CLEAN.replace("  ", "\t").replace("\n", "\r\n\r\n"),
}
SAME |= {
    typed: CLEAN.replace(clean, typed)
    for clean, typed in [
        ("5.0e-1]", "5.0e-1,]"),
        ("]]>", "], ]>"),
        ("[1, 0]", "[1, 0, ]"),
        ("i32}", "i32,}"),
        (">) -> (", ">,) -> ("),
        (">) {", ">,\n) {"),
        ("-1.0", "\u22121.0"),
        ("e-1", "e\u22121"),
        ("-3", "\u22123"),
        ("xf32", "xF32"),
        ("1x2x", "1X2X"),
        ("tensor", "Tensor"),
    ]
}

REFUSED = [
    ("]]>", "]],>", "trailing comma"),
    ("%t, %y :", "%t, %y, :", "trailing comma"),
    (">\n  %y", ">,\n  %y", "trailing comma"),
    (">\n  %t", ">,\n  %t", "trailing comma"),
    (">\n  return", ">,\n  return", "trailing comma"),
    (">\n}", ">,\n}", "trailing comma"),
    ("-> (", "\u2212> (", "outside ASCII"),
    ("%x, %c", "%x,\u00a0%c", "outside ASCII"),
]


def run(folder, text):
    (folder / "m.mlir").write_bytes(text.encode())
    return hosts.weft("run", folder / "m.mlir", "--device=cpu", "--input=1x2xf32=3,4")


@pytest.mark.parametrize("name", SAME)
def test_the_same_result(name, tmp_path):
    done = run(tmp_path, SAME[name])
    assert [line for line in done.stdout.splitlines() if "=" in line] == ["2x1xf32=[-3][2]", "1x2xf32=[-3 2]"]


@pytest.mark.parametrize(("clean", "typed", "cause"), REFUSED)
def test_the_cause_is_named(clean, typed, cause, tmp_path):
    done = run(tmp_path, CLEAN.replace(clean, typed))
    assert done.returncode > 0
    assert cause in done.stderr
