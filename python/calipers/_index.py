"""Points that are kept ready for many searches.

The library's own index tensor is called the structure here, to tell it from the class.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypedDict, Unpack, overload

import numpy as np

from . import _native, _tensors
from ._arrays import Array, are_tensors, as_input
from ._errors import REFUSALS, name_function
from ._metrics import metric_code, own_name
from ._neighbours import of_single_query
from ._points import float_arrays, integer, optional_integer
from ._radius import ball, lists_or_counts
from ._results import NeighbourLists, Neighbours
from ._types import AnyTensor, Metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor

_PICKLE_VERSION = 1
_CACHE_LINE = 64


class _Options(TypedDict, total=False):
    mask: ArrayLike | None
    exclude_self: bool
    self_offset: int | None


class _RadiusOptions(_Options, total=False):
    max_neighbours: int | None


class Index:
    """A copy of the points `y` (n, d), with whatever makes exact searches among them fastest.

    Results are those of `knn` and `radius` on `y`. An index never changes, so any number of threads
    may search it. Queries are converted to its dtype. Tensor queries give tensors, which are
    differentiable in the queries, and other queries give arrays. It pickles as its points and
    arguments, and is built again on loading.
    """

    # Pickles name the class by its module, and must outlast any move of this file.
    __module__ = "calipers"
    __slots__ = ("__weakref__", "_arrays", "_code", "_metric", "_p", "_points", "_structure")

    def __init__(self, y: ArrayLike, p: float = 2.0, *, metric: Metric = "minkowski") -> None:
        try:
            self._code, p = metric_code(metric, p)
            self._p, self._metric = float(p), own_name(metric)
            build: Any = _tensors.index.build if are_tensors(y) else _build
            self._points, self._structure = build(y, self._code, self._p)
            # Those two as arrays. For tensors they are made by the first search that needs them.
            self._arrays: Any = None if are_tensors(y) else (self._points, self._structure)
        except REFUSALS as error:
            name_function("Index", error)
            raise

    @overload
    def knn(self, x: AnyTensor, k: int, **options: Unpack[_Options]) -> Neighbours[Tensor]: ...
    @overload
    def knn(self, x: ArrayLike, k: int, **options: Unpack[_Options]) -> Neighbours[Array]: ...
    def knn(
        self,
        x: Any,
        k: int,
        *,
        mask: Any = None,
        exclude_self: bool = False,
        self_offset: int | None = None,
    ) -> Neighbours[Any]:
        """`calipers.knn` of `x` (..., m, d), or of one query (d,), among the points.

        Only those where the boolean `mask` (..., n) is true are found. If that leaves fewer than
        `k`, the rest get infinity and index -1.
        """
        try:
            searches, queries, points, mask, structure = self._operands(x, mask)
            # On one query, each call and each tuple here would be a few percent of the time.
            if type(k) is not int or self_offset is not None:
                k, self_offset = integer("k", k), optional_integer("self_offset", self_offset)
            code, p, exclude = self._code, self._p, bool(exclude_self)
            if single := queries.ndim == 1:
                queries = queries[None]
            found = searches.knn(
                queries, points, None, None, code, p, k, exclude, self_offset, mask, structure
            )
            if searches is not _native and not are_tensors(x):  # The points are on a GPU.
                found = _tensors.index.as_arrays(*found)
            return of_single_query(found) if single else tuple.__new__(Neighbours, found)
        except REFUSALS as error:
            name_function("Index.knn", error)
            raise

    @overload
    def radius(
        self,
        x: AnyTensor,
        r: float,
        *,
        count_only: Literal[False] = ...,
        **options: Unpack[_RadiusOptions],
    ) -> NeighbourLists[Tensor]: ...
    @overload
    def radius(
        self,
        x: ArrayLike,
        r: float,
        *,
        count_only: Literal[False] = ...,
        **options: Unpack[_RadiusOptions],
    ) -> NeighbourLists[Array]: ...
    @overload
    def radius(
        self,
        x: AnyTensor,
        r: float,
        *,
        count_only: Literal[True],
        **options: Unpack[_RadiusOptions],
    ) -> Tensor: ...
    @overload
    def radius(
        self,
        x: ArrayLike,
        r: float,
        *,
        count_only: Literal[True],
        **options: Unpack[_RadiusOptions],
    ) -> Array: ...
    @overload
    def radius(
        self, x: ArrayLike, r: float, *, count_only: bool, **options: Unpack[_RadiusOptions]
    ) -> Any: ...
    def radius(
        self,
        x: Any,
        r: float,
        *,
        max_neighbours: int | None = None,
        mask: Any = None,
        count_only: bool = False,
        exclude_self: bool = False,
        self_offset: int | None = None,
    ) -> Any:
        """`calipers.radius` of `x` (..., m, d) among the points, with a `mask` as in `knn`."""
        try:
            searches, queries, points, mask, structure = self._operands(x, mask)
            sets = queries, points, None, None
            offset = optional_integer("self_offset", self_offset)
            options = *ball(r, max_neighbours), bool(exclude_self), offset, mask, structure
            return lists_or_counts(searches, (*sets, self._code, self._p, *options), count_only)
        except REFUSALS as error:
            name_function("Index.radius", error)
            raise

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the points."""
        return tuple(self._points.shape)

    @property
    def dtype(self) -> Any:
        """That of the points: PyTorch's if they were a tensor, and else NumPy's."""
        return self._points.dtype

    @property
    def p(self) -> float:
        return self._p

    @property
    def metric(self) -> Metric:
        return self._metric

    @property
    def nbytes(self) -> int:
        """The memory that it holds, the copy of the points included."""
        return sum(part.nbytes for part in (self._points, self._structure) if part is not None)

    def __len__(self) -> int:
        return len(self._points)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("an Index is no array of points; call its own knn or radius")

    def __repr__(self) -> str:
        rows, columns = self.shape
        device = str(getattr(self._points, "device", "cpu"))
        parts = [
            f"{rows} x {columns} {str(self.dtype).removeprefix('torch.')}",
            f"p={self._p:g}" if self._metric == "minkowski" else f"metric={self._metric!r}",
            f"{self.nbytes:,} bytes" + ("" if device == "cpu" else f" on {device}"),
        ]
        return f"<calipers.Index of {', '.join(parts)}>"

    def __getstate__(self) -> dict[str, Any]:
        # The pickler gets a copy, as it may hand the memory out, or move it to share it.
        points = self._points.clone() if are_tensors(self._points) else self._points.copy()
        state = {"version": _PICKLE_VERSION, "points": points, "p": self._p, "metric": self._metric}
        # A subclass may have attributes of its own.
        return state | ({"attributes": vars(self)} if hasattr(self, "__dict__") else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise ValueError(
                f"Index: this pickle has the format {state['version']}, but this release of "
                f"calipers reads only those up to {_PICKLE_VERSION}"
            )
        Index.__init__(self, state["points"], state["p"], metric=state["metric"])
        for name, value in state.get("attributes", {}).items():
            setattr(self, name, value)

    def _operands(self, x: Any, mask: Any) -> tuple[Any, Any, Any, Any, Any]:
        """What searches for `x`, and the queries, points, mask and structure in its form."""
        if type(x) is not np.ndarray and are_tensors(x):
            return _tensors.index.operands(x, self._points, mask, self._structure)
        if self._arrays is None:
            if not _tensors.index.can_share(self._points):
                return self._operands(_tensors.index.queries_beside(x, self._points), mask)
            self._arrays = _tensors.index.shared_arrays(self._points, self._structure)
        points, structure = self._arrays
        if type(x) is not np.ndarray or x.dtype is not points.dtype or not x.flags.aligned:
            x = _in_dtype(as_input(x), points.dtype)
        return _native, x, points, None if mask is None else as_input(mask), structure


def _in_dtype(x: Array, dtype: np.dtype[Any]) -> Array:
    """Queries that are not real numbers are left for the operator to refuse by name."""
    real = x.dtype.kind == "f" or np.can_cast(x.dtype, np.float64)
    return x.astype(dtype, copy=False) if real else x


def _build(y: Any, metric: int, p: float) -> tuple[Array, Array]:
    (y,) = float_arrays(y)
    structure = _aligned_empty((_native.index_size(y, metric, p),), np.dtype(np.int64))
    points = _aligned_empty(y.shape, y.dtype)
    points[...] = y
    _native.build_index(points, metric, p, structure)
    return points, structure


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)
