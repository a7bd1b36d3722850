"""The distance workloads: as unchanged torch code, and through NumPy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.spatial.distance
import torch
from sklearn.metrics import pairwise_distances
from torch import Tensor
from torch.nn.functional import normalize

import calipers

from .harness import Case, Contender

Shape = tuple[int, ...]
CHECKED_ROWS = 16
CHECKED_TERMS = 10**7


@dataclass(frozen=True)
class Workload:
    x: Shape
    y: Shape | None  # None is x against itself.
    p: float = 2
    floor: float | None = None
    backward: bool = False
    condensed: bool = False
    dtype: torch.dtype = torch.float32
    clusters: int = 0
    layout: str = ""  # Or "column-major", or "sliced".
    metric: str = "minkowski"
    device: str = "cpu"

    @property
    def name(self) -> str:
        x, y = ("x".join(map(str, shape or ())) for shape in (self.x, self.y))
        parts = [f"pdist {x}" if self.condensed else f"{x} by {y or 'itself'}"]
        parts += [f"p={self.p:g}" if self.metric == "minkowski" else self.metric]
        parts += [str(self.dtype).removeprefix("torch.")] * (self.dtype != torch.float32)
        parts += ["clustered"] * bool(self.clusters) + ["with backward"] * self.backward
        return ", ".join(parts + [self.layout] * bool(self.layout))

    def points(self) -> tuple[Tensor, Tensor]:
        generator = torch.Generator().manual_seed(0)
        centres = torch.randn(self.clusters, self.x[-1], generator=generator)

        def draw(shape: Shape) -> Tensor:
            points = torch.randn(shape, generator=generator)
            if self.clusters:
                labels = torch.randint(self.clusters, shape[:-1], generator=generator)
                points = centres[labels] + 0.05 * points
            points = points.to(self.device, self.dtype)
            if self.layout == "sliced":
                return points.repeat_interleave(2, -1)[..., ::2]
            return points.mT.contiguous().mT if self.layout else points

        x = draw(self.x)
        return x, x if self.y is None else draw(self.y)

    def error_of(self, x: Tensor, y: Tensor) -> Callable[[object], float]:
        """The largest error of some rows against float64: relative, or absolute at distance 0."""
        rows = 1 if self.condensed else min(CHECKED_ROWS, 1 + CHECKED_TERMS // y.numel())
        first, second = x[..., :rows, :].double(), y.double()
        if self.metric == "cosine":
            first, second = normalize(first, dim=-1), normalize(second, dim=-1)
        differences = first.unsqueeze(-2) - second.unsqueeze(-3)
        exact = torch.linalg.vector_norm(differences, self.p, dim=-1)
        if self.metric != "minkowski":
            exact = exact.square() / (2 if self.metric == "cosine" else 1)
        exact = exact[0, 1:] if self.condensed else exact

        def error(output: object) -> float:
            got = torch.as_tensor(output).detach()
            got = got[: len(exact)] if self.condensed else got[..., :rows, :]
            return float(((got - exact).abs() / exact.masked_fill(exact == 0, 1)).max())

        return error


WORKLOADS = [
    *(Workload((4, 1), (30, 1), p, floor=1) for p in (1, 2)),
    Workload((2400, 4), (176, 4), 1, floor=2),
    Workload((8, 300, 4), (8, 22, 4), 1, floor=2),
    Workload((2, 2000, 3), None, floor=2),
    *(Workload((512, 256), (4000, 256), p, floor=5, backward=True) for p in (1, math.inf)),
    *(Workload((1024, 128), (1024, 128), p, floor=5) for p in (1, math.inf)),
    *(Workload((512, 64), (512, 64), p, floor=8, backward=True) for p in (0.5, 1.5, 1.7, 2.5, 3)),
    Workload((2048, 16), (2048, 16), floor=1.5),
    Workload((1024, 128), (1024, 128), floor=1),
    Workload((784, 1536), (4000, 1536), floor=1),
    Workload((1024, 128), (1024, 128), floor=0.7, clusters=10),
    Workload((784, 1536), (4000, 1536), floor=0.7, clusters=10),
    Workload((2048, 128), None, floor=1.7),
    Workload((256, 128), None, floor=2, backward=True),
    Workload((256, 128), None, floor=2, backward=True, dtype=torch.bfloat16),
    Workload((4, 3000, 10), (4, 500, 10), floor=2, backward=True, dtype=torch.float64),
    Workload((768, 128), None, floor=3, backward=True, condensed=True),
    Workload((4096, 3), None, floor=3, condensed=True),
]


def stock_distances(work: Workload, x: Tensor, y: Tensor) -> Callable[[], Tensor]:
    """As PyTorch's users write them."""
    if work.metric == "cosine":
        return lambda: 1 - normalize(x, dim=-1) @ normalize(y, dim=-1).mT
    if work.metric == "sqeuclidean":
        return lambda: torch.cdist(x, y).square()
    return partial(torch.pdist, x, work.p) if work.condensed else partial(torch.cdist, x, y, work.p)


