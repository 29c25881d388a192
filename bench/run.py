"""Races Weft against its peers in Chromium, and writes results.md and results.json."""

import argparse
import concurrent.futures
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import yardstick
from browser import find_chromium, run_page

CONTENDERS = {"weft": "Weft", "ort": "ORT Web", "ort-capture": "ORT Web, graph capture", "jax-js": "jax-js"}
TOLERANCE = 1e-4

Row = dict[str, dict[str, Any]]


def summarise(result: dict[str, Any]) -> dict[str, Any]:
    if "refusal" in result:
        return result
    deciles = statistics.quantiles(result["times"], n=10)
    summary = {"medianMs": deciles[4], "p10Ms": deciles[0], "p90Ms": deciles[8], "runs": len(result["times"])}
    return summary | {"error": result["error"]}


def is_right(entry: dict[str, Any]) -> bool:
    return bool(entry.get("error", 1) <= TOLERANCE)


def speedup(row: Row) -> float | None:
    """Against the faster of ONNX Runtime Web's two modes."""
    rivals = [row[name]["medianMs"] for name in ("ort", "ort-capture") if "medianMs" in row.get(name, {})]
    return min(rivals) / row["weft"]["medianMs"] if rivals and is_right(row["weft"]) else None


def cell(entry: dict[str, Any]) -> str:
    if "refusal" in entry:
        return "refuses"
    return f"{entry['medianMs']:.2f}" + ("" if is_right(entry) else f" (off by {entry['error']:.1e})")


def table(rows: dict[str, Row], contenders: list[str]) -> str:
    lines = [["Model", *(CONTENDERS[name] for name in contenders), "Speed-up", "Weft's error"]]
    lines.append(["---"] + ["---:"] * (len(contenders) + 2))
    for model, row in rows.items():
        ratio = speedup(row)
        verdict = "none" if ratio is None else f"{ratio:.2f}x" + (" (slower)" if ratio < 1 else "")
        error = f"{row['weft']['error']:.1e}" if "error" in row["weft"] else ""
        lines.append([model, *(cell(row[name]) for name in contenders), verdict, error])
    ratios = [ratio for row in rows.values() if (ratio := speedup(row))]
    if len(ratios) == len(rows):
        lines.append(["Geometric mean", *[""] * len(contenders), f"**{statistics.geometric_mean(ratios):.2f}x**", ""])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def export_missing(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in names if not yardstick.is_exported(folder, name)]
    with concurrent.futures.ProcessPoolExecutor() as pool:
        list(pool.map(yardstick.export, [folder] * len(missing), missing))


def main() -> int:
    here = Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", type=Path, default=here / "site", help="the built pages")
    parser.add_argument("--models", type=Path, default=here / "models", help="where exported models are kept")
    parser.add_argument("--out", type=Path, default=here, help="where the results go")
    parser.add_argument("--only", nargs="+", default=list(yardstick.MODELS), metavar="MODEL", choices=yardstick.MODELS)
    parser.add_argument("--peers", nargs="*", default=list(CONTENDERS)[1:], choices=list(CONTENDERS)[1:])
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for one model")
    args = parser.parse_args()
    chromium = find_chromium()

    export_missing(args.models, args.only)
    contenders = ["weft", *args.peers]
    rows: dict[str, Row] = {}
    for model in args.only:
        query = [("script", "race"), ("model", model), *(("contender", name) for name in contenders)]
        page = run_page(args.site, args.models, query, args.timeout)
        rows[model] = {name: summarise(page["results"][name]) for name in contenders}
        print(model, *(f"{name}: {cell(entry)}" for name, entry in rows[model].items()), sep="  ", file=sys.stderr)

    browser = subprocess.run([chromium, "--version"], capture_output=True, text=True, check=True).stdout.strip()
    versions = json.loads((args.site / "versions.json").read_text())
    text = f"Median milliseconds on {page['adapter']}, in {browser}.\n"
    text += "Peers: " + ", ".join(f"{name} {version}" for name, version in versions.items()) + ".\n"
    if "swiftshader" in page["adapter"].lower():
        text += "This adapter is software: the times say nothing about a GPU.\n"
    text += "\n" + table(rows, contenders)
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "results.md").write_text(text)
    results = {"adapter": page["adapter"], "browser": browser, "versions": versions, "models": rows}
    (args.out / "results.json").write_text(json.dumps(results, indent=2))
    print(text)
    return 0 if all(is_right(row["weft"]) for row in rows.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
