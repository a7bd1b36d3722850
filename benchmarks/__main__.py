"""Times Calipers beside its fastest peer. The ratio is the peer's time over ours."""

import argparse
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import calipers

from . import (
    chart,
    distances,
    elementwise,
    estimators,
    farthest,
    indexes,
    kernels,
    neighbours,
    radius,
    record,
    reductions,
    slow_data,
)
from .harness import Case, use_threads
from .tables import report

SUITES: dict[str, tuple[str, Callable[[], Iterable[Case]]]] = {
    "distances": ("Distances, as unchanged torch code", distances.torch_cases),
    "second-derivatives": ("A gradient penalty", distances.penalty_cases),
    "numpy": ("Distances through NumPy", distances.numpy_cases),
    "neighbours": ("Neighbours", neighbours.cases),
    "neighbours-c": ("Neighbours through C", neighbours.c_cases),
    "clouds": ("Point clouds", neighbours.cloud_cases),
    "clouds-large": ("Millions of points", neighbours.large_cloud_cases),
    "index": ("A built index", indexes.cases),
    "radius": ("Radius search", radius.cases),
    "farthest": ("Farthest points", farthest.cases),
    "reductions": ("Kernel sums and logsumexp", reductions.cases),
    "reduction-jobs": ("Whole jobs on reductions", reductions.job_cases),
    "sklearn": ("Whole calls of scikit-learn's estimators", estimators.cases),
    "kdtree": ("Whole calls of SciPy's tree", estimators.tree_cases),
    "slow-data": ("Awkward data, against clean data", slow_data.cases),
    "elementwise": ("Elementwise, in cache", partial(elementwise.torch_cases, "64K")),
    "elementwise-tiny": ("Elementwise, 8 elements", partial(elementwise.torch_cases, "8")),
    "elementwise-large": ("Elementwise, out of cache", partial(elementwise.torch_cases, "8M")),
    "elementwise-bandwidth": ("Elementwise, against a copy", elementwise.bandwidth_cases),
    "elementwise-bystanders": ("Other code under enable()", elementwise.bystander_cases),
    "elementwise-numpy": ("Elementwise through NumPy", elementwise.numpy_cases),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("-k", default="", help="only the cases that match this regular expression")
    parser.add_argument("--seconds", type=float, default=0.6, help="time to spend on each case")
    parser.add_argument("--threads", type=int, default=calipers.get_num_threads())
    kernels.add_option(parser)
    parser.add_argument("--json", type=Path, help="also save each case's times to this file")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--chart", type=Path, help="also draw the means, to an SVG or PNG file")
    peers.add_argument("--record", action="store_true", help="write the figures into the manual")
    peers.add_argument("--alone", action="store_true", help="time Calipers without its peers")
    options = parser.parse_args()
    if unknown := set(options.suites).difference(SUITES):
        parser.error(f"unknown suite {unknown.pop()!r}")
    if options.record and options.k:
        parser.error("--record takes whole suites, and so no -k")

    kernels.select(options.instruction_set)
    results = {}
    with use_threads(options.threads):
        machine, libraries = kernels.describe_machine(), kernels.describe_peers()
        print(machine, libraries, sep="\n\n", end="\n\n")
        for name in options.suites or SUITES:
            title, cases = SUITES[name]
            print(f"## {title}\n", flush=True)
            chosen = (case for case in cases() if re.search(options.k, case.name))
            if options.alone:
                chosen = (replace(case, peers=(), product=None) for case in chosen)
            results[name] = report(chosen, options.seconds)
            # Saved after each suite, so that an interrupted run keeps them.
            if options.record:
                record.record(name, results[name], machine.rpartition(", torch")[0])
            if options.json:
                suites = {suite: list(map(asdict, done)) for suite, done in results.items()}
                saved = {"machine": machine, "kernels": libraries, "suites": suites}
                options.json.write_text(json.dumps(saved, indent=1))
    if options.chart:
        parts = (record.speed_ups(name, done).items() for name, done in results.items())
        chart.draw({name: found for part in parts for name, (_, found) in part}, options.chart)


if __name__ == "__main__":
    main()
