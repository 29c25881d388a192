"""Times the candidates that weft_tune wrote, and shows how far each chosen schedule is from the best."""

import argparse
import itertools
import json
import statistics
from pathlib import Path

from browser import run_page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds candidates.json, and gets timings.json")
    parser.add_argument("--site", type=Path, default=Path(__file__).parent / "site")
    parser.add_argument("--seconds", type=int, default=300, help="when to stop")
    args = parser.parse_args()

    query = [("script", "tune"), ("seconds", str(args.seconds))]
    timings = run_page(args.site, args.folder, query, args.seconds + 60)
    (args.folder / "timings.json").write_text(json.dumps(timings))
    print("batch m n k taps: chosen, best (rows, quads, across, down, split-K, unroll, staged)")
    print("attention batch rows keys depth: (rows, key quads, across, down, depth steps, key steps, groups, unroll)")
    ratios = []
    for problem, group in itertools.groupby(sorted(timings, key=lambda t: t["problem"]), lambda t: t["problem"]):
        trials = list(group)
        chosen, best = trials[0], min(trials, key=lambda t: t["microseconds"])
        ratios.append(chosen["microseconds"] / best["microseconds"])
        print(f"{problem}:", *(f"{t['microseconds']:.1f} us {t['schedule']}" for t in (chosen, best)))
    print(f"{len(timings)} timings; the chosen schedules take {statistics.geometric_mean(ratios):.2f}x the best")


if __name__ == "__main__":
    main()
