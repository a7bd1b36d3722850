"""SciPy's k-d trees, with their three searches on an `Index`.

SciPy's compiled code reads the fields of any tree that it is handed, so ours must be a valid one.
It is a tree of one leaf, which takes only a pass over the points. SciPy's real tree is built for
the first call that we hand on. Invalid calls go there too, and so raise SciPy's own errors.
"""

import math
import operator
import os
import sys
from functools import cached_property
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import spatial

from ._arrays import Array
from ._index import Index

# SciPy prunes with `distance_upper_bound`, where we would find all k first. Programs that want
# whatever lies within the bound pass a k that is far too large.
_MOST_BOUNDED_NEIGHBOURS = 64


class cKDTree(spatial.cKDTree):
    """`scipy.spatial.cKDTree`, with `query`, `query_ball_point` and `query_pairs` on Calipers.

    They use Calipers' threads, whatever `workers` is. Other methods, `boxsize`, `eps` and a radius
    for each query go to SciPy's tree.
    """

    # Pickles name the class by its module, and must outlast any move of this file.
    __module__ = "calipers.scipy"
    _scipy_class = spatial.cKDTree

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            data, sys.maxsize if leafsize >= 1 else leafsize, False, copy_data, False, boxsize
        )
        self._options = {
            "leafsize": int(leafsize),
            "compact_nodes": compact_nodes,
            "balanced_tree": balanced_tree,
            "boxsize": self.boxsize,
        }
        self._indexes: dict[float, Index] = {}

    def query(
        self,
        x: ArrayLike,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        """The distances and indices of the `k` nearest points, or of those whose ranks `k` lists.

        A neighbour that is missing, or not under the bound, gets infinity and the index `n`.
        """
        bound, most = distance_upper_bound, _highest_rank(k)
        queries = self._queries(x, p, eps, workers) if most and _is_radius(bound) else None
        if queries is None or (bound < math.inf and most > _MOST_BOUNDED_NEIGHBOURS):
            return self._scipy_tree.query(x, k, eps, p, bound, workers)  # type: ignore[no-any-return]
        distances, indices = self._index(p).knn(queries.reshape(-1, self.m), min(most, self.n))
        if bound < math.inf:
            beyond = distances >= bound
            distances[beyond], indices[beyond] = math.inf, self.n
        if most > self.n:
            widths = (0, 0), (0, most - self.n)
            distances = np.pad(distances, widths, constant_values=math.inf)
            indices = np.pad(indices, widths, constant_values=self.n)
        shape = queries.shape[:-1]
        if not isinstance(k, Integral):
            columns = np.subtract(k, 1)
            distances, indices = distances.take(columns, 1), indices.take(columns, 1)
        if not isinstance(k, Integral) or most > 1:
            shape += distances.shape[1:]
        if not shape:
            return distances.item(), self._one_index(indices.item())
        return distances.reshape(shape), indices.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: Any,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """For each query, a list of the points within `r`, or with `return_length` their number."""
        queries = self._queries(x, p, eps, workers) if _is_radius(r) else None
        if queries is None:
            options = workers, return_sorted, return_length
            return self._scipy_tree.query_ball_point(x, r, p, eps, *options)
        shape, rows = queries.shape[:-1], queries.reshape(-1, self.m)
        if return_length:
            return self._index(p).radius(rows, r, count_only=True).reshape(shape)[()]
        offsets, indices, _ = self._index(p).radius(rows, r)
        if not shape:
            return sorted(indices.tolist()) if return_sorted else indices.tolist()
        if return_sorted or return_sorted is None:
            # One sort orders all the lists, as each is lifted above those before it.
            lifts = np.repeat(np.arange(len(rows)) * self.n, np.diff(offsets))
            indices += lifts
            indices.sort()
            indices -= lifts
        flat = indices.tolist()
        lists = (flat[begin:end] for begin, end in pairwise(offsets.tolist()))
        return np.fromiter(lists, object, len(rows)).reshape(shape)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """The pairs i < j of points within `r`, as a set of tuples or as an "ndarray" of rows."""
        if not (self._serves(p, eps) and _is_radius(r) and output_type in ("set", "ndarray")):
            return self._scipy_tree.query_pairs(r, p, eps, output_type)
        offsets, second, _ = self._index(p).radius(np.asarray(self.data), r, exclude_self=True)
        first = np.repeat(np.arange(self.n), np.diff(offsets))
        kept = np.flatnonzero(first < second)
        first, second = first.take(kept), second.take(kept)
        if output_type == "set":
            return set(zip(first.tolist(), second.tolist(), strict=True))
        return np.column_stack((first, second))

    def query_ball_tree(self, other: Any, *arguments: Any, **options: Any) -> Any:
        """SciPy's own method."""
        return self._scipy_tree.query_ball_tree(_built(other), *arguments, **options)

    def count_neighbors(self, other: Any, *arguments: Any, **options: Any) -> Any:
        """SciPy's own method."""
        return self._scipy_tree.count_neighbors(_built(other), *arguments, **options)

    def sparse_distance_matrix(self, other: Any, *arguments: Any, **options: Any) -> Any:
        """SciPy's own method."""
        return self._scipy_tree.sparse_distance_matrix(_built(other), *arguments, **options)

    leafsize = property(lambda self: self._options["leafsize"])
    indices = property(operator.attrgetter("_scipy_tree.indices"))
    size = property(operator.attrgetter("_scipy_tree.size"))
    tree = property(operator.attrgetter("_scipy_tree.tree"))
    _build_weights = property(operator.attrgetter("_scipy_tree._build_weights"))

    def __getstate__(self) -> dict[str, Any]:
        built = ("_indexes", "_scipy_tree")
        kept = {name: value for name, value in vars(self).items() if name not in built}
        return {"data": self.data, "attributes": kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        cKDTree.__init__(self, state["data"], **state["attributes"]["_options"])
        self.__dict__.update(state["attributes"])

    @cached_property
    def _scipy_tree(self) -> Any:
        return self._scipy_class(self.data, **self._options)

    def _index(self, p: float) -> Index:
        if p not in self._indexes:
            self._indexes[p] = Index(self.data, p)
        return self._indexes[p]

    def _serves(self, p: Any, eps: Any) -> bool:
        plain = self.boxsize is None and self.n > 0 and self.m > 0
        return bool(plain and _is_radius(p) and p >= 1 and _is_radius(eps) and eps == 0)

    def _queries(self, x: ArrayLike, p: Any, eps: Any, workers: Any) -> Array | None:
        """`x` as an array, or None if the call is SciPy's."""
        if not (self._serves(p, eps) and _is_thread_count(workers)):
            return None
        queries = np.asarray(x)
        if queries.dtype.kind not in "biuf" or queries.shape[-1:] != (self.m,):
            return None
        queries = queries.astype(np.float64, copy=False)
        return queries if np.isfinite(queries).all() else None

    @staticmethod
    def _one_index(index: int) -> Any:
        return index


class KDTree(cKDTree, spatial.KDTree):
    """`scipy.spatial.KDTree`, which searches as our `cKDTree` does."""

    __module__ = "calipers.scipy"
    _scipy_class = spatial.KDTree

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)

    @staticmethod
    def _one_index(index: int) -> Any:
        return np.intp(index)


def _built(tree: Any) -> Any:
    return tree._scipy_tree if isinstance(tree, cKDTree) else tree


def _is_radius(value: Any) -> bool:
    """Whether it is one number that is neither negative nor NaN."""
    return isinstance(value, float | int | Real) and float(value) >= 0


def _is_thread_count(workers: Any) -> bool:
    if not isinstance(workers, int | Integral):
        return False
    return int(workers) >= 1 or (workers == -1 and os.cpu_count() is not None)


def _highest_rank(k: Any) -> int:
    """The farthest neighbour that `k` asks for, counted from 1, or 0 if it is invalid."""
    if isinstance(k, int | Integral):
        return max(int(k), 0)
    ranks = np.asarray(k)
    valid = ranks.ndim == 1 and ranks.size > 0 and ranks.dtype.kind in "iu" and ranks.min() >= 1
    return int(ranks.max()) if valid else 0
