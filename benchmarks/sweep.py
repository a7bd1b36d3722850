"""Fresh cases drawn from a seed, sorted by their ratio to the fastest peer.

python -m benchmarks.sweep --seed 7
"""

import argparse
import math
import random
from dataclasses import dataclass, replace

import torch

import calipers

from . import kernels, machine
from .distances import Workload, numpy_case, torch_case
from .harness import Case, Contender, measure, use_threads
from .neighbours import Knn
from .tables import cells_of, print_summary, print_table, show_progress

# Keep the slowest peer under a second or so.
MOST_PAIRS = 3e7
MOST_ELEMENTS = 3e7
MOST_TERMS = {2: 3e9, 1: 5e8, math.inf: 5e8}
MOST_OTHER_TERMS = 3e7


@dataclass(frozen=True)
class Draw:
    work: Workload
    interface: str
    threads: int
    k: int = 0  # Of a neighbour search.

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """Batches, rows of x, rows of y, columns."""
        x, y = self.work.x, self.work.y or self.work.x
        return math.prod(x[:-2]), x[-2], y[-2], x[-1]

    @property
    def pairs(self) -> float:
        batches, m, n, _ = self.sizes
        return batches * m * n / (2 if self.work.y is None and not self.k else 1)


def draw(rng: random.Random, all_threads: int) -> Draw:
    def size(most: float) -> int:
        return round(math.pow(most, rng.random()))

    kind = rng.choices(["cdist", "self", "pdist", "knn"], [5, 1, 1, 2])[0]
    p = rng.choice([1, 2, 2] if kind == "knn" else [2, 2, 2, 2, 1, 1, math.inf, 0.5, 1.7, 3])
    interface = rng.choice(
        {"knn": ["torch"], "pdist": ["torch", "NumPy"]}.get(kind, ["torch", "torch", "NumPy", "C"])
    )
    dtype = rng.choices(
        [torch.float32, torch.float64, torch.bfloat16, torch.float16], [6, 2, 1, 1]
    )[0]
    if kind == "knn" or (interface == "NumPy" and dtype.itemsize == 2):
        dtype = torch.float32
    metric: calipers.Metric = "minkowski"
    if p == 2 and kind in ("cdist", "self") and interface != "C":
        metrics: list[calipers.Metric] = [metric, "sqeuclidean", "cosine"]
        metric = rng.choices(metrics, [4, 1, 1])[0]
    batched = kind in ("cdist", "self") and interface != "NumPy" and rng.random() < 0.25
    while True:
        batch = (size(10000),) if batched else ()
        m, n, d = size(1e5), size(1e5), size(4096)
        n = m if kind in ("self", "pdist") else n
        count = math.prod(batch)
        fits = count * m * n <= MOST_PAIRS and count * (m + n) * d <= MOST_ELEMENTS
        if (
            fits
            and count * m * n * d <= MOST_TERMS.get(p, MOST_OTHER_TERMS)
            and (m > 1 or kind != "pdist")
        ):
            break
    work = Workload(
        (*batch, m, d),
        None if kind in ("self", "pdist") else (*batch, n, d),
        p,
        backward=kind != "knn" and interface != "NumPy" and rng.random() < 0.4,
        condensed=kind == "pdist",
        dtype=dtype,
        clusters=rng.choice([0, 0, 0, 0, 10]),
        layout=rng.choice(["", "", "", "", "column-major", "sliced"]),
        metric=metric,
    )
    k = min(size(100), n) if kind == "knn" else 0
    result = Draw(work, interface, rng.choice([1, all_threads]), k)
    return result if k else replace(result, work=replace(work, floor=floor_of(result)))


def floor_of(case: Draw) -> float:
    """The least acceptable ratio in the regime of a case of distances."""
    work, columns = case.work, case.sizes[-1]
    if case.pairs * columns < 1e5 or work.metric == "cosine":
        return 1
    if work.condensed:
        return 3
    if columns <= 4:
        return 2
    if work.p != 2:
        return 5 if work.p in (1, math.inf) else 8
    if work.clusters:
        return 0.7
    if work.backward:
        return 2
    return 1.7 if work.y is None else 1.5 if columns <= 32 else 1


def build(case: Draw) -> Case:
    work = case.work
    if case.k:
        return Knn("knn", work, case.k).case()
    if case.interface == "NumPy":
        return numpy_case(work)
    built = torch_case(work)
    if case.interface == "torch":
        return built
    x, y = work.points()
    results = [calipers.cdist(x, y)]
    if work.backward:
        results += [
            torch.randn_like(results[0]),
            *map(torch.empty_like, (x,) if y is x else (x, y)),
        ]
    call = machine.c_call(x, None if y is x else y, work.p, *results)
    # The closure keeps alive the tensors that the call has pointers to.
    ours = Contender("Calipers", lambda: (call(), x, y, results)[-1][0], own_threads=True)
    return replace(built, ours=ours)


def least_seconds(case: Draw) -> float:
    """At the peak rate of multiply-adds, or at the bandwidth of a copy, whichever binds."""
    work = case.work
    batches, m, n, d = case.sizes
    # Multiply-adds that a term is worth. No core runs other vector instructions over twice as fast.
    forward, backward = (1, 2) if work.p == 2 else (1.5, 2.5)
    width = 2 if work.dtype == torch.float64 else 1
    slots = case.pairs * d * (forward + backward * work.backward) * width
    stored = batches * m * (case.k * 3 or n / (1 + work.condensed))
    elements = (batches * (m + n * (work.y is not None)) * d + stored) * (3 if work.backward else 1)
    return max(
        slots / machine.multiply_adds_per_second(case.threads),
        elements * work.dtype.itemsize / machine.copied_bytes_per_second(case.threads),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--only", type=int, nargs="*", help="run only the cases of these numbers")
    parser.add_argument("--seconds", type=float, default=0.15, help="time to spend on each case")
    kernels.add_option(parser)
    options = parser.parse_args()

    kernels.select(options.instruction_set)
    print(kernels.describe_machine(), kernels.describe_peers(), sep="\n\n")
    rng = random.Random(options.seed)
    cases = [draw(rng, calipers.get_num_threads()) for _ in range(options.cases)]
    rows = []
    for number in options.only or range(options.cases):
        case = cases[number]
        show_progress(f"{number + 1}/{options.cases}")
        with use_threads(case.threads):
            result = measure(build(case), options.seconds)
            cells = {
                **cells_of(result),
                "Share of limit": f"{least_seconds(case) / result.ours.seconds:.0%}",
                "Through": case.interface,
                "Threads": str(case.threads),
                "No.": str(number),
            }
        rows.append((result, cells, case.threads))
    show_progress("")
    rows.sort(key=lambda row: row[0].ratio)

    print(f"\nSeed {options.seed}\n")
    for threads in sorted({threads for _, _, threads in rows}):
        peak, copy = (
            machine.multiply_adds_per_second(threads),
            machine.copied_bytes_per_second(threads),
        )
        print(
            f"- {threads} thread(s): {peak / 1e9:.0f}e9 multiply-adds/s, copy {copy / 1e9:.0f} GB/s"
        )
    print()
    print_table([cells for _, cells, _ in rows])
    print_summary([result for result, _, _ in rows])


if __name__ == "__main__":
    main()
