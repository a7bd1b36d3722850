"""The neighbour workloads: long rows, and point clouds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from .distances import CHECKED_ROWS, Workload
from .harness import Case, Contender
from .interfaces import FROM_C, TORCH, Interface
from .searches import Find, knn_peers, peers

CLOUD_FLOOR = 1.5
FEW_QUERIES = 16


def exact_scores(work: Workload, x: Tensor, y: Tensor) -> Tensor:
    """In float64. The least are the best."""
    x, y = x.double(), y.double()
    if work.metric == "minkowski":
        exact: Tensor = torch.cdist(x, y, work.p, "donot_use_mm_for_euclid_dist")
        return exact
    if work.metric == "cosine":
        x, y = (torch.nn.functional.normalize(points, dim=-1) for points in (x, y))
        return 1 - x @ y.mT
    return -(x @ y.mT)


def neighbour_error(work: Workload, x: Tensor, y: Tensor, k: int) -> Callable[[Any], float]:
    """How much farther the neighbours found for the first rows of x are than the true ones."""

    @cache
    def exact() -> tuple[Tensor, Tensor]:
        scores = exact_scores(work, x[..., :CHECKED_ROWS, :], y)
        return scores, scores.topk(k, largest=False).values

    def error(found: Any) -> float:
        indices = torch.as_tensor(found).long()
        indices = indices.reshape(-1, k) if x.dim() == 2 else indices
        checked = indices[..., :CHECKED_ROWS, :].clamp_min(0)
        scores, best = (part[..., : checked.shape[-2], :] for part in exact())
        excess = (scores.gather(-1, checked).sort().values - best) / best.masked_fill(best == 0, 1)
        return float(excess.masked_fill(best.isnan(), 0).abs().max())

    return error


@dataclass(frozen=True)
class Knn:
    title: str
    work: Workload
    k: int

    @property
    def floor(self) -> float:
        queries, columns = self.work.x[-2:]
        if self.work.cloud or columns <= 4:
            return CLOUD_FLOOR
        # Faiss keeps the one nearest of short rows in registers, and few queries wait for memory.
        return 1.2 if (self.k == 1 and columns <= 8) or queries <= FEW_QUERIES else 2

    def case(self, through: Interface = TORCH) -> Case:
        work, k = self.work, self.k
        x, y = work.points()

        def touch() -> object:
            shape = (*x.shape[:-1], k)
            return x.sum(), y.sum(), x.new_ones(shape), x.new_ones(shape, dtype=torch.int64)

        name = f"{self.title}: {work.name}, k={k}"
        ours = Contender("Calipers", through.knn(work, x, y, k))
        error = neighbour_error(work, x, y, k)
        return Case(name, ours, knn_peers(work, k, x, y), self.floor, error, touch)


def chamfer_case(work: Workload, through: Interface = TORCH) -> Case:
    x, y = (points.requires_grad_(work.backward) for points in work.points())
    directions = [(x, y), (y, x)]

    def finish(loss: Any) -> Any:
        if not work.backward:
            return loss
        torch.autograd.grad(loss, (x, y))
        return loss.detach()

    def with_search(find: Find) -> Any:
        """The fastest way with any search: find the indices, then differentiate those pairs."""
        nearest = (b.take_along_dim(find(a, b), -2) - a for a, b in directions)
        return finish(torch.stack([gaps.square().sum(-1).mean() for gaps in nearest]).sum())

    @cache
    def exact() -> float:
        def mean_square(*clouds: Tensor) -> float:
            batches = (cloud.detach().cpu().reshape(-1, *cloud.shape[-2:]) for cloud in clouds)
            gaps = [cKDTree(b).query(a, workers=-1)[0] for a, b in zip(*batches, strict=True)]
            return float(np.square(gaps).mean())

        return mean_square(x, y) + mean_square(y, x)

    def error(loss: Any) -> float:
        return abs(float(loss) / exact() - 1)

    forward = through.chamfer(x, y)
    ours = Contender("Calipers", lambda: finish(forward()))
    rivals = peers(
        work, 1, lambda search: partial(with_search, partial(search.find, 1)), directions
    )
    return Case(f"Chamfer: {work.name}", ours, rivals, CLOUD_FLOOR, error)


CHAMFER = Workload((8, 2000, 3), (8, 1000, 3), backward=True)
WORKLOADS = [
    Knn("Graph", Workload((8, 1024, 64), None), 20),
    Knn("k-means", Workload((100000, 32), (256, 32)), 1),
    Knn("Quantiser", Workload((4096, 256), (8192, 256)), 1),
    Knn("PatchCore", Workload((784, 1536), (10000, 1536)), 1),
    Knn("One query", Workload((1, 128), (500000, 128)), 10),
    Knn("Features", Workload((5000, 12), (20000, 12)), 10),
    Knn("Features", Workload((5000, 50), (20000, 50), clusters=10), 15),
    Knn("Descriptors", Workload((1000, 128), (100000, 128)), 100),
    Knn("Manhattan", Workload((1000, 64), (10000, 64), p=1), 10),
    Knn("Embeddings", Workload((1000, 384), (20000, 384), clusters=100), 10),
    Knn("Embeddings", Workload((1000, 384), (20000, 384), large_columns=4), 10),
    Knn("Embeddings", Workload((1000, 384), (20000, 384), metric="cosine"), 10),
    Knn("Embeddings", Workload((1000, 384), (20000, 384), metric="inner_product"), 10),
]


def cloud(kind: str, queries: int, points: int | None, columns: int = 3, **rest: Any) -> Workload:
    y = None if points is None else (points, columns)
    return Workload((queries, columns), y, cloud=kind, **rest)


_graph, _nearest = partial(Knn, "Graph"), partial(Knn, "Nearest")
CLOUD_CHAMFERS = [
    Workload((4, 4096, 3), (4, 4096, 3), backward=True),
    cloud("surface", 50000, 50000, backward=True),
    cloud("scan", 50000, 50000),
    cloud("uniform", 10000, 10000, apart=10),
]
CLOUDS = [
    _graph(Workload((20000, 3), None), 16),
    *(_nearest(Workload((20000, d), (4000, d)), 1) for d in (3, 6)),
    *(_nearest(cloud(kind, 50000, 100000), 1) for kind in ("uniform", "surface", "scan")),
    _graph(cloud("scan", 50000, None), 16),
    *(_graph(cloud(kind, 50000, None), 8) for kind in ("plane with outliers", "lattice")),
    _graph(cloud("duplicates", 50000, None), 8),
    _graph(cloud("20% at the origin", 20000, None), 8),
    _graph(cloud("20% NaN", 20000, None), 8),
    _nearest(cloud("20% NaN", 50000, 100000), 1),
    _nearest(cloud("surface", 20000, 20000, apart=10), 1),
    *(_nearest(cloud("uniform", 20000, 50000, d), 8) for d in (2, 4, 5, 8)),
    _nearest(cloud("surface", 50000, 100000, dtype=torch.float64), 8),
    _nearest(cloud("surface", 100, 200000), 8),
    _nearest(cloud("surface", 500000, 10000), 1),
]
LARGE_CLOUDS = [
    _nearest(cloud("surface", 2000000, 200000), 1),
    _nearest(cloud("uniform", 1000000, 1000000), 1),
    _nearest(cloud("scan", 10000, 5000000), 1),
]


def cases() -> Iterator[Case]:
    yield chamfer_case(CHAMFER)
    yield from map(Knn.case, WORKLOADS)


def c_cases() -> Iterator[Case]:
    return (knn.case(FROM_C) for knn in WORKLOADS)


def cloud_cases() -> Iterator[Case]:
    yield from map(chamfer_case, CLOUD_CHAMFERS)
    yield from map(Knn.case, CLOUDS)


def large_cloud_cases() -> Iterator[Case]:
    return map(Knn.case, LARGE_CLOUDS)
