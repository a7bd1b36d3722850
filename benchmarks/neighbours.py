"""The neighbour workloads, beside Faiss, scikit-learn and stock `cdist` + `topk`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

import calipers

from .distances import CHECKED_ROWS, Workload
from .harness import Case, Contender

# Faiss takes a matrix product from a size on. Both sides of that switch are tried.
FAISS_THRESHOLDS = {"Faiss": 0, "Faiss direct": 2**31 - 1}

# Each takes tensors (x, y, k, p) without batches, and gives indices.
Search = Callable[[Tensor, Tensor, int, float], Any]


def with_faiss(x: Tensor, y: Tensor, k: int, p: float) -> Any:
    import faiss

    metric = faiss.METRIC_L2 if p == 2 else faiss.METRIC_L1
    return faiss.knn(x.detach().numpy(), y.detach().numpy(), k, metric)[1]


def with_scikit_learn(x: Tensor, y: Tensor, k: int, p: float) -> Any:
    index = NearestNeighbors(n_neighbors=k, algorithm="brute", p=p).fit(y.detach().numpy())
    return index.kneighbors(x.detach().numpy())[1]


def with_torch(x: Tensor, y: Tensor, k: int, p: float) -> Tensor:
    distances: Tensor = torch.cdist(x.detach(), y.detach(), p)
    return distances.min(-1, True).indices if k == 1 else distances.topk(k, largest=False).indices


def batch_by_batch(search: Search, x: Tensor, y: Tensor, k: int, p: float) -> Tensor:
    if x.dim() == 2:
        return torch.as_tensor(search(x, y, k, p))
    return torch.as_tensor(np.stack([search(a, b, k, p) for a, b in zip(x, y, strict=True)]))


def peers(call: Callable[[Search], object], work: Workload) -> list[Contender]:
    """`call` does a case's work with the given batched search."""
    stock = Contender("PyTorch", partial(call, with_torch), calipers.disable)
    if work.device != "cpu":
        return [stock]
    import faiss

    thresholds = FAISS_THRESHOLDS if work.p == 2 else {"Faiss": 0}
    return [
        *(
            Contender(
                name,
                partial(call, partial(batch_by_batch, with_faiss)),
                partial(setattr, faiss.cvar, "distance_compute_blas_threshold", threshold),
                own_threads=True,
            )
            for name, threshold in thresholds.items()
        ),
        Contender(
            "scikit-learn",
            partial(call, partial(batch_by_batch, with_scikit_learn)),
            own_threads=True,
        ),
        stock,
    ]


@dataclass(frozen=True)
class Knn:
    title: str
    work: Workload
    k: int

    def case(self) -> Case:
        work = self.work
        x, y = work.points()
        exact = torch.cdist(
            x[..., :CHECKED_ROWS, :].double(), y.double(), work.p, "donot_use_mm_for_euclid_dist"
        )
        best = exact.topk(self.k, largest=False).values

        def error(indices: Any) -> float:
            """How much farther the neighbours found are than the true ones."""
            found = exact.gather(-1, indices[..., :CHECKED_ROWS, :]).sort().values
            return float(((found - best) / best.masked_fill(best == 0, 1)).max())

        ours = Contender("Calipers", lambda: calipers.knn(x, y, self.k, work.p).indices)
        rivals = peers(lambda search: search(x, y, self.k, work.p), work)
        return Case(f"{self.title}: {work.name}, k={self.k}", ours, rivals, 1.2, error)


def chamfer_case(work: Workload) -> Case:
    x, y = (points.requires_grad_() for points in work.points())

    def through(search: Search) -> object:
        """The fastest way with any search: find the indices, then differentiate those pairs."""
        nearest = (b.take_along_dim(search(a, b, 1, 2), -2) - a for a, b in ((x, y), (y, x)))
        loss = torch.stack([gaps.square().sum(-1).mean() for gaps in nearest]).sum()
        return torch.autograd.grad(loss, (x, y))

    ours = Contender("Calipers", lambda: torch.autograd.grad(calipers.chamfer(x, y), (x, y)))
    return Case(f"Chamfer: {work.name}", ours, peers(through, work), 1.2)


CHAMFER = Workload((8, 2000, 3), (8, 1000, 3), backward=True)
WORKLOADS = [
    Knn("Graph", Workload((8, 1024, 64), None), 20),
    Knn("k-means", Workload((100000, 32), (256, 32)), 1),
    Knn("Quantiser", Workload((4096, 256), (8192, 256)), 1),
    Knn("PatchCore", Workload((784, 1536), (10000, 1536)), 1),
    Knn("One query", Workload((1, 128), (500000, 128)), 10),
    Knn("Manhattan", Workload((1000, 64), (10000, 64), p=1), 10),
]


def cases() -> Iterator[Case]:
    yield chamfer_case(CHAMFER)
    yield from (workload.case() for workload in WORKLOADS)


def cloud_cases() -> Iterator[Case]:
    """Short rows, on both sides of the limit of the local search."""
    yield chamfer_case(Workload((4, 4096, 3), (4, 4096, 3), backward=True))
    yield Knn("Graph", Workload((20000, 3), None), 16).case()
    yield from (Knn("Nearest", Workload((20000, d), (4000, d)), 1).case() for d in (3, 6))
