"""The names of the metrics, and the library's numbers for them."""

import math

from ._points import require_constant
from ._types import Metric

# In the order of calipers_metric_kind.
METRICS = {"minkowski": 0, "sqeuclidean": 1, "cosine": 2, "inner_product": 3, "canberra": 4}
# SciPy's and scikit-learn's names for Minkowski distances, with their p.
POWERS = {"euclidean": 2.0, "cityblock": 1.0, "manhattan": 1.0, "chebyshev": math.inf}
# Under these the largest value is the nearest.
SIMILARITIES = frozenset(["inner_product"])


def metric_code(metric: str, p: float) -> tuple[int, float]:
    """The library's number for the metric, and the p that goes with it."""
    if metric == "minkowski" and type(p) is float:  # The usual case must not slow a tiny call.
        return 0, p
    if metric not in METRICS and metric not in POWERS:
        names = ", ".join([*METRICS, *POWERS])
        raise ValueError(f"unknown metric {metric!r}; expected one of {names}")
    if type(p) is not float and type(p) is not int:
        if isinstance(p, str) or not hasattr(p, "__float__"):
            raise TypeError(f"p is {p!r}, but must be a number; a metric's name goes in metric=")
        require_constant("p", p)
    if metric != "minkowski" and p != 2 and p != POWERS.get(metric, 2):
        raise ValueError(f"p is {p}, but the metric {metric!r} takes none; use metric='minkowski'")
    return (METRICS["minkowski"], POWERS[metric]) if metric in POWERS else (METRICS[metric], p)


def own_name(metric: Metric) -> Metric:
    """One name for each metric, to go with the p from `metric_code`."""
    return "minkowski" if metric in POWERS else metric
