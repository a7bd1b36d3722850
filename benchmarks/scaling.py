"""Time and extra memory at the usual sizes, and with ten times the rows or columns.

python -m benchmarks.scaling
"""

import ctypes
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

import calipers

from .tables import format_seconds

# Each takes x and y, and gives a call that returns all the tensors that it made for its caller.
Job = Callable[[Tensor, Tensor], Callable[[], Sequence[Tensor]]]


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


def measure(call: Callable[[], Sequence[Tensor]]) -> tuple[float, int]:
    """Seconds, and the growth of the peak resident memory less the results."""
    ctypes.CDLL(None).malloc_trim(0)  # Or freed memory would be used again unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_bytes("VmRSS")
    start = time.perf_counter()
    results = call()
    seconds = time.perf_counter() - start
    return seconds, resident_bytes("VmHWM") - before - sum(result.nbytes for result in results)


def main() -> None:
    print("| Call | m, n, d | As given | 10 m | 10 n | 10 d |", "|---" * 6 + "|", sep="\n")
    for name, job, (m, n, d) in JOBS:
        job(torch.randn(500, d), torch.randn(500, d))()  # Loads the code, and starts the threads.
        cells = []
        for rows, others, columns in ((m, n, d), (10 * m, n, d), (m, 10 * n, d), (m, n, 10 * d)):
            call = job(torch.randn(rows, columns), torch.randn(others, columns))
            times, extras = zip(*(measure(call) for _ in range(3)), strict=True)
            cells.append(f"{format_seconds(min(times))}, {max(*extras, 0) / 1e6:.1f} MB")
        print(f"| {name} | {m}, {n}, {d} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
