"""Data that could defeat a search's bounds. The only peer is Calipers itself, on clean data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

import calipers

from .distances import Workload
from .harness import Case, Contender

# No such data may cost over twice the time of clean data.
FLOOR = 0.5

# Makes awkward queries and points of the same shapes as the given normal ones.
Spoiler = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def _both(spoil: Callable[[Tensor], Tensor]) -> Spoiler:
    return lambda x, y: (spoil(x), spoil(y))


def _queries_of(value: float) -> Spoiler:
    return lambda x, y: (torch.full_like(x, value), y)


def _one_hot(rows: Tensor) -> Tensor:
    return (rows == rows.amax(-1, True)).to(rows.dtype)


def _duplicates(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Each point occurs 100 times, and the queries are among them."""
    distinct = y[: len(y) // 100]
    return distinct[torch.arange(len(x)) % len(distinct)], distinct[
        torch.arange(len(y)) % len(distinct)
    ]


def _fifth_nan(rows: Tensor) -> Tensor:
    return rows.index_fill(0, torch.arange(0, len(rows), 5), math.nan)


SPOILERS: dict[str, Spoiler] = {
    "NaN queries": _queries_of(math.nan),
    "Infinite queries": _queries_of(math.inf),
    "Zero queries": _queries_of(0),
    "20% NaN rows": lambda x, y: (x, _fifth_nan(y)),
    "Lattice": _both(lambda rows: (2 * rows).round()),
    "Binary": _both(lambda rows: (rows > 0).to(rows.dtype)),
    "One-hot": _both(_one_hot),
    "Quantised to 8 bits": _both(lambda rows: (32 * rows).round().clamp(-128, 127) / 32),
    "Duplicates": _duplicates,
}


@dataclass(frozen=True)
class SlowData:
    work: Workload
    k: int = 10

    def cases(self) -> Iterator[Case]:
        work = self.work
        search = partial(calipers.knn, k=self.k, p=work.p, metric=work.metric)
        clean = work.points()
        peer = Contender("Calipers on clean data", partial(search, *clean))
        for title, spoil in SPOILERS.items():
            ours = Contender("Calipers", partial(search, *spoil(*clean)))
            yield Case(f"{title}: {work.name}, k={self.k}", ours, [peer], FLOOR)


WORKLOADS = [
    SlowData(Workload((5000, 3), (50000, 3))),
    SlowData(Workload((1000, 16), (20000, 16))),
    SlowData(Workload((200, 256), (10000, 256))),
    SlowData(Workload((200, 256), (10000, 256), metric="cosine")),
    SlowData(Workload((200, 256), (10000, 256), metric="inner_product")),
]


def cases() -> Iterator[Case]:
    for slow in WORKLOADS:
        yield from slow.cases()
