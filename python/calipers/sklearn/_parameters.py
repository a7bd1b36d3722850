"""Reads scikit-learn's parameters, and keeps its `fit` from building a tree."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

from .._types import Metric

_METRICS: dict[str, tuple[Metric, float]] = {
    "euclidean": ("minkowski", 2),
    "l2": ("minkowski", 2),
    "manhattan": ("minkowski", 1),
    "cityblock": ("minkowski", 1),
    "l1": ("minkowski", 1),
    "chebyshev": ("minkowski", math.inf),
    "sqeuclidean": ("sqeuclidean", 2),
    "cosine": ("cosine", 2),
    "canberra": ("canberra", 2),
}


def our_metric(name: object, p: Any, parameters: object) -> tuple[Metric, float] | None:
    """Our metric and its p, or None if we lack it or it is invalid."""
    if not isinstance(name, str) or not isinstance(parameters, dict | None) or parameters:
        return None
    if name == "minkowski":
        return ("minkowski", float(p)) if isinstance(p, Real) and float(p) > 0 else None
    return _METRICS.get(name)


@contextmanager
def replaced(estimator: Any, parameter: str, value: object) -> Iterator[None]:
    """Give a parameter another value within the block."""
    given = getattr(estimator, parameter)
    setattr(estimator, parameter, value)
    try:
        yield
    finally:
        setattr(estimator, parameter, given)
