"""Exact kernel density estimates."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import Array
from .._index import Index
from .._reductions import logsumexp
from ._parameters import our_metric, replaced

# The kernels that end at the bandwidth, as functions of the share of it that a distance leaves.
_COMPACT_KERNELS: dict[str, Callable[[Array], Array]] = {
    "tophat": np.ones_like,
    "epanechnikov": lambda rest: rest * (2 - rest),
    "linear": lambda rest: rest,
    "cosine": lambda rest: np.sin(math.pi / 2 * rest),
}
# Their neighbours are listed for about so many pairs at a time, which bounds the memory.
_PAIRS_AT_ONCE = 1 << 21
# With leaves of this size, scikit-learn's tree costs only a pass over the points.
_ONE_LEAF = 1 << 40
_BUILT_ON_DEMAND = ("tree_", "_index")


class KernelDensity(neighbors.KernelDensity):
    """`sklearn.neighbors.KernelDensity`, but exact, whatever `atol` and `rtol` allow."""

    # Pickles name the class by its module, and must outlast any move of this file.
    __module__ = "calipers.sklearn"

    _p: float | None = None  # None leaves the estimator to scikit-learn.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep the rows of `X` and their weights. `y` is ignored."""
        for name in (*_BUILT_ON_DEMAND, "_p", "_points", "_weights"):
            self.__dict__.pop(name, None)
        metric = our_metric(self.metric, 2, self.metric_params)
        valid = isinstance(self.leaf_size, Integral) and int(self.leaf_size) >= 1
        if not valid or metric is None or metric[0] != "minkowski" or not self._serves(metric[1]):
            super().fit(X, y, sample_weight)
            return self
        with replaced(self, "leaf_size", _ONE_LEAF):
            super().fit(X, y, sample_weight)
        tree = self.__dict__.pop("tree_")
        self._p, self._points = metric[1], np.asarray(tree.data)
        self._weights = None if tree.sample_weight is None else np.asarray(tree.sample_weight)
        return self

    def score_samples(self, X: Any) -> Any:
        """The logarithm of the density at each row of `X`."""
        if self._p is None or not self._serves(self._p) or not _is_usual(self.bandwidth_):
            return super().score_samples(X)
        queries = validate_data(self, X, dtype=np.float64, reset=False)
        (count, columns), h = self._points.shape, float(self.bandwidth_)
        total = count if self._weights is None else self._weights.sum()
        with np.errstate(divide="ignore"):  # Weights and sums may be 0.
            if self.kernel in _COMPACT_KERNELS:
                sums = np.log(self._compact_sums(queries, h))
            else:
                bias = None if self._weights is None else np.log(self._weights)
                if self.kernel == "gaussian":
                    sums = logsumexp(queries, self._points, bias, scale=0.5 / h / h)
                else:
                    sums = logsumexp(
                        queries, self._points, bias, scale=1 / h, metric="minkowski", p=self._p
                    )
            return sums - (np.log(total) + columns * math.log(h) + _log_mass(self.kernel, columns))

    @cached_property
    def tree_(self) -> Any:
        """scikit-learn's tree of the points, which only `sample` needs."""
        check_is_fitted(self, "_points")
        # Those of scikit-learn's parameters that shape the tree.
        options = {name: getattr(self, name) for name in ("algorithm", "leaf_size", "metric")}
        original = neighbors.KernelDensity(**options)
        return original.fit(self._points, sample_weight=self._weights).tree_

    def __getstate__(self) -> dict[str, Any]:
        dropped = () if self._p is None else _BUILT_ON_DEMAND
        return {name: part for name, part in super().__getstate__().items() if name not in dropped}

    @cached_property
    def _index(self) -> Index:
        assert self._p is not None
        return Index(self._points, self._p)

    def _serves(self, p: float) -> bool:
        """Of all distances, the library squares only the Euclidean one."""
        if self.kernel == "gaussian":
            return p == 2
        return self.kernel in ("exponential", *_COMPACT_KERNELS)

    def _compact_sums(self, queries: Array, h: float) -> Array:
        r = math.nextafter(h, 0)  # A point at the bandwidth itself counts for nothing.
        counts = self._index.radius(queries, r, count_only=True)
        if self.kernel == "tophat" and self._weights is None:
            return counts
        sums = np.zeros(len(queries))
        for rows in _chunks(counts):
            offsets, indices, distances = self._index.radius(queries[rows], r)
            terms = _COMPACT_KERNELS[self.kernel]((h - distances) / h)
            if self._weights is not None:
                terms *= self._weights.take(indices)
            sums[rows] = np.add.reduceat(terms, offsets[:-1])
        return sums


def _is_usual(bandwidth: float) -> bool:
    """Whether 1 / bandwidth^2 stays within float64."""
    return 1e-150 < float(bandwidth) < 1e150


def _chunks(counts: Array) -> Iterator[Array]:
    """The queries that have neighbours, in groups of about `_PAIRS_AT_ONCE` pairs."""
    rows = np.flatnonzero(counts)
    if len(rows) > 0:
        groups = counts[rows].cumsum() // _PAIRS_AT_ONCE
        yield from np.split(rows, np.flatnonzero(np.diff(groups)) + 1)


def _log_mass(kernel: str, d: int) -> float:
    """The logarithm of the kernel's integral over Euclidean space, at a bandwidth of 1."""
    if kernel == "gaussian":
        return d / 2 * math.log(2 * math.pi)
    log_ball = d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)
    if kernel == "exponential":
        return log_ball + math.lgamma(d + 1)
    # The others are the ball's volume times their mean in it. There the share u that a point leaves
    # of the radius has the moments E[u^n] = n! d! / (d + n)!, and the cosine is a series in u.
    means = {"tophat": 1, "epanechnikov": 2 / (d + 2), "linear": 1 / (d + 1)}
    means["cosine"] = math.fsum(
        (-1) ** (n // 2) * (math.pi / 2) ** n / math.prod(range(d + 1, d + n + 1), start=1.0)
        for n in range(1, 25, 2)
    )
    return log_ball + math.log(means[kernel])
