"""Farthest point sampling."""

from typing import Any

from . import _native, _tensors
from ._arrays import are_tensors
from ._errors import REFUSALS, name_function
from ._points import float_arrays, index_array, integer, metric_code


def farthest_points(
    x: Any,
    k: int,
    p: float = 2.0,
    *,
    metric: str = "minkowski",
    start: int = 0,
    lengths: Any = None,
) -> Any:
    """The indices (..., k) of `k` rows of `x` (..., n, d) that lie well apart.

    The first is `start`, and each next one is the row whose nearest picked row is farthest. Ties go
    to the lower index, and no row is picked twice. `lengths` says how many leading rows of each
    batch are real; a batch with fewer than `k` ends with -1.
    """
    try:
        options = metric_code(metric, p), p, integer("k", k), integer("start", start)
        if are_tensors(x):
            return _tensors.neighbours.farthest_points(x, lengths, *options)
        (x,) = float_arrays(x)
        return _native.farthest_points(x, index_array("lengths", lengths), *options)
    except REFUSALS as error:
        name_function("farthest_points", error)
        raise
