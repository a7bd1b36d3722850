"""Times the CUDA kernels beside stock PyTorch, and writes the tables to a file for the card."""

import argparse
import math
import re
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

import calipers

from . import distances, elementwise, neighbours
from .distances import Workload
from .harness import Case, Contender, Result, measure
from .interfaces import LOGSUMEXP
from .neighbours import Knn
from .reductions import Sum
from .searches import MOST_STORED_PAIRS
from .tables import WRONG, cells_of, print_results

DEVICE = "cuda"
ELEMENTS = (8192, 8192)  # Far more than the L2 cache holds.

# These fill an H100. Backward is smaller, as stock's needs an n x m x d buffer.
LARGE = [
    *(Workload((8192, 256), (8192, 256), p, floor=10) for p in (1, math.inf)),
    *(Workload((2048, 256), (2048, 256), p, floor=10, backward=True) for p in (1, math.inf)),
    Workload((8192, 256), (8192, 256), floor=2),
]
OTHER_DISTANCES = [
    Workload((8192, 32), (8192, 32), floor=1),
    Workload((16384, 128), None, floor=1),
    Workload((8192, 768), (8192, 768), metric="cosine", floor=1),
    Workload((8192, 256), (8192, 256), backward=True),
    Workload((8192, 256), (8192, 256), clusters=10),
    Workload((8192, 256), (8192, 256), dtype=torch.bfloat16),
]
NARROW = [Workload((16384, 3), (16384, 3)), Workload((16384, 4), (16384, 4), 1)]
LARGE_SEARCH = Knn("Embeddings", Workload((10000, 384), (200000, 384)), 10)
OTHER_SEARCHES = [
    Knn("Graph", Workload((100000, 3), None), 16),
    Knn("Graph", Workload((50000, 128), None, dtype=torch.float16), 32),
]
LARGE_SUM = Sum(LOGSUMEXP, Workload((50000, 3), (50000, 3), backward=True), 1)
SUMS = [
    *(Sum(LOGSUMEXP, Workload((30000, d), (30000, d)), 3 / d) for d in (3, 16, 128)),
    *(Sum(LOGSUMEXP, Workload((30000, d), (30000, d), backward=True), 3 / d) for d in (16, 128)),
    *(
        Sum("gaussian", Workload((30000, d), (30000, d), backward=b), math.sqrt(d))
        for d in (3, 64)
        for b in (False, True)
    ),
    Sum("gaussian", Workload((30000, 8), (30000, 8)), 2, width=16),
    Sum("gaussian", Workload((30000, 3), (30000, 3), dtype=torch.float64), 1),
    Sum("laplace", Workload((30000, 8), (30000, 8)), 2),
    Sum("gaussian", Workload((100, 16), (1000000, 16)), 2),
]


def on_gpu(work: Workload) -> Workload:
    return replace(work, device=DEVICE)


def case_of(job: Knn | Sum, floor: float | None) -> Case:
    return replace(replace(job, work=on_gpu(job.work)).case(), floor=floor, touch=None)


def distance_cases() -> Iterator[Case]:
    # Tight clusters go to the direct form, which a wrong matrix product outruns.
    usual = (replace(work, floor=None if work.clusters else 1) for work in distances.WORKLOADS)
    return (distances.torch_case(on_gpu(work)) for work in (*usual, *OTHER_DISTANCES))


def neighbour_cases() -> Iterator[Case]:
    yield replace(neighbours.chamfer_case(on_gpu(neighbours.CHAMFER)), floor=1)
    yield from (case_of(knn, 1) for knn in (*neighbours.WORKLOADS, *OTHER_SEARCHES))
    yield radius_case(Workload((50000, 3), (50000, 3)), 0.1)
    yield radius_case(Workload((10000, 128), (50000, 128)), 13)
    yield farthest_case(Workload((32, 2048, 3), None), 512)
    yield farthest_case(Workload((1, 200000, 3), None), 512)


