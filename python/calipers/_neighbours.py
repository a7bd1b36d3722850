"""Nearest neighbours and the Chamfer distance, without a distance matrix."""

import sys
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _native, _tensors
from ._arrays import are_tensors
from ._points import float_arrays, index_array, metric_code


class Neighbours(NamedTuple):
    distances: Any
    indices: Any


class ChamferPairs(NamedTuple):
    """For each point, the distance to the nearest point of the other set, and that one's index."""

    x_distances: Any
    x_indices: Any
    y_distances: Any
    y_indices: Any


def knn(
    x: Any,
    y: Any,
    k: int,
    p: float = 2.0,
    *,
    metric: str = "minkowski",
    exclude_self: bool = False,
    x_lengths: Any = None,
    y_lengths: Any = None,
) -> Neighbours:
    """For each row of `x` (..., m, d), the `k` nearest rows of `y` (..., n, d), as (..., m, k).

    They are sorted by distance, equal ones by index, and NaN last. `y=None` searches `x` itself;
    with `exclude_self`, row i does not find row i. The lengths say how many leading rows of each
    batch are real. Padding, and neighbours that a short batch lacks, get infinity and index -1.
    """
    code = metric_code(metric, p)
    if isinstance(k, float):
        raise TypeError(f"k is {k}, but must be an integer")
    if y is None:
        y, y_lengths = x, x_lengths if y_lengths is None else y_lengths
    if are_tensors(x, y):
        return Neighbours(
            *_tensors.neighbours.knn(x, y, x_lengths, y_lengths, code, p, k, exclude_self)
        )
    x, y = float_arrays(x, y)
    lengths = index_array("x_lengths", x_lengths), index_array("y_lengths", y_lengths)
    return Neighbours(*_native.knn(x, y, *lengths, code, p, k, bool(exclude_self)))


def knn_backward(
    grad: Any, x: Any, y: Any, p: float, indices: Any, *, metric: str = "minkowski"
) -> tuple[Any, Any]:
    """The gradients of `x` and `y`, given the `indices` from `knn` and `grad` of its distances."""
    code = metric_code(metric, p)
    if are_tensors(grad, x, y):
        return _tensors.neighbours.knn_backward(grad, x, y, code, p, indices)
    grad, x, y = float_arrays(grad, x, y)
    grad_x, grad_y = np.empty(x.shape, x.dtype), np.empty(y.shape, y.dtype)
    _native.knn_backward(grad, x, y, code, p, index_array("indices", indices), grad_x, grad_y)
    return grad_x, grad_y


def chamfer(
    x: Any,
    y: Any,
    p: float = 2.0,
    *,
    metric: str = "sqeuclidean",
    x_lengths: Any = None,
    y_lengths: Any = None,
    point_reduction: Literal["mean", "sum", "max"] | None = "mean",
    batch_reduction: Literal["mean", "sum"] | None = "mean",
) -> Any:
    """The Chamfer distance between the point clouds `x` (..., m, d) and `y` (..., n, d).

    By default it is the mean squared distance from each point to the other cloud, added over both
    directions and averaged over the batches. `point_reduction="max"` gives the Hausdorff distance,
    and None gives `ChamferPairs`. Lengths are as in `knn`; a batch with an empty cloud counts 0.
    """
    code = metric_code(metric, p)
    if point_reduction not in ("mean", "sum", "max", None):
        raise ValueError(
            f"point_reduction is {point_reduction!r}, not 'mean', 'sum', 'max' or None"
        )
    if batch_reduction not in ("mean", "sum", None):
        raise ValueError(f"batch_reduction is {batch_reduction!r}, not 'mean', 'sum' or None")
    found: tuple[Any, ...]
    if are_tensors(x, y):
        xp, found = (
            sys.modules["torch"],
            _tensors.neighbours.chamfer(x, y, x_lengths, y_lengths, code, p),
        )
    else:
        lengths = index_array("x_lengths", x_lengths), index_array("y_lengths", y_lengths)
        x, y = float_arrays(x, y)
        xp, found = np, _native.chamfer(x, y, *lengths, code, p)
    pairs = ChamferPairs(*(result.squeeze(-1) for result in found))
    if point_reduction is None:
        return pairs

    padded = x_lengths is not None or y_lengths is not None
    forth = _reduce_points(xp, *pairs[:2], point_reduction, padded)
    back = _reduce_points(xp, *pairs[2:], point_reduction, padded)
    total = xp.maximum(forth, back) if point_reduction == "max" else forth + back
    if batch_reduction is not None:
        total = total.mean() if batch_reduction == "mean" else total.sum()
    dtype = pairs.x_distances.dtype
    return total.astype(dtype) if xp is np else total.to(dtype)


def _reduce_points(xp: Any, distances: Any, indices: Any, reduction: str, padded: bool) -> Any:
    """`xp` is numpy or torch. A 16-bit sum would overflow long before its mean does."""
    wide = xp.promote_types(distances.dtype, xp.float32)
    if padded:
        distances = xp.where(indices >= 0, distances, xp.zeros_like(distances))
    if reduction == "max":
        return xp.amax(distances, -1)
    total = distances.sum(-1, dtype=wide)
    if reduction == "sum":
        return total
    return total / ((indices >= 0).sum(-1).clip(1) if padded else distances.shape[-1])
