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
from .tables import format_seconds

# Each takes x and y, and gives a call that returns all the tensors that it made for its caller.
Job = Callable[[Tensor, Tensor], Callable[[], Sequence[Tensor | None]]]


def backward(x: Tensor, y: Tensor) -> Callable[[], Sequence[Tensor]]:
    dist = calipers.cdist(x, y)
    return lambda: calipers.cdist_backward(dist, x, y, 2, dist)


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
    print("| Call | m, n, d | As given | 10 m | 10 n | 10 d |", "|---" * 6 + "|", sep="\n")
    for name, job, (m, n, d) in JOBS:
        job(torch.randn(500, d), torch.randn(500, d))()  # Loads the code, and starts the threads.
        cells = []
        for rows, others, columns in ((m, n, d), (10 * m, n, d), (m, 10 * n, d), (m, n, 10 * d)):
            call = job(torch.randn(rows, columns), torch.randn(others, columns))
            times, extras = zip(*(measure(call) for _ in range(3)), strict=True)
            cells.append(f"{format_seconds(min(times))}, {max(*extras, 0) / 1e6:.1f} MB")
        print(f"| {name} | {m}, {n}, {d} | {' | '.join(cells)} |", flush=True)


def print_clouds(sizes: Sequence[int] = (200000, 2000000, 5000000)) -> None:
    """A graph of 8 neighbours, with its time over what growth as n log n would give."""
    print(f"| Cloud | {' | '.join(map(str, sizes))} |", "|---" * (len(sizes) + 1) + "|", sep="\n")
    for kind in clouds.KINDS:
        cells, unit = [], None
        for n in sizes:
            x, _ = Workload((n, 3), None, cloud=kind).points()
            graph = partial(calipers.knn, x, None, 8)
            # The first size is the yardstick, and its first call may load code and start threads.
            seconds = min(measure(graph)[0] for _ in range(1 if unit else 5))
            unit = unit or seconds / (n * math.log(n))
            cells.append(f"{format_seconds(seconds)}, {seconds / (unit * n * math.log(n)):.2f}x")
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    tables: dict[str, Callable[[], None]] = {"shapes": print_shapes, "clouds": print_clouds}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("table", nargs="?", choices=tables, help="default: both")
    chosen = parser.parse_args().table
    for name in [chosen] if chosen else tables:
        tables[name]()
        print()


if __name__ == "__main__":
    main()
