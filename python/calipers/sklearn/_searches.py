"""The searches of the neighbour estimators, as mixins that go before scikit-learn's class.

That class is fitted for brute force, which builds nothing. It then has all its attributes, and can
serve any call that we hand on. Invalid calls go there too, and so raise its own errors.
"""

from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config, neighbors
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._arrays import Array
from .._index import Index
from .._neighbours import knn
from .._radius import radius as within
from .._results import NeighbourLists, Neighbours
from .._types import Metric
from ._parameters import our_metric, replaced

# `fit` also takes one of these, whose points it then shares.
_FITTED = (BaseEstimator, neighbors.KDTree, neighbors.BallTree)


class Indexed(BaseEstimator):
    """Keeps an index of the points, unless the estimator is left to scikit-learn."""

    _index: Index | None = None

    def _fit_index(self, X: Any, y: Any) -> Self:
        self._index = None
        self.__dict__.pop("_points", None)
        metric = self._our_metric()
        if metric is None or sparse.issparse(X) or isinstance(X, _FITTED):
            super().fit(X, y)
            return self
        # Converted here, the points are shared with scikit-learn, which checks the rest.
        points = check_array(
            X,
            accept_sparse="csr",
            order="C",
            ensure_all_finite=False,
            estimator=self,
            input_name="X",
        )
        with replaced(self, "algorithm", "brute"):
            super().fit(points, y)
        if points is not X:
            validate_data(self, X, skip_check_array=True)  # This notes the columns' names.
        if _suits(points, metric[0]):
            self._points, self._index = points, _index_of(points, *metric)
        return self

    def _our_metric(self) -> tuple[Metric, float] | None:
        metric = our_metric(self.metric, self.p, self.metric_params)
        if metric is None or not isinstance(self.algorithm, str):
            return None
        if self.algorithm in ("auto", "brute"):
            return metric
        # What a tree refuses must still be refused.
        valid = self.metric in neighbors.VALID_METRICS.get(self.algorithm, ()) and metric[1] >= 1
        return metric if valid else None

    def _queries(self, X: Any) -> Array | None:
        """`X` checked, or the points for None. The result is None if the call is not ours."""
        if self._index is None or sparse.issparse(X):
            return None
        if X is None:
            return _as_floats(self._points)
        queries = validate_data(self, X, accept_sparse="csr", reset=False)
        return _as_floats(queries) if _suits(queries, self._index.metric) else None

    def _search(self, method: str, queries: Array, bound: Any, exclude_self: bool) -> Any:
        """The index's "knn" or "radius", in the wider dtype of the points and the queries."""
        index = self._index
        assert index is not None
        if queries.itemsize <= index.dtype.itemsize:
            return getattr(index, method)(queries, bound, exclude_self=exclude_self)
        # The index would round these queries.
        function: Any = knn if method == "knn" else within
        return function(queries, self._points, bound, index.p, metric=index.metric)

    def __getstate__(self) -> dict[str, Any]:
        index = self._index
        state = dict(super().__getstate__())
        if index is not None:
            state["_index"] = index.metric, index.p
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if metric := state.get("_index"):
            state = state | {"_index": _index_of(state["_points"], *metric)}
        super().__setstate__(state)


class KNeighbours(Indexed):
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each row's neighbours, or just the indices.

        Without `X`, each fitted point is searched for among the others.
        """
        found = self._nearest(X, self.n_neighbors if n_neighbors is None else n_neighbors)
        if found is None:
            return super().kneighbors(X, n_neighbors, return_distance)
        if not return_distance:
            return found.indices
        return found.distances.astype(np.float64, copy=False), found.indices

    def _nearest(self, X: Any, k: Any) -> Neighbours[Array] | None:
        most = 0 if self._index is None else len(self._index) - (X is None)
        if not (isinstance(k, Integral) and 1 <= int(k) <= most):
            return None
        queries = self._queries(X)
        return None if queries is None else self._search("knn", queries, k, X is None)


class RadiusNeighbours(Indexed):
    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The distances and indices of the points within `radius` of each row, or just the indices.

        Each is an array of arrays, in the order of the indices, or with `sort_results` in that of
        the distances. `X` is as in `kneighbors`.
        """
        found = self._within(X, radius) if return_distance or not sort_results else None
        if found is None:
            if np.ndim(radius) > 0 and self._index is not None:
                return self._with_tree().radius_neighbors(X, radius, return_distance, sort_results)
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        lists = graph(found, self.n_samples_fit_, "distance")
        if not sort_results:
            lists.sort_indices()
        bounds = found.offsets.tolist()
        indices = _split(lists.indices.astype(np.intp, copy=False), bounds)
        return (_split(lists.data, bounds), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones, or with `mode="distance"` of distances."""
        found = self._within(X, radius) if mode in ("connectivity", "distance") else None
        if found is None:
            return super().radius_neighbors_graph(X, radius, mode, sort_results)
        lists = graph(found, self.n_samples_fit_, mode)
        if not (sort_results and mode == "distance"):
            lists.sort_indices()
        return lists

    def _within(self, X: Any, radius: Any) -> NeighbourLists[Array] | None:
        radius = self.radius if radius is None else radius
        if not (isinstance(radius, Real) and float(radius) >= 0):
            return None
        queries = self._queries(X)
        return None if queries is None else self._search("radius", queries, radius, X is None)

    def _with_tree(self) -> Any:
        """Only scikit-learn's trees take a radius for each query."""
        names = "algorithm", "leaf_size", "metric", "p", "n_jobs"
        search = neighbors.NearestNeighbors(
            n_neighbors=None, **{name: getattr(self, name) for name in names}
        ).fit(self._points)
        if hasattr(self, "feature_names_in_"):
            search.feature_names_in_ = self.feature_names_in_
        return search


def graph(lists: NeighbourLists[Array], columns: int, mode: str) -> Any:
    """The lists as they are, so distances of 0 stay in and each row stays sorted by distance."""
    offsets, indices, distances = lists
    values = np.asarray(distances, np.float64) if mode == "distance" else np.ones(len(indices))
    # Made as an array first, it keeps its 64-bit indices uncopied, as scikit-learn's does.
    rows = sparse.csr_array((values, indices, offsets), shape=(len(offsets) - 1, columns))
    return rows if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix(rows)


def _suits(points: Any, metric: Metric) -> bool:
    """A frame may hold sparse columns. Under cosine, scikit-learn puts a row of zeros at 1."""
    if not isinstance(points, np.ndarray):
        return False
    return metric != "cosine" or bool(points.any(axis=1).all())


def _as_floats(points: Array) -> Array:
    return points if points.dtype == np.float32 else points.astype(np.float64, copy=False)


def _index_of(points: Array, metric: Metric, p: float) -> Index:
    return Index(_as_floats(points), p, metric=metric)


def _split(values: Array, bounds: list[int]) -> Array:
    parts = (values[begin:end] for begin, end in pairwise(bounds))
    return np.fromiter(parts, object, len(bounds) - 1)
