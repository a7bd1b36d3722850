"""Compares Calipers' times in two files from `python -m benchmarks --json`."""

import argparse
import json
import statistics
from pathlib import Path

from .tables import format_seconds, print_table


def load(path: Path) -> dict[tuple[str, str], float]:
    suites = json.loads(path.read_text())["suites"]
    return {
        (suite, result["name"]): result["ours"]["seconds"]
        for suite, results in suites.items()
        for result in results
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    options = parser.parse_args()

    before, after = load(options.before), load(options.after)
    gains = {case: before[case] / after[case] for case in before if case in after}
    if not gains:
        parser.error("the files have no case in common")
    rows = [
        {
            "Suite": case[0],
            "Case": case[1],
            "Before": format_seconds(before[case]),
            "After": format_seconds(after[case]),
            "Gain": f"{gains[case]:.2f}x",
        }
        for case in sorted(gains, key=gains.__getitem__)
    ]
    print_table(rows)
    print(f"Geometric mean of {len(gains)} gains: {statistics.geometric_mean(gains.values()):.2f}x")


if __name__ == "__main__":
    main()
