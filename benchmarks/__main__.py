"""Times Calipers beside its fastest peer. The ratio is the peer's time over ours."""

import argparse
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch

import calipers

from . import chart, distances, elementwise, neighbours
from .harness import Case, report, use_threads

SUITES: dict[str, tuple[str, Callable[[], Iterable[Case]]]] = {
    "distances": ("Distances, as unchanged torch code", distances.torch_cases),
    "numpy": ("Distances through NumPy", distances.numpy_cases),
    "neighbours": ("Neighbours", neighbours.cases),
    "clouds": ("Point clouds", neighbours.cloud_cases),
    "elementwise": ("Elementwise, in cache", partial(elementwise.torch_cases, "64K")),
    "elementwise-tiny": ("Elementwise, 8 elements", partial(elementwise.torch_cases, "8")),
    "elementwise-large": ("Elementwise, out of cache", partial(elementwise.torch_cases, "8M")),
    "elementwise-bandwidth": ("Elementwise, against a copy", elementwise.bandwidth_cases),
    "elementwise-bystanders": ("Other code under enable()", elementwise.bystander_cases),
    "elementwise-numpy": ("Elementwise through NumPy", elementwise.numpy_cases),
}


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{model[1] if model else 'Unnamed CPU'}, {calipers.get_instruction_set()}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("-k", default="", help="only the cases that match this regular expression")
    parser.add_argument("--seconds", type=float, default=0.6, help="time to spend on each case")
    parser.add_argument("--threads", type=int, default=calipers.get_num_threads())
    parser.add_argument("--instruction-set", choices=calipers.instruction_sets())
    parser.add_argument("--chart", type=Path, help="also draw the ratios, to an SVG or PNG file")
    options = parser.parse_args()
    if unknown := set(options.suites).difference(SUITES):
        parser.error(f"unknown suite {unknown.pop()!r}")

    if options.instruction_set:
        calipers.set_instruction_set(options.instruction_set)
    results = {}
    with use_threads(options.threads):
        machine = describe_machine()
        print(machine, end="\n\n")
        for name in options.suites or SUITES:
            title, cases = SUITES[name]
            print(f"## {title}\n")
            chosen = (case for case in cases() if re.search(options.k, case.name))
            results[title] = report(chosen, options.seconds)
    if options.chart:
        chart.draw(results, machine, options.chart)


if __name__ == "__main__":
    main()
