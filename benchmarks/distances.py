"""The distance workloads: as unchanged torch code, and through NumPy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.spatial.distance
import torch
from sklearn.metrics import pairwise_distances
from torch import Tensor
from torch.nn.functional import normalize

import calipers

from . import clouds
from .harness import Case, Contender

Shape = tuple[int, ...]
CHECKED_ROWS = 16
CHECKED_TERMS = 10**7
LARGE_COLUMN_SCALE = 30
PRODUCT_FLOOR = 0.85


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
    large_columns: int = 0
    cloud: str = ""  # One of clouds.KINDS, in place of normal rows.
    apart: float = 0  # How far y is moved along each axis.
    layout: str = ""  # Or "column-major", or "sliced".
    metric: calipers.Metric = "minkowski"
    device: str = "cpu"

    @property
    def name(self) -> str:
        x, y = ("x".join(map(str, shape or ())) for shape in (self.x, self.y))
        parts = [f"pdist {x}" if self.condensed else f"{x} by {y or 'itself'}"]
        parts += [f"p={self.p:g}" if self.metric == "minkowski" else self.metric]
        parts += [str(self.dtype).removeprefix("torch.")] * (self.dtype != torch.float32)
        parts += [self.cloud] * bool(self.cloud) + ["far apart"] * bool(self.apart)
        parts += [f"{self.large_columns} large columns"] * bool(self.large_columns)
        parts += ["clustered"] * bool(self.clusters) + ["with backward"] * self.backward
        return ", ".join(parts + [self.layout] * bool(self.layout))

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """Batches, rows of x, rows of y, columns."""
        return math.prod(self.x[:-2]), self.x[-2], (self.y or self.x)[-2], self.x[-1]

    @property
    def pairs(self) -> float:
        """Those of a matrix, where a set against itself has each only once."""
        return math.prod(self.sizes[:3]) / (2 if self.y is None else 1)

    def points(self) -> tuple[Tensor, Tensor]:
        generator = torch.Generator().manual_seed(0)
        centres = torch.randn(self.clusters, self.x[-1], generator=generator)
        rng = np.random.default_rng(0)

        def draw(shape: Shape, offset: float = 0) -> Tensor:
            if self.cloud:
                rows = clouds.KINDS[self.cloud](rng, math.prod(shape[:-1]), shape[-1])
                points = torch.from_numpy(rows).reshape(shape)
            else:
                points = torch.randn(shape, generator=generator)
            if self.clusters:
                labels = torch.randint(self.clusters, shape[:-1], generator=generator)
                points = centres[labels] + 0.05 * points
            points[..., : self.large_columns] *= LARGE_COLUMN_SCALE
            points = points.add_(offset).to(self.device, self.dtype)
            if self.layout == "sliced":
                return points.repeat_interleave(2, -1)[..., ::2]
            return points.mT.contiguous().mT if self.layout else points

        x = draw(self.x)
        return x, x if self.y is None else draw(self.y, self.apart)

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
PENALTIES = [
    Workload((1024, 3), (1024, 3), floor=2),
    Workload((512, 64), (512, 64), floor=1),
    Workload((256, 512), (256, 512), floor=1),
    *(Workload((256, 64), (256, 64), p, floor=1) for p in (1.5, 3)),
]


def stock_distances(work: Workload, x: Tensor, y: Tensor) -> Callable[[], Tensor]:
    """As PyTorch's users write them."""
    if work.metric == "cosine":
        return lambda: 1 - normalize(x, dim=-1) @ normalize(y, dim=-1).mT
    if work.metric == "inner_product":
        return lambda: x @ y.mT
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


def with_limits(case: Case, work: Workload, x: Tensor, y: Tensor) -> Case:
    """Adds the least work of a CPU: to touch the memory and, for p = 2, a matrix product."""
    if work.device != "cpu":
        return case
    x, y = x.detach(), y.detach()
    (m, columns), n = x.shape[-2:], y.shape[-2]
    inputs = (x,) if work.y is None else (x, y)
    shape = (m * (m - 1) // 2,) if work.condensed else (*x.shape[:-1], n)

    def touch() -> object:
        gradients = [torch.ones_like(points) for points in inputs if work.backward]
        return [points.sum() for points in inputs], x.new_ones(shape), gradients

    case = replace(case, touch=touch)
    if work.p != 2 or work.backward or work.condensed or work.dtype.itemsize == 2:
        return case
    first, second = x.contiguous().numpy(), y.contiguous().numpy().swapaxes(-1, -2)
    # Only long rows hide the roots, and clusters need their pairs repaired.
    bound_by_product = columns >= 512 and min(m, n) >= 256 and not work.clusters
    product = Contender("a bare product", partial(np.matmul, first, second), own_threads=True)
    return replace(case, product=product, product_floor=PRODUCT_FLOOR if bound_by_product else None)


def torch_case(work: Workload) -> Case:
    x, y = work.points()
    error = work.error_of(x, y)
    timed = partial(with_backward, work, x, y)
    stock = timed(stock_distances(work, x, y))
    named = partial(calipers.pdist, x) if work.condensed else partial(calipers.cdist, x, y)
    rerouted = work.metric == "minkowski"
    ours = stock if rerouted else timed(partial(named, work.p, metric=work.metric))
    peers = []
    # Stock takes 16 bits only on its matrix-product route; its users convert to float32.
    by_product = work.p == 2 and not work.condensed and max(x.shape[-2], y.shape[-2]) > 25
    if work.dtype.itemsize > 2 or by_product:
        peers.append(Contender("PyTorch", stock, calipers.disable))
    if work.dtype.itemsize == 2:
        widened = timed(lambda: stock_distances(work, x.float(), y.float())().to(x.dtype))
        peers.append(Contender("PyTorch f32", widened, calipers.disable))
    enable = partial(calipers.enable, devices="cuda") if work.device == "cuda" else calipers.enable
    case = Case(work.name, Contender("Calipers", ours, enable), peers, work.floor, error)
    return with_limits(case, work, x, y)


def penalty_case(work: Workload) -> Case:
    """Differentiates the squared norm of a gradient, as unchanged torch code."""
    x, y = (points.requires_grad_() for points in work.points())
    weights = torch.randn(len(x), len(y), dtype=work.dtype)

    def penalise() -> object:
        (slope,) = torch.autograd.grad(torch.cdist(x, y, work.p), x, weights, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), (x, y))

    stock = Contender("PyTorch", penalise, calipers.disable)
    return Case(work.name, Contender("Calipers", penalise, calipers.enable), [stock], work.floor)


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
    case = Case(name, Contender("Calipers", ours), peers, 1, work.error_of(*tensors))
    return with_limits(case, replace(work, backward=False), *tensors)


def torch_cases() -> Iterator[Case]:
    return map(torch_case, WORKLOADS)


def penalty_cases() -> Iterator[Case]:
    return map(penalty_case, PENALTIES)


def numpy_cases() -> Iterator[Case]:
    plain = (w for w in WORKLOADS if len(w.x) == 2 and w.dtype == torch.float32 and not w.clusters)
    return map(numpy_case, plain)
