"""Drop-in replacements for SciPy's `cdist`, `pdist`, `squareform`, `KDTree` and `cKDTree`.

We compute the metrics in `ALIASES` on real input. Any other call goes to SciPy unchanged, and so
does an invalid one, which therefore raises SciPy's own error. Masked and sparse input is refused
first, as SciPy would drop the mask or blame the shape.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import Array, as_input, is_plain
from ._dense import require_dense
from ._errors import REFUSALS, name_function
from ._frames import unframed
from ._metrics import METRICS
from ._points import map_once, require_constant

# Bound now, so that a program may put our functions in their place.
try:
    from scipy.spatial.distance import cdist as _scipy_cdist
    from scipy.spatial.distance import pdist as _scipy_pdist
    from scipy.spatial.distance import squareform

    from ._kdtree import KDTree, cKDTree
except ModuleNotFoundError:
    _scipy_cdist = _scipy_pdist = None

__all__ = ["KDTree", "cKDTree", "cdist", "pdist", "squareform"]

if not TYPE_CHECKING and _scipy_cdist is None:
    __all__ = ["cdist", "pdist"]

    def __getattr__(name: str) -> None:
        if name in ("KDTree", "cKDTree", "squareform"):
            raise ModuleNotFoundError(f"{name} needs SciPy: pip install 'calipers[scipy]'")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


ALIASES = {
    "canberra": (),
    "chebyshev": ("chebychev", "cheby", "cheb", "ch"),
    "cityblock": ("cblock", "cb", "c"),
    "correlation": ("co",),
    "cosine": ("cos",),
    "euclidean": ("euclid", "eu", "e"),
    "hamming": ("matching", "hamm", "ha", "h"),
    "minkowski": ("pnorm", "mi", "m"),
    "seuclidean": ("se", "s"),
    "sqeuclidean": ("sqeuclid", "sqe"),
}
_NAMES = {alias: name for name, aliases in ALIASES.items() for alias in (name, *aliases)}
_OPTIONS = {"minkowski": {"p", "w"}, "seuclidean": {"V"}}
_P = {"chebyshev": math.inf, "cityblock": 1.0, "hamming": 0.0}


def cdist(
    XA: ArrayLike,
    XB: ArrayLike,
    metric: Any = "euclidean",
    *,
    out: Array | None = None,
    dtype: DTypeLike = np.float64,
    **kwargs: Any,
) -> Array:
    """SciPy's `cdist`. `dtype=np.float32` computes and returns float32 instead of float64."""
    return _distances("cdist", (XA, XB), metric, out, dtype, kwargs)


def pdist(
    X: ArrayLike,
    metric: Any = "euclidean",
    *,
    out: Array | None = None,
    dtype: DTypeLike = np.float64,
    **kwargs: Any,
) -> Array:
    """SciPy's `pdist`. `dtype=np.float32` computes and returns float32 instead of float64."""
    return _distances("pdist", (X,), metric, out, dtype, kwargs)


class _ForSciPy(Exception):
    """The call is not one that we compute."""


@dataclass
class _Problem:
    """A call in the terms of our kernels."""

    sets: list[Array]
    metric: str = "minkowski"
    p: float = 2.0
    scales: Array | None = None
    divisor: float | None = None


def _require(condition: object) -> None:
    if not condition:
        raise _ForSciPy


def _distances(
    function: str,
    values: Sequence[ArrayLike],
    metric: Any,
    out: Array | None,
    dtype: DTypeLike,
    options: dict[str, Any],
) -> Array:
    try:
        dtype = np.dtype(dtype)
        if dtype not in (np.float64, np.float32):
            raise TypeError(f"dtype is {dtype}, but must be float32 or float64")
        require_dense((*values, out, *options.values()))
        require_constant("p", options.get("p"))
    except REFUSALS as error:
        name_function(function, error)
        raise
    values = map_once(unframed, values)
    try:
        problem = _translate(values, metric, dtype, options)
        rows = [len(points) for points in problem.sets]
        shape = tuple(rows) if len(rows) == 2 else (math.comb(rows[0], 2),)
        _require(out is None or (_is_writable(out) and out.shape == shape and out.dtype == dtype))
        _require(
            out is None or not any(np.may_share_memory(out, points) for points in problem.sets)
        )
    except _ForSciPy:
        pass
    else:
        return _solve(problem, np.empty(shape, dtype) if out is None else out)
    return _ask_scipy(function, values, metric, out, dtype, options)


def _is_writable(out: object) -> bool:
    return (
        type(out) is np.ndarray and out.flags.c_contiguous and out.flags.writeable and is_plain(out)
    )


def _ask_scipy(
    name: str,
    values: Sequence[ArrayLike],
    metric: Any,
    out: Array | None,
    dtype: np.dtype[Any],
    options: dict[str, Any],
) -> Array:
    function = _scipy_cdist if len(values) == 2 else _scipy_pdist
    if function is None:
        raise ModuleNotFoundError(
            f"{name}: this call (metric {metric!r}) is invalid or needs SciPy: pip install scipy"
        )
    if dtype == np.float64:
        result: Array = function(*values, metric, out=out, **options)
        return result
    result = function(*values, metric, **options).astype(dtype)
    if out is None:
        return result
    if not (_is_writable(out) and out.shape == result.shape and out.dtype == dtype):
        raise ValueError(
            f"{name}: out must be a C-contiguous {dtype} array of shape {result.shape}"
        )
    out[...] = result
    return out


