"""Fresh cases of every operator, drawn from a seed and sorted by their ratio to the fastest peer.

python -m benchmarks.sweep --seed 7
"""

import argparse
import random
from collections import defaultdict

import torch

import calipers

from . import kernels, machine
from .distances import Workload
from .draws import OPERATORS
from .harness import Result, measure, use_threads
from .tables import cells_of, print_summary, print_table, show_progress


def least_seconds(work: Workload, threads: int) -> float:
    """Of a matrix: at the peak rate of multiply-adds or a copy's bandwidth, whichever binds."""
    batches, m, n, d = work.sizes
    # Multiply-adds that a term is worth. No core runs other vector instructions over twice as fast.
    forward, backward = (1, 2) if work.p == 2 else (1.5, 2.5)
    width = 2 if work.dtype == torch.float64 else 1
    slots = work.pairs * d * (forward + backward * work.backward) * width
    stored = batches * m * n / (1 + work.condensed)
    elements = (batches * (m + n * (work.y is not None)) * d + stored) * (3 if work.backward else 1)
    return max(
        slots / machine.multiply_adds_per_second(threads),
        elements * work.dtype.itemsize / machine.copied_bytes_per_second(threads),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("operators", nargs="*", help=f"any of {', '.join(OPERATORS)}")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--only", type=int, nargs="*", help="run only the cases of these numbers")
    parser.add_argument("--seconds", type=float, default=0.15, help="time to spend on each case")
    kernels.add_option(parser)
    options = parser.parse_args()
    if unknown := set(options.operators).difference(OPERATORS):
        parser.error(f"unknown operator {unknown.pop()!r}")

    kernels.select(options.instruction_set)
    print(kernels.describe_machine(), kernels.describe_peers(), f"Seed {options.seed}", sep="\n\n")
    names = options.operators or list(OPERATORS)
    thread_counts = sorted({1, calipers.get_num_threads()})
    rows: dict[str, list[tuple[Result, dict[str, str]]]] = defaultdict(list)
    for number in options.only or range(options.cases):
        show_progress(f"{number + 1}/{options.cases}")
        rng = random.Random(f"{options.seed} {number}")
        (name,) = rng.choices(names, [OPERATORS[name][1] for name in names])
        draw, threads = OPERATORS[name][0](rng), rng.choice(thread_counts)
        with use_threads(threads):
            result = measure(draw.build(), options.seconds)
            share = least_seconds(draw.matrix, threads) / result.ours.seconds if draw.matrix else 0
        cells = {
            "Share of limit": f"{share:.0%}" if share else "",
            "Through": draw.through.name,
            "Threads": str(threads),
            "No.": str(number),
        }
        rows[name].append((result, cells_of(result) | cells))
    show_progress("")

    print()
    for threads in thread_counts:
        with use_threads(threads):
            peak = machine.multiply_adds_per_second(threads) / 1e9
            copy = machine.copied_bytes_per_second(threads) / 1e9
        print(f"- {threads} thread(s): {peak:.0f}e9 multiply-adds/s, copy {copy:.0f} GB/s")
    for name in filter(rows.__contains__, OPERATORS):
        results, cells_of_rows = zip(*sorted(rows[name], key=lambda row: row[0].ratio), strict=True)
        print(f"\n## {name}\n")
        print_table(cells_of_rows)
        print_summary(results)


if __name__ == "__main__":
    main()
