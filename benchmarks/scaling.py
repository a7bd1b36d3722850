"""How time and extra memory grow with the rows and columns, and how a cloud's search does.

python -m benchmarks.scaling [shapes | clouds]
"""

import argparse
import ctypes
import math
import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import calipers

from . import clouds
from .distances import Workload
from .tables import format_seconds, print_table

# Each takes x and y, and gives a call that returns all the tensors that it made for its caller.
Job = Callable[[Tensor, Tensor], Callable[[], Sequence[Tensor | None]]]


def backward(x: Tensor, y: Tensor) -> Callable[[], Sequence[Tensor]]:
    dist = calipers.cdist(x, y)
    return lambda: calipers.cdist_backward(dist, x, y, 2, dist)


def index_search(x: Tensor, y: Tensor) -> Callable[[], Sequence[Tensor]]:
    return partial(calipers.Index(y).knn, x, 8)


def radius(x: Tensor, y: Tensor) -> Callable[[], Sequence[Tensor]]:
    r = float(calipers.knn(x[:100], y, 8).distances[:, -1].quantile(0.25))
    return partial(calipers.radius, x, y, r)


def logsumexp_backward(x: Tensor, y: Tensor) -> Callable[[], Sequence[Tensor]]:
    leaves = x.requires_grad_(), y.requires_grad_()
    return lambda: torch.autograd.grad(calipers.logsumexp(x, y, scale=0.1).sum(), leaves)


def second_derivative(x: Tensor, y: Tensor) -> Callable[[], Sequence[Tensor]]:
    leaves = x.requires_grad_(), y.requires_grad_()
    (slope,) = torch.autograd.grad(calipers.cdist(x, y).sum(), x, create_graph=True)
    return partial(torch.autograd.grad, slope.square().sum(), leaves, retain_graph=True)


JOBS: list[tuple[str, Job, tuple[int, int, int]]] = [
    ("cdist", lambda x, y: lambda: [calipers.cdist(x, y)], (4000, 4000, 128)),
    ("cdist, p=1", lambda x, y: lambda: [calipers.cdist(x, y, 1)], (4000, 4000, 128)),
    ("cdist backward", backward, (6000, 6000, 64)),
    ("knn, k=8", lambda x, y: lambda: calipers.knn(x, y, 8), (40000, 100000, 16)),
    (
        "chamfer",
        lambda x, y: lambda: calipers.chamfer(x, y, point_reduction=None),
        (20000, 20000, 3),
    ),
    ("Index.knn, k=8", index_search, (1000, 50000, 64)),
    ("radius, about 8 each", radius, (5000, 50000, 16)),
    (
        "farthest_points, m of n",
        lambda x, y: lambda: [calipers.farthest_points(y, len(x))],
        (400, 100000, 3),
    ),
    (
        "kernel_matmul",
        lambda x, y: lambda: [calipers.kernel_matmul(x, y, y[:, 0], lengthscale=8)],
        (8000, 8000, 16),
    ),
    ("logsumexp, with backward", logsumexp_backward, (6000, 6000, 16)),
    ("cdist, second derivative", second_derivative, (2000, 2000, 16)),
]


def resident_bytes(field: str) -> int:
    found = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[0]) * 1024


def measure(call: Callable[[], Sequence[Tensor | None]]) -> tuple[float, int]:
    """Seconds, and the growth of the peak resident memory less the results."""
    ctypes.CDLL(None).malloc_trim(0)  # Or freed memory would be used again unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_bytes("VmRSS")
    start = time.perf_counter()
    results = call()
    seconds = time.perf_counter() - start
    kept = sum(result.nbytes for result in results if result is not None)
    return seconds, resident_bytes("VmHWM") - before - kept


def print_shapes() -> None:
    """At the usual sizes, and with ten times the rows or columns."""
    table = []
    for name, job, (m, n, d) in JOBS:
        job(torch.randn(500, d), torch.randn(500, d))()  # Loads the code, and starts the threads.
        cells = {"Call": name, "m, n, d": f"{m}, {n}, {d}"}
        grown = {"10 m": (10 * m, n, d), "10 n": (m, 10 * n, d), "10 d": (m, n, 10 * d)}
        for heading, (rows, others, columns) in ({"As given": (m, n, d)} | grown).items():
            call = job(torch.randn(rows, columns), torch.randn(others, columns))
            times, extras = zip(*(measure(call) for _ in range(3)), strict=True)
            cells[heading] = f"{format_seconds(min(times))}, {max(*extras, 0) / 1e6:.1f} MB"
        table.append(cells)
    print_table(table)


def print_clouds(sizes: Sequence[int] = (200000, 2000000, 5000000)) -> None:
    """A graph of 8 neighbours, with its time over what growth as n log n would give."""
    table = []
    for kind in clouds.KINDS:
        cells, unit = {"Cloud": kind}, None
        for n in sizes:
            x, _ = Workload((n, 3), None, cloud=kind).points()
            graph = partial(calipers.knn, x, None, 8)
            # The first size is the yardstick, and its first call may load code and start threads.
            seconds = min(measure(graph)[0] for _ in range(1 if unit else 5))
            unit = unit or seconds / (n * math.log(n))
            growth = seconds / (unit * n * math.log(n))
            cells[str(n)] = f"{format_seconds(seconds)}, {growth:.2f}x"
        table.append(cells)
    print_table(table)


def main() -> None:
    tables: dict[str, Callable[[], None]] = {"shapes": print_shapes, "clouds": print_clouds}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("table", nargs="?", choices=tables, help="default: both")
    chosen = parser.parse_args().table
    for name in [chosen] if chosen else tables:
        tables[name]()


if __name__ == "__main__":
    main()
