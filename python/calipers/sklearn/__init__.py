"""scikit-learn's neighbour estimators and kernel density, computed by Calipers.

Each is a subclass of the original, which checks the arguments and serves what we cannot.
"""

try:
    import sklearn as _sklearn  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note("This part of calipers needs scikit-learn: pip install 'calipers[sklearn]'")
    raise

from ._density import KernelDensity
from ._estimators import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KernelDensity",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
]