def with_backward(
    work: Workload, x: Tensor, y: Tensor, forward: Callable[[], Tensor]
) -> Callable[[], Tensor]:
    if not work.backward:
        return forward
    grad = torch.randn_like(calipers.pdist(x) if work.condensed else calipers.cdist(x, y))
    leaves = [points.requires_grad_() for points in ((x,) if y is x else (x, y))]

    def both_passes() -> Tensor:
        distances = forward()
        torch.autograd.grad(distances, leaves, grad)
        return distances

    return both_passes


def torch_case(work: Workload) -> Case:
    x, y = work.points()
    error = work.error_of(x, y)
    timed = partial(with_backward, work, x, y)
    stock = timed(stock_distances(work, x, y))
    named = partial(calipers.pdist, x) if work.condensed else partial(calipers.cdist, x, y)
    rerouted = work.metric == "minkowski" and work.device == "cpu"
    ours = stock if rerouted else timed(partial(named, work.p, metric=work.metric))
    peers = []
    # Stock takes 16 bits only on its matrix-product route; its users convert to float32.
    by_product = work.p == 2 and not work.condensed and max(x.shape[-2], y.shape[-2]) > 25
    if work.dtype.itemsize > 2 or by_product:
        peers.append(Contender("PyTorch", stock, calipers.disable))
    if work.dtype.itemsize == 2:
        widened = timed(lambda: stock_distances(work, x.float(), y.float())().to(x.dtype))
        peers.append(Contender("PyTorch f32", widened, calipers.disable))
    return Case(work.name, Contender("Calipers", ours, calipers.enable), peers, work.floor, error)


def numpy_case(work: Workload) -> Case:
    tensors = work.points()
    x = tensors[0].numpy()
    y = x if work.y is None else tensors[1].numpy()
    named = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}.get(work.p)
    named = named if work.metric == "minkowski" else work.metric
    options: dict[str, Any] = {"metric": named} if named else {"metric": "minkowski", "p": work.p}
    # SciPy computes in float64 only, so it gets its input converted for free.
    wide = x.astype(np.float64), y.astype(np.float64)
    if work.condensed:
        ours = partial(calipers.pdist, x, work.p, metric=work.metric)
        peers = [Contender("SciPy", partial(scipy.spatial.distance.pdist, wide[0], **options))]
    else:
        ours = partial(calipers.cdist, x, y, work.p, metric=work.metric)
        peers = [Contender("SciPy", partial(scipy.spatial.distance.cdist, *wide, **options))]
        if named:
            call = partial(pairwise_distances, x, y, **options)
            peers.append(Contender("scikit-learn", call, own_threads=True))
    name = work.name.removesuffix(", with backward")
    return Case(name, Contender("Calipers", ours), peers, error=work.error_of(*tensors))


def torch_cases() -> Iterator[Case]:
    return map(torch_case, WORKLOADS)


def numpy_cases() -> Iterator[Case]:
    plain = (w for w in WORKLOADS if len(w.x) == 2 and w.dtype == torch.float32 and not w.clusters)
    return map(numpy_case, plain)
