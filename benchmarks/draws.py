"""Random cases of every operator, for the sweep. Sizes keep the fastest peer under a second."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from . import clouds, distances, elementwise
from .distances import Workload
from .farthest import Farthest
from .harness import Case, Contender
from .indexes import Served
from .interfaces import FROM_C, LOGSUMEXP, NUMPY, TORCH, Interface
from .neighbours import Knn, chamfer_case
from .radius import Radius
from .reductions import Sum

MOST_ELEMENTS = 3e7
MOST_STORED_PAIRS = 3e7
# A tree meets few of a cloud's pairs, but those of the peers meet all pairs of equal points.
MOST_CLOUD_PAIRS = 3e9
MOST_PAIRS_AT_THE_ORIGIN = 2e8
MOST_CLOUD_POINTS = 3e5
MOST_TERMS = {2: 3e9, 1: 5e8, math.inf: 5e8}
MOST_OTHER_TERMS = 3e7
LAYOUTS = ["", "", "", "", "column-major", "sliced"]


@dataclass(frozen=True)
class Draw:
    through: Interface
    build: Callable[[], Case]
    matrix: Workload | None = None  # Set where the hardware's limit is known.


def _size(rng: random.Random, most: float, least: float = 1) -> int:
    """Every order of magnitude is as likely."""
    return round(least * math.pow(most / least, rng.random()))


def _shapes(
    rng: random.Random,
    most_pairs: float,
    most_terms: float,
    *,
    columns: tuple[int, int] = (1, 4096),
    rows: tuple[float, float] = (1, 1e5),
    square: bool = False,
    most_batches: int = 0,
) -> tuple[distances.Shape, distances.Shape]:
    while True:
        batch = (_size(rng, most_batches),) if most_batches else ()
        m, d = _size(rng, *rows[::-1]), _size(rng, *columns[::-1])
        n, count = m if square else _size(rng, *rows[::-1]), math.prod(batch)
        pairs = count * m * n
        if pairs <= most_pairs and pairs * d <= most_terms and count * (m + n) * d <= MOST_ELEMENTS:
            return (*batch, m, d), (*batch, n, d)


def _interface(rng: random.Random) -> Interface:
    interfaces: list[Interface] = [TORCH, TORCH, NUMPY, FROM_C]
    return rng.choice(interfaces)


def _wide_dtype(rng: random.Random) -> torch.dtype:
    return rng.choices([torch.float32, torch.float64], [3, 1])[0]


def _matrix_floor(work: Workload) -> float:
    columns = work.x[-1]
    if work.pairs * columns < 1e5 or work.metric == "cosine":
        return 1
    if work.condensed:
        return 3
    if columns <= 4:
        return 2
    if work.p != 2:
        return 5 if work.p in (1, math.inf) else 8
    if work.clusters:
        return 0.7
    if work.backward:
        return 2
    return 1.7 if work.y is None else 1.5 if columns <= 32 else 1


def _matrix_case(work: Workload, through: Interface) -> Case:
    if through is NUMPY:
        return distances.numpy_case(work)
    case = distances.torch_case(replace(work, floor=_matrix_floor(work)))
    if through is TORCH:
        return case
    call = FROM_C.cdist(work, *work.points())
    return replace(case, ours=Contender("Calipers", call, own_threads=True))


def matrix(rng: random.Random) -> Draw:
    kind = rng.choices(["cdist", "self", "pdist"], [5, 1, 1])[0]
    through = rng.choice([TORCH, NUMPY]) if kind == "pdist" else _interface(rng)
    p = rng.choice([2, 2, 2, 2, 1, 1, math.inf, 0.5, 1.7, 3])
    narrow = through is not NUMPY and rng.random() < 0.2
    metrics: list[Any] = ["minkowski"] * 4 + ["sqeuclidean", "cosine"]
    batched = kind != "pdist" and through is not NUMPY and rng.random() < 0.25
    x, y = _shapes(
        rng,
        MOST_STORED_PAIRS,
        MOST_TERMS.get(p, MOST_OTHER_TERMS),
        rows=(1 + (kind == "pdist"), 1e5),
        square=kind != "cdist",
        most_batches=10000 * batched,
    )
    work = Workload(
        x,
        y if kind == "cdist" else None,
        p,
        backward=through is not NUMPY and rng.random() < 0.4,
        condensed=kind == "pdist",
        dtype=rng.choice([torch.bfloat16, torch.float16]) if narrow else _wide_dtype(rng),
        clusters=rng.choice([0, 0, 0, 0, 10]),
        layout=rng.choice(LAYOUTS),
        metric=rng.choice(metrics) if p == 2 and kind != "pdist" else "minkowski",
    )
    return Draw(through, partial(_matrix_case, work, through), work)


def _cloud(rng: random.Random, square: bool, least_rows: int, takes_nan: bool = False) -> Workload:
    rows = least_rows, MOST_CLOUD_POINTS
    kind = rng.choice([kind for kind in clouds.KINDS if takes_nan or "NaN" not in kind])
    pairs = MOST_PAIRS_AT_THE_ORIGIN if "origin" in kind else MOST_CLOUD_PAIRS
    x, y = _shapes(rng, pairs, math.inf, columns=(2, 8), rows=rows, square=square)
    return Workload(x, None if square else y, cloud=kind, dtype=_wide_dtype(rng))


def _searched(rng: random.Random, takes_nan: bool = False, kept: bool = False) -> Workload:
    """A cloud, or else rows that are long enough for a scan."""
    square = rng.random() < 0.2
    if rng.random() < 0.4:
        return _cloud(rng, square, 100, takes_nan)
    p = rng.choice([1, 2, 2, 2])
    metrics: list[Any] = ["minkowski"] * 3 + ["cosine", "inner_product"]
    x, y = _shapes(rng, 3e8, MOST_TERMS[p], columns=(5, 2048), square=square)
    metric: Any = rng.choice(metrics) if p == 2 else "minkowski"
    return Workload(
        x,
        None if square else y,
        p,
        # Only Faiss has an index of long rows or ranges of inner products, and only in float32.
        dtype=torch.float32 if kept or metric == "inner_product" else _wide_dtype(rng),
        clusters=rng.choice([0, 0, 0, 100]),
        large_columns=rng.choice([0, 0, 0, 0, 2]),
        layout=rng.choice(LAYOUTS),
        metric=metric,
    )


def _neighbours_among(rng: random.Random, work: Workload) -> int:
    return min(rng.choice([1, _size(rng, 100), _size(rng, 100)]), math.ceil(work.sizes[2] / 2))


def knn(rng: random.Random) -> Draw:
    work, through = _searched(rng, takes_nan=True), _interface(rng)
    return Draw(through, partial(Knn("knn", work, _neighbours_among(rng, work)).case, through))


def chamfer(rng: random.Random) -> Draw:
    through = _interface(rng)
    work = replace(_cloud(rng, False, 100), backward=through is TORCH and rng.random() < 0.5)
    return Draw(through, partial(chamfer_case, work, through))


def index(rng: random.Random) -> Draw:
    work, through = replace(_searched(rng, kept=True), layout=""), _interface(rng)
    m, n, d = rng.choice([1, _size(rng, work.x[0])]), max(work.sizes[2], 1000), work.x[-1]
    served = Served(replace(work, x=(m, d), y=(n, d)), _neighbours_among(rng, work), [])
    return Draw(through, lambda: next(served.cases(through)))


def radius(rng: random.Random) -> Draw:
    work, through = _searched(rng), _interface(rng)
    # Equal points would put a fifth of all pairs within any radius.
    while work.sizes[2] < 100 or work.cloud == "20% at the origin":
        work = _searched(rng)
    each = min(_size(rng, 300), work.sizes[2] // 4, 1 + int(1e7) // work.x[0])
    return Draw(through, partial(Radius(work, each).case, through))


def farthest(rng: random.Random) -> Draw:
    work, through = _cloud(rng, True, 500), _interface(rng)
    picks = _size(rng, min(work.x[0] / 2, 5000), 16)
    return Draw(through, partial(Farthest(work, picks).case, through))


def reduction(rng: random.Random) -> Draw:
    kind = rng.choice([LOGSUMEXP, LOGSUMEXP, "gaussian", "gaussian", "laplace"])
    through, square = _interface(rng), rng.random() < 0.2
    x, y = _shapes(rng, 5e7, 2e9, columns=(1, 256), rows=(30, 1e5), square=square)
    # The peer in blocks has no gradient of the Laplace kernel.
    backward = through is TORCH and kind != "laplace" and rng.random() < 0.6
    work = Workload(x, None if square else y, backward=backward, dtype=_wide_dtype(rng))
    width = 1 if kind == LOGSUMEXP else rng.choice([1, _size(rng, 32)])
    scale = 3 / x[-1] if kind == LOGSUMEXP else math.sqrt(x[-1])

    def build() -> Case:
        # KeOps would compile for each new shape, and is the slowest peer in the fixed cases.
        case = Sum(kind, work, scale, width).case(through)
        return replace(case, peers=[peer for peer in case.peers if peer.name != "KeOps"])

    return Draw(through, build)


def second_derivative(rng: random.Random) -> Draw:
    p = rng.choice([2, 2, 2, 1.5, 3])
    x, y = _shapes(rng, 3e6, 3e8 if p == 2 else 3e6, columns=(1, 1024), rows=(30, 1e4))
    work = Workload(x, y, p, floor=2 if x[-1] <= 4 else 1, dtype=_wide_dtype(rng))
    return Draw(TORCH, partial(distances.penalty_case, work))


def _division_case(shape: tuple[int, int], dtype: str, mode: str | None, via: Interface) -> Case:
    a, b = (elementwise.values(shape, getattr(torch, dtype)) for _ in range(2))
    name = f"{dtype} {'//' if mode else '/'} {dtype}, {shape[0]}x{shape[1]}"
    peer = Contender("NumPy", partial(np.floor_divide if mode else np.divide, a.numpy(), b.numpy()))
    return Case(name, Contender("Calipers", via.divide(a, b, mode)), [peer], 1)


def elementwise_operator(rng: random.Random) -> Draw:
    through, shape = _interface(rng), (_size(rng, 512), _size(rng, 512))
    if through is not TORCH:
        dtype = rng.choice(["float32", "float64", "int32", "int64"])
        mode = "floor" if "int" in dtype else rng.choice([None, "floor"])
        return Draw(through, partial(_division_case, shape, dtype, mode, through))
    name = rng.choice(list(elementwise.WORKLOADS))
    layout = rng.choice(["contiguous"] * 5 + list(elementwise.LAYOUTS))
    return Draw(through, partial(elementwise.torch_case, name, shape, layout))


# Each has its share of the cases.
OPERATORS: dict[str, tuple[Callable[[random.Random], Draw], int]] = {
    "matrix": (matrix, 6),
    "knn": (knn, 4),
    "chamfer": (chamfer, 1),
    "index": (index, 2),
    "radius": (radius, 2),
    "farthest": (farthest, 1),
    "reduction": (reduction, 2),
    "second-derivative": (second_derivative, 1),
    "elementwise": (elementwise_operator, 2),
}