def radius_case(work: Workload, r: float) -> Case:
    """Stock only finds the pairs. It neither measures them exactly nor sorts them."""
    x, y = on_gpu(work).points()

    def stock() -> object:
        return [
            (torch.cdist(part, y) <= r).nonzero() for part in x.split(MOST_STORED_PAIRS // len(y))
        ]

    ours = Contender("Calipers", partial(calipers.radius, x, y, r))
    return Case(
        f"Radius {r:g}: {work.name}", ours, [Contender("PyTorch", stock, calipers.disable)], 1
    )


def farthest_case(work: Workload, k: int) -> Case:
    x, _ = on_gpu(work).points()

    def stock() -> object:
        gaps, picks = x.new_full(x.shape[:2], math.inf), [x.new_zeros(len(x), 1, dtype=torch.int64)]
        for _ in range(k - 1):
            latest = x.take_along_dim(picks[-1][..., None], 1)
            torch.minimum(gaps, torch.linalg.vector_norm(x - latest, dim=-1), out=gaps)
            picks.append(gaps.argmax(1, True))
        return torch.cat(picks, 1)

    ours = Contender("Calipers", partial(calipers.farthest_points, x, k))
    return Case(
        f"Farthest points: {work.name}, k={k}",
        ours,
        [Contender("PyTorch", stock, calipers.disable)],
        1,
    )


def reduction_cases() -> Iterator[Case]:
    return (case_of(job, 1) for job in SUMS)


def elementwise_cases() -> Iterator[Case]:
    def values(dtype: str) -> torch.Tensor:
        with torch.device(DEVICE):
            return elementwise.values(ELEMENTS, getattr(torch, dtype))

    def case(name: str, ours: elementwise.Call, stock: elementwise.Call) -> Case:
        peer = Contender("PyTorch", stock, calipers.disable)
        return Case(name, Contender("Calipers", ours), [peer], elementwise.FLOOR)

    for dtype in (*elementwise.FLOATS, *elementwise.INTEGERS):
        a, b = values(dtype), values(dtype)
        for sign, mode in (("/", None), ("//", "floor")):
            calls = (partial(div, a, b, rounding_mode=mode) for div in (calipers.div, torch.div))
            yield case(f"{dtype} {sign} {dtype}", *calls)
        if a.is_floating_point():
            yield case(f"acos {dtype}", partial(calipers.acos, a), a.acos)
    for source, target in elementwise.CASTS:
        x, to = values(source), getattr(torch, target)
        yield case(f"{source} to {target}", partial(calipers.cast, x, to), partial(x.to, to))


def bandwidth_cases() -> Iterator[Case]:
    for work in map(on_gpu, NARROW):
        x, y = work.points()
        out = calipers.cdist(x, y, work.p)
        ours = Contender("Calipers", partial(calipers.cdist, x, y, work.p, out=out))
        source, target = torch.ones_like(out).chunk(2)  # Read and written, as many bytes as `out`.
        yield Case(work.name, ours, [Contender("copy", partial(target.copy_, source))], 0.85)
    with torch.device(DEVICE):
        cases = list(elementwise.bandwidth_cases())
    yield from cases


def target_cases() -> Iterator[Case]:
    """One case for each kind of kernel, large enough to fill the card."""
    yield from (distances.torch_case(on_gpu(work)) for work in LARGE)
    yield case_of(LARGE_SEARCH, 3)
    yield case_of(LARGE_SUM, 5)


SUITES = {
    "targets": target_cases,
    "distances": distance_cases,
    "neighbours": neighbour_cases,
    "reductions": reduction_cases,
    "elementwise": elementwise_cases,
    "bandwidth": bandwidth_cases,
}


def write(path: Path, card: str, results: dict[str, list[Result]]) -> None:
    with path.open("w") as file, redirect_stdout(file):
        print(f"# {card}\n\ncalipers {calipers.__version__}, torch {torch.__version__}\n")
        for suite, rows in results.items():
            print(f"## {suite.capitalize()}\n")
            print_results(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results"))
    parser.add_argument("--seconds", type=float, default=0.1, help="time to spend on each case")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    options = parser.parse_args()

    card = torch.cuda.get_device_name()
    path = options.results / f"{re.sub('[^a-z0-9]+', '-', card.lower())}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, list[Result]] = {}
    for suite in options.suites:
        for case in SUITES[suite]():
            result = measure(case, options.seconds)
            print(*filter(None, cells_of(result).values()), sep=" | ", flush=True)
            results.setdefault(suite, []).append(result)
            write(path, card, results)  # A run that is cut short keeps what it has measured.
    failed = [row.name for rows in results.values() for row in rows if has_failed(row)]
    if failed:
        sys.exit(f"Wrong, or under their floor: {'; '.join(failed)}")


def has_failed(result: Result) -> bool:
    return bool(result.shortfalls) or not (result.ours.error or 0) <= WRONG


if __name__ == "__main__":
    main()
