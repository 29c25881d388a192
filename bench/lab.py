"""The matmul lab: each form of storage on both GPU APIs, beside TF.js."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from browser import run_page

SHAPES: list[str] = json.loads(Path(__file__).with_name("shapes.json").read_text())
APIS = {"webgl2": "WebGL2", "webgpu": "WebGPU"}
PARTS = {"retiling": "Re-tiling", "product": "Product", "call": "Whole call", "readback": "Readback"}
PEER, PLAIN = "TF.js", "one float a texel"
LARGE = 4096
TOLERANCE = 1e-5

# By shape and form: the median milliseconds of each part, and the error.
Results = dict[str, dict[str, dict[str, float]]]


def measure(
    site: Path,
    api: str,
    shapes: list[str],
    timeout: float,
    rounds: int = 3,
    turn_ms: int = 60,
    forms: Sequence[str] = (),
) -> Results:
    def summarise(entry: dict[str, Any]) -> dict[str, float]:
        medians = {part: statistics.median(each[part] for each in entry["rounds"]) for part in entry["rounds"][0]}
        return medians | {"error": entry["error"]}

    query = [("script", "lab"), ("api", api), ("rounds", str(rounds)), ("turn", str(turn_ms))]
    query += [("shape", shape) for shape in shapes] + [("form", form) for form in forms]
    page = run_page(site, site, query, timeout)
    return {shape: {form: summarise(entry) for form, entry in row.items()} for shape, row in page.items()}


def is_right(results: Results) -> bool:
    return all(entry["error"] <= TOLERANCE for row in results.values() for form, entry in row.items() if form != PEER)


def markdown(rows: list[list[str]], labels: int = 1) -> str:
    rule = ["---"] * labels + ["---:"] * (len(rows[0]) - labels)
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], rule, *rows[1:]])


def tables(api: str, results: Results) -> str:
    forms = list(next(iter(results.values())))
    calls = {form: statistics.geometric_mean(row[form]["call"] for row in results.values()) for form in forms}
    summary = [["M x K x N", *forms]]
    summary += [[shape, *(f"{row[form]['call'] * 1000:.0f}" for form in forms)] for shape, row in results.items()]
    summary.append(["Geometric mean", *(f"{calls[form] * 1000:.0f}" for form in forms)])
    summary += [[f"Speed-up over {base}", *(f"{calls[base] / calls[f]:.2f}x" for f in forms)] for base in (PLAIN, PEER)]

    parts = [["M x K x N", "Form", *PARTS.values(), "Error"]]
    for shape, row in results.items():
        for form, entry in row.items():
            times = [f"{entry[part] * 1000:.0f}" if entry.get(part) else "" for part in PARTS]
            verdict = f"{entry['error']:.1e}" + ("" if entry["error"] <= TOLERANCE else " (wrong)")
            parts.append([shape, form, *times, verdict])
    heading = f"## Matmul on {APIS[api]}\n\nMicroseconds for a whole call, with its re-tiling:\n\n"
    return f"{heading}{markdown(summary)}\nBy part:\n\n{markdown(parts, labels=2)}"


def measure_large(site: Path, timeout: float) -> Results:
    forms = ["buffers", "buffers, re-tiled", PEER]
    return measure(site, "webgpu", [f"{LARGE}x{LARGE}x{LARGE}"], timeout, turn_ms=200, forms=forms)


def large_table(results: Results) -> str:
    def rate(milliseconds: float | None) -> str:
        return f"{2 * LARGE**3 / milliseconds / 1e9:.1f}" if milliseconds else ""

    rows = [["Form", "Product", "Whole call", "Error"]]
    for form, entry in next(iter(results.values())).items():
        rows.append([form, rate(entry.get("product")), rate(entry["call"]), f"{entry['error']:.1e}"])
    return f"## Matmul of {LARGE} cubed\n\nTFLOP/s:\n\n{markdown(rows)}"
