"""Counts the votes of neighbours."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array

# With more classes than this for each neighbour, a total for every class takes too long.
_MOST_TOTALS_PER_VOTE = 8


class Votes(NamedTuple):
    """For each query, a row of labels under `classes`, and their weights unless those are equal."""

    labels: Array
    weights: Array | None
    classes: int

    def totals(self) -> Array:
        """For each query, the weight of each label."""
        rows = len(self.labels)
        cells = self.labels + self.classes * np.arange(rows)[:, None]
        weights = None if self.weights is None else self.weights.ravel()
        return np.bincount(cells.ravel(), weights, rows * self.classes).reshape(rows, -1)

    def winners(self) -> Any:
        """For each query, the least of its heaviest labels."""
        k = self.labels.shape[1]
        if self.classes <= _MOST_TOTALS_PER_VOTE * k:
            return self.totals().argmax(1)
        # A query has at most k different labels, which are numbered in their order.
        order = self.labels.argsort(kind="stable")
        labels = np.take_along_axis(self.labels, order, 1)
        weights = None if self.weights is None else np.take_along_axis(self.weights, order, 1)
        numbers = (np.diff(labels, prepend=labels[:, :1]) != 0).cumsum(1)
        winners = Votes(numbers, weights, k).winners()
        return labels[np.arange(len(labels)), (numbers == winners[:, None]).argmax(1)]


def inverse_distances(distances: Array) -> Array:
    """The weights of sorted distances. Points that coincide with a query share all of its vote."""
    with np.errstate(divide="ignore", over="ignore"):
        weights: Array = 1 / distances
    coinciding = np.isinf(weights[:, 0])
    weights[coinciding] = np.isinf(weights[coinciding])
    return weights
