"""The neighbour estimators. What they inherit, such as `transform`, calls our searches."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.validation import check_array

from .._arrays import Array
from .._results import NeighbourLists
from ._searches import KNeighbours, RadiusNeighbours, graph
from ._votes import Votes, inverse_distances


class NearestNeighbors(KNeighbours, RadiusNeighbours, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`, on a `calipers.Index`."""

    # Pickles name the class by its module, and must outlast any move of this file.
    __module__ = "calipers.sklearn"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of `X`. `y` is ignored."""
        return self._fit_index(X, y)


class KNeighborsRegressor(KNeighbours, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor`, on a `calipers.Index`."""

    __module__ = "calipers.sklearn"

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of `X`, and keep their targets `y`."""
        return self._fit_index(X, y)


class KNeighborsClassifier(KNeighbours, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier`, on a `calipers.Index`."""

    __module__ = "calipers.sklearn"

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of `X`, and keep their classes `y`."""
        self._fit_index(X, y)
        # For each output, each point's place in `classes_`.
        self._labels = []
        if self._index is not None:
            if type(y) is not np.ndarray:
                y = check_array(y, ensure_2d=False, dtype=None)
            for classes, column in zip(self._classes(), y.reshape(len(y), -1).T, strict=True):
                self._labels.append(classes.searchsorted(column).astype(np.int32))
        return self

    def predict(self, X: Any) -> Any:
        """The class that has most of the votes of each row's neighbours, the first in a tie."""
        if not self._counts_votes():
            return super().predict(X)
        winners = [classes[votes.winners()] for classes, votes in self._votes(X)]
        return np.stack(winners, axis=1) if self.outputs_2d_ else winners[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of those votes; for several outputs, a list of such arrays."""
        if not self._counts_votes():
            return super().predict_proba(X)
        totals = [votes.totals() for _, votes in self._votes(X)]
        shares = [total / total.sum(1, keepdims=True) for total in totals]
        return shares if self.outputs_2d_ else shares[0]

    def _classes(self) -> list[Array]:
        return list(self.classes_) if self.outputs_2d_ else [self.classes_]

    def _counts_votes(self) -> bool:
        """For a function of the distances, scikit-learn counts them, from our `kneighbors`."""
        return self._index is not None and self.weights in ("uniform", "distance", None)

    def _votes(self, X: Any) -> Iterator[tuple[Array, Votes]]:
        """The classes of each output, and the votes for them."""
        distances, indices = self.kneighbors(X)
        weights = inverse_distances(distances) if self.weights == "distance" else None
        for classes, labels in zip(self._classes(), self._labels, strict=True):
            yield classes, Votes(labels.take(indices), weights, len(classes))


class KNeighborsTransformer(KNeighbours, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer`, on a `calipers.Index`."""

    __module__ = "calipers.sklearn"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of `X`. `y` is ignored."""
        return self._fit_index(X, y)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The graph of `X` with itself. Each row starts with its own point, even among duplicates.

        Many readers of such a graph drop the first entry of each row.
        """
        self.fit(X)
        count, k = self.n_samples_fit_, self.n_neighbors
        # A graph of distances has k others in a row, and one of ones counts the point among the k.
        if self.mode == "connectivity" and k == 1 and self._index is not None:
            distances, indices = np.empty((count, 0)), np.empty((count, 0), np.int64)
        elif k is not None and (others := self._nearest(None, k - (self.mode == "connectivity"))):
            distances, indices = others
        else:
            return self.transform(X)
        distances = np.column_stack((np.zeros(count), distances))
        indices = np.column_stack((np.arange(count), indices))
        offsets = np.arange(count + 1) * indices.shape[1]
        return graph(NeighbourLists(offsets, indices.ravel(), distances.ravel()), count, self.mode)


class RadiusNeighborsTransformer(RadiusNeighbours, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer`, on a `calipers.Index`."""

    __module__ = "calipers.sklearn"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of `X`. `y` is ignored."""
        return self._fit_index(X, y)
