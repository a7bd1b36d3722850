"""The arguments that all distance functions share."""

from typing import Any

import numpy as np

from ._arrays import Array, as_input

# In the order of calipers_metric_kind.
METRICS = {"minkowski": 0, "sqeuclidean": 1, "cosine": 2}

_COMPUTED = frozenset(np.dtype(dtype) for dtype in (np.float16, np.float32, np.float64))


def metric_code(metric: str, p: float) -> int:
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}; expected one of {', '.join(METRICS)}")
    if p is None or isinstance(p, str):
        raise TypeError(f"p is {p!r}, but must be a number; a metric's name goes in metric=")
    if metric != "minkowski" and p != 2:
        raise ValueError(f"p is {p}, but the metric {metric!r} takes none; use metric='minkowski'")
    return METRICS[metric]


def float_arrays(*values: object) -> list[Any]:
    """The values as arrays, with None kept.

    Integers, booleans and lists name no float dtype, and make the whole call float64.
    """
    for value in values:
        ready = type(value) is np.ndarray and value.dtype in _COMPUTED and value.flags.aligned
        if not ready and value is not None:
            return _converted(values)
    return list(values)


def index_array(name: str, value: object) -> Any:
    """Lengths or indices as int64, with None kept."""
    if value is None:
        return None
    array = as_input(value)
    if array.dtype.kind not in "iu" and array.size > 0:
        raise TypeError(f"{name} is {array.dtype}, but must hold integers")
    return array.astype(np.int64, copy=False)


def _converted(values: tuple[object, ...]) -> list[Array | None]:
    arrays = [None if value is None else as_input(value) for value in values]
    if not any(
        array is not None and (array.dtype.kind in "biu" or isinstance(value, list | tuple))
        for value, array in zip(values, arrays, strict=True)
    ):
        return arrays
    return [
        array if array is None else array.astype(np.float64, casting="safe", copy=False)
        for array in arrays
    ]
