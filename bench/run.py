"""Races Weft against its peers in Chromium, and writes results.md and results.json."""

import argparse
import concurrent.futures
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import lab
import yardstick
from browser import find_chromium, run_page

# For each API, Weft comes first.
RACES = {
    "webgpu": {"weft": "Weft", "ort": "ORT Web", "ort-capture": "ORT Web, graph capture", "jax-js": "jax-js"},
    "webgl2": {"weft-webgl2": "Weft", "ort-webgl": "ORT Web"},
}
PEERS = [name for race in RACES.values() for name in list(race)[1:]]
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


def own_entry(row: Row) -> dict[str, Any]:
    return next(iter(row.values()))


def speedup(row: Row) -> float | None:
    """Against the fastest of ONNX Runtime Web's modes that ran."""
    rivals = [entry["medianMs"] for name, entry in row.items() if name.startswith("ort") and "medianMs" in entry]
    return min(rivals) / own_entry(row)["medianMs"] if rivals and is_right(own_entry(row)) else None


def cell(entry: dict[str, Any]) -> str:
    if "refusal" in entry:
        return "refuses"
    return f"{entry['medianMs']:.2f}" + ("" if is_right(entry) else f" (off by {entry['error']:.1e})")


def table(api: str, rows: dict[str, Row]) -> str:
    contenders = list(next(iter(rows.values())))
    lines = [["Model", *(RACES[api][name] for name in contenders), "Speed-up", "Weft's error"]]
    for model, row in rows.items():
        ratio = speedup(row)
        verdict = "" if ratio is None else f"{ratio:.2f}x" + (" (slower)" if ratio < 1 else "")
        error = f"{own_entry(row)['error']:.1e}" if "error" in own_entry(row) else ""
        lines.append([model, *map(cell, row.values()), verdict, error])
    if ratios := [ratio for row in rows.values() if (ratio := speedup(row))]:
        label = "Geometric mean" + ("" if len(ratios) == len(rows) else f" of those {len(ratios)}")
        lines.append([label, *[""] * len(contenders), f"**{statistics.geometric_mean(ratios):.2f}x**", ""])
    return f"## Models on {lab.APIS[api]}\n\nMedian milliseconds:\n\n{lab.markdown(lines)}"


def race(api: str, args: argparse.Namespace) -> dict[str, Row]:
    contenders = [name for name in RACES[api] if name in args.peers or name not in PEERS]
    rows: dict[str, Row] = {}
    for model in args.only:
        query = [("script", "race"), ("model", model), *(("contender", name) for name in contenders)]
        page = run_page(args.site, args.models, query, args.timeout)
        rows[model] = {name: summarise(page[name]) for name in contenders}
        print(model, *(f"{name}: {cell(entry)}" for name, entry in rows[model].items()), sep="  ", file=sys.stderr)
    return rows


def describe_machine(site: Path) -> dict[str, Any]:
    version = subprocess.run([find_chromium(), "--version"], capture_output=True, text=True, check=True)
    return {
        "adapters": run_page(site, site, [("script", "adapters")], timeout=60),
        "browser": version.stdout.strip(),
        "versions": json.loads((site / "versions.json").read_text()),
    }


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
    parser.add_argument("--only", nargs="*", default=list(yardstick.MODELS), metavar="MODEL", choices=yardstick.MODELS)
    parser.add_argument("--shapes", nargs="*", default=lab.SHAPES, metavar="MxKxN", help="those of the matmul lab")
    parser.add_argument("--apis", nargs="+", default=list(RACES), choices=RACES)
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for one page")
    args = parser.parse_args()

    results = describe_machine(args.site)
    export_missing(args.models, args.only)
    models = {api: race(api, args) for api in args.apis if args.only}
    products = {api: lab.measure(args.site, api, args.shapes, args.timeout) for api in args.apis if args.shapes}

    text = f"{results['browser']}, " + ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    text += ".\n" + "".join(f"{lab.APIS[api]}: {results['adapters'][api]}.\n" for api in args.apis)
    if "swiftshader" in text.lower():
        text += "An adapter is software: its times say nothing about a GPU.\n"
    sections = [*(table(*each) for each in models.items()), *(lab.tables(*each) for each in products.items())]
    text = "\n".join([text, *sections])
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "results.md").write_text(text)
    (args.out / "results.json").write_text(json.dumps(results | {"models": models, "matmul": products}, indent=2))
    print(text)
    models_are_right = all(is_right(own_entry(row)) for rows in models.values() for row in rows.values())
    return 0 if models_are_right and all(map(lab.is_right, products.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