def _real_array(value: object, rank: int) -> Array:
    array = as_input(np.asarray(unframed(value)))
    _require(array.ndim == rank and array.dtype.kind in "biuf" and array.itemsize <= 8)
    return array


def _column_weights(value: object, columns: int) -> Array:
    weights = _real_array(value, 1).astype(np.float64)
    _require(len(weights) == columns and np.all((weights >= 0) & (weights < math.inf)))
    _require(weights.any())
    return weights


def _translate(
    values: Sequence[ArrayLike], metric: Any, dtype: np.dtype[Any], options: dict[str, Any]
) -> _Problem:
    name = _NAMES.get(metric.lower(), "") if isinstance(metric, str) else ""
    _require(name and options.keys() <= _OPTIONS.get(name, {"w"}))
    sets = map_once(lambda value: _real_array(value, 2), values)
    columns = sets[0].shape[1]
    _require(columns > 0 and sets[-1].shape[1] == columns and all(map(len, sets)))
    weights = None if options.get("w") is None else _column_weights(options["w"], columns)
    if name in ("cosine", "correlation"):
        if name == "cosine" and weights is None:
            return _Problem(_as_dtype(sets, dtype), "cosine")
        return _Problem(map_once(lambda points: _directions(points, name, weights), sets), "cosine")

    p = options.get("p", _P.get(name, 2.0))
    _require(isinstance(p, Real) and (name == "hamming" or float(p) > 0))
    # Rounding to float32 could make different values equal.
    sets = _as_dtype(sets, np.result_type(*sets, dtype) if name == "hamming" else dtype)
    problem = _Problem(sets, name if name in METRICS else "minkowski", float(p))
    if name == "seuclidean":
        weights = _inverse_variances(sets, options.get("V"))
    if name == "hamming":
        # SciPy compares, where we would subtract NaN or infinity.
        _require(all(np.isfinite(points).all() for points in sets))
        problem.divisor = columns if weights is None else weights.sum()
    if weights is not None:
        _apply_weights(problem, weights)
    return problem


def _as_dtype(sets: list[Array], dtype: np.dtype[Any]) -> list[Array]:
    return map_once(lambda points: points.astype(dtype, copy=False), sets)


def _directions(points: Array, name: str, weights: Array | None) -> Array:
    """Float64 rows whose plain cosine is the wanted one. A constant row centres to exact zeros."""
    rows = points.astype(np.float64, order="C")
    with np.errstate(invalid="ignore", under="ignore"):
        if weights is not None:
            rows *= weights > 0
        # A power of two scales exactly, and then no difference, sum or product can overflow.
        _, exponents = np.frexp(np.maximum(rows.max(1), -rows.min(1)))
        np.ldexp(rows, -exponents[:, None], out=rows)
        if name == "correlation":
            # Subtracting one of its own coordinates takes a row's offset away before the mean can
            # round. The heaviest coordinate is never far from the mean.
            rows -= rows[:, [0 if weights is None else int(weights.argmax())]]
            shares = None if weights is None else weights / weights.max()
            rows -= np.average(rows, 1, shares, keepdims=True)
        if weights is not None:
            rows *= np.sqrt(weights)
    return rows


def _inverse_variances(sets: list[Array], given: object) -> Array:
    if given is None:
        _require(sum(map(len, sets)) > 1)
        given = np.concatenate(sets).var(0, np.float64, ddof=1)
    variances = _column_weights(given, sets[0].shape[1])
    _require(variances.min() >= np.finfo(np.float64).tiny)
    return 1 / variances


def _apply_weights(problem: _Problem, weights: Array) -> None:
    """Weights scale the differences: scaling the points first would round away close pairs."""
    if problem.p == math.inf:
        problem.sets = map_once(lambda points: points[:, weights > 0], problem.sets)
        return
    dtype = problem.sets[0].dtype
    scales_terms = problem.p == 0 or problem.metric == "canberra"  # These are no norms.
    with np.errstate(over="ignore", under="ignore"):
        scales = (weights if scales_terms else weights ** (1 / problem.p)).astype(dtype)
    _require(np.all((weights == 0) | ((scales >= np.finfo(dtype).tiny) & (scales < math.inf))))
    problem.scales = scales


def _solve(problem: _Problem, out: Array) -> Array:
    x, y = problem.sets[0], problem.sets[-1]
    result = out if out.dtype == x.dtype else np.empty(out.shape, x.dtype)
    code, p, scales = METRICS[problem.metric], problem.p, problem.scales
    if out.ndim == 1 and scales is None:
        _native.pdist(x, code, p, result)
    elif scales is None:
        _native.cdist(x, y, code, p, result)
    elif out.ndim == 1:
        _native.scaled_pdist(x, scales, code, p, result)
    else:
        _native.scaled_cdist(x, y, scales, code, p, result)
    if problem.divisor is not None:
        np.divide(result, problem.divisor, out=out)
    elif result is not out:
        out[...] = result
    return out
