"""Checks and converts the points, counts and indices that all distance functions take."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _tensors
from ._arrays import Array, are_tensors, as_input
from ._dense import SEQUENCES, loaded_class, require_dense

_NUMPY_FLOATS = frozenset(np.dtype(dtype) for dtype in (np.float16, np.float32, np.float64))


def require_constant(name: str, value: Any) -> None:
    require_dense(value)
    if are_tensors(value) and _tensors.operands.wants_derivative(value):
        raise TypeError(
            f"{name} requires a gradient, but distances have none for {name}; pass {name}.detach()"
        )


def integer(name: str, value: Any) -> Any:
    """`value` as an int. A traced size stays symbolic."""
    if type(value) is int or isinstance(value, loaded_class("torch", "SymInt")):
        return value
    require_dense(value)
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, but must be an integer") from None


def optional_integer(name: str, value: Any) -> Any:
    return None if value is None else integer(name, value)


def are_ready(x: Any, y: Any) -> bool:
    """Whether both are float arrays that the native module takes as they are."""
    return (
        type(x) is type(y) is np.ndarray
        and x.dtype is y.dtype
        and x.dtype in _NUMPY_FLOATS
        and x.flags.aligned
        and y.flags.aligned
    )


def float_arrays(*values: Any) -> Sequence[Any]:
    """The values as arrays of one float dtype. One that is given twice is converted once.

    Integers, booleans and lists name no float dtype, and make the whole call float64.
    """
    first = values[0]
    if type(first) is not np.ndarray or (dtype := first.dtype) not in _NUMPY_FLOATS:
        return _converted(values)
    for value in values:
        if type(value) is not np.ndarray or value.dtype != dtype or not value.flags.aligned:
            return _converted(values)
    return values


def promoted(arrays: Sequence[Array]) -> Sequence[Array]:
    """Floats of several dtypes in the narrowest that holds them all, and others as they are."""
    dtypes = {array.dtype for array in arrays}
    if len(dtypes) == 1 or not all(map(_is_float, dtypes)):
        return arrays
    common = np.float64 if np.dtype(np.float64) in dtypes else np.float32
    return map_once(lambda array: array.astype(common, copy=False), arrays)


def map_once(convert: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    """`convert` of each value. Values that are one object share one result."""
    results: list[Any] = []
    for value in values:
        first = 0
        while values[first] is not value:
            first += 1
        results.append(results[first] if first < len(results) else convert(value))
    return results


def in_dtype(values: Any, dtype: Any) -> Any:
    """An array or a tensor, converted."""
    return values.to(dtype) if are_tensors(values) else values.astype(dtype)


def exceeds_float32(number: object) -> bool:
    """Whether it is a finite number that float32 would flush, make subnormal or overflow."""
    if not isinstance(number, int | float):
        return False
    return 0 < abs(number) < 2.0**-126 or 2.0**127 < abs(number) < math.inf


def was_widened(given: Any, dist: Any) -> bool:
    """Whether `dist` was promoted from `given`, and so must be measured again for a gradient.

    It has the rounding of the narrower dtype: for p = infinity, no difference would equal it.
    """
    narrow = getattr(given, "dtype", dist.dtype)
    return bool(narrow.itemsize < dist.dtype.itemsize)


def remeasured(dist: Any, fresh: Any) -> Any:
    """A `dist` of the wrong shape is kept, for the operator to refuse."""
    return fresh if fresh.shape == dist.shape else dist


def index_array(name: str, value: object) -> Any:
    """Lengths or indices as int64, with None kept."""
    if value is None:
        return None
    array = as_input(value)
    if array.dtype.kind not in "iu" and array.size > 0:
        raise TypeError(f"{name} is {array.dtype}, but must hold integers")
    return array.astype(np.int64, copy=False)


def _is_float(dtype: np.dtype[Any]) -> bool:
    return dtype in _NUMPY_FLOATS or dtype.type.__name__ == "bfloat16"


def _converted(values: Sequence[object]) -> Sequence[Array]:
    arrays = map_once(as_input, values)
    for value, array in zip(values, arrays, strict=True):
        if array.dtype.kind in "biu" or isinstance(value, SEQUENCES):
            return map_once(_as_float64, arrays)
    return promoted(arrays)


def _as_float64(array: Array) -> Array:
    """An array that float64 cannot hold is left for the operator to refuse by name."""
    try:
        return array.astype(np.float64, casting="safe", copy=False)
    except TypeError:
        return array
