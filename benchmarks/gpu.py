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
from .tables import WRONG, cells_of, print_results

DEVICE = "cuda"
ELEMENTS = (8192, 8192)  # Far more than the L2 cache holds.

# These fill an H100. Backward is smaller, as stock's needs an n x m x d buffer.
LARGE = [
    *(Workload((8192, 256), (8192, 256), p, floor=10) for p in (1, math.inf)),
    *(Workload((2048, 256), (2048, 256), p, floor=10, backward=True) for p in (1, math.inf)),
    Workload((8192, 256), (8192, 256), floor=2),
]
NARROW = [Workload((16384, 3), (16384, 3)), Workload((16384, 4), (16384, 4), 1)]


def on_gpu(work: Workload) -> Workload:
    return replace(work, device=DEVICE)


def distance_cases() -> Iterator[Case]:
    usual = (replace(work, floor=1) for work in distances.WORKLOADS)
    return (distances.torch_case(on_gpu(work)) for work in usual)


def neighbour_cases() -> Iterator[Case]:
    yield neighbours.chamfer_case(on_gpu(neighbours.CHAMFER))
    for knn in neighbours.WORKLOADS:
        yield replace(replace(knn, work=on_gpu(knn.work)).case(), floor=3)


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


SUITES = {
    "targets": target_cases,
    "distances": distance_cases,
    "neighbours": neighbour_cases,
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
