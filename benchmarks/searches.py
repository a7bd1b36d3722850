"""Makes a contender of any library's neighbour search."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import calipers

from .distances import Workload, stock_distances
from .harness import Contender

# Stock PyTorch takes its queries in blocks where the whole matrix would be larger.
MOST_STORED_PAIRS = 2**27

# Takes queries, as a tensor or an array, and gives the indices of their neighbours.
Query = Callable[[Any], Any]
# Takes x and y, and gives the indices (..., m, k) of the neighbours in y.
Find = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Search:
    name: str
    build: Callable[[Any, int], Query]  # Takes the points and k.
    prepare: Callable[[], object] = calipers.disable
    takes_batches: bool = False
    takes_arrays: bool = True

    def find(self, k: int, x: Tensor, y: Tensor) -> Tensor:
        x, y = x.detach(), y.detach()
        if x.dim() > 2 and not self.takes_batches:
            return torch.stack([self.find(k, *pair) for pair in zip(x, y, strict=True)])
        return torch.as_tensor(self.build(y, k)(x)).long().reshape(*x.shape[:-1], k)

    def bind(self, k: int, x: Tensor, y: Tensor) -> Callable[[], object]:
        """As `find`, but a library's users hold arrays, so converting to those is not timed."""
        if x.dim() > 2 or not self.takes_arrays:
            return partial(self.find, k, x, y)
        queries, points = x.numpy(), y.numpy()
        return lambda: self.build(points, k)(queries)

    def project(self, k: int, x: Tensor, y: Tensor, patience: float) -> float:
        """The time of `find`, from ever more queries until they take `patience` seconds."""
        x, y = x.detach(), y.detach()
        if x.dim() > 2 and not self.takes_batches:
            return len(x) * self.project(k, x[0], y[0], patience)
        start = time.perf_counter()
        query = self.build(y, k)
        build_seconds = time.perf_counter() - start
        total = x.shape[-2]
        last_rows, last_seconds = 0, 0.0
        while True:
            rows = min(total, max(8, 4 * last_rows))
            start = time.perf_counter()
            query(x[..., :rows, :])
            seconds = time.perf_counter() - start
            if rows == total or (last_rows and seconds > patience):
                # The difference of two calls leaves out what a call costs whatever its size.
                row_seconds = max(seconds - last_seconds, 0) / (rows - last_rows)
                return build_seconds + seconds + row_seconds * (total - rows)
            last_rows, last_seconds = rows, seconds


def _among_numbers(search: Search) -> Search:
    """Trees refuse NaN or mislead with it, so their users leave such rows out first."""

    def rows_without_nan(points: Tensor) -> Tensor:
        return points.sum(-1).isnan().logical_not().nonzero()[:, 0]

    def build(y: Tensor, k: int) -> Query:
        kept = rows_without_nan(y)
        inner = search.build(y[kept], k)

        def query(x: Tensor) -> Tensor:
            asked, indices = rows_without_nan(x), kept.new_full((len(x), k), -1)
            indices[asked] = kept[torch.as_tensor(inner(x[asked])).long().reshape(-1, k)]
            return indices

        return query

    return replace(search, build=build, takes_arrays=False)


def _with_torch(work: Workload, y: Tensor, k: int) -> Query:
    largest = work.metric == "inner_product"

    def block(x: Tensor) -> Tensor:
        scores = stock_distances(work, x, y)()
        if k == 1:
            return (scores.max if largest else scores.min)(-1, True).indices
        return scores.topk(k, largest=largest).indices

    rows = max(1, MOST_STORED_PAIRS // math.prod(y.shape[:-1]))
    return lambda x: torch.cat([block(part) for part in x.split(rows, -2)], -2)


def peers(
    work: Workload,
    k: int,
    job: Callable[[Search], Callable[[], object]],
    pairs: Sequence[tuple[Tensor, Tensor]],
) -> list[Contender]:
    """`job` gives the call that does a case's work with a search, on each of `pairs`."""
    stock = Search("PyTorch", partial(_with_torch, work), takes_batches=True, takes_arrays=False)
    if work.device != "cpu":
        return [Contender(stock.name, job(stock), stock.prepare)]
    from . import search_libraries  # A machine that only times its GPU need not have them.

    def contender(search: Search) -> Contender:
        def rehearse(patience: float) -> float:
            return sum(search.project(k, x, y, patience) for x, y in pairs)

        return Contender(
            search.name, job(search), search.prepare, own_threads=True, rehearse=rehearse
        )

    searches = [*search_libraries.suited_to(work), stock]
    if any(points.isnan().any() for pair in pairs for points in pair):
        searches = list(map(_among_numbers, searches))
    return list(map(contender, searches))


def knn_peers(work: Workload, k: int, x: Tensor, y: Tensor) -> list[Contender]:
    return peers(work, k, lambda search: search.bind(k, x, y), [(x, y)])
