"""Exact, fast pairwise distances for PyTorch and NumPy.

Functions take NumPy arrays or torch tensors and return the same kind. `enable()` reroutes
unchanged torch code. Importing this package neither imports torch nor changes it.
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from . import _threadpoolctl  # noqa: F401
from ._chamfer import ChamferPairs, chamfer
from ._distance import cdist, cdist_backward, pdist, pdist_backward
from ._elementwise import acos, acos_backward, cast, div
from ._farthest import farthest_points
from ._index import Index
from ._native import version as _version
from ._neighbours import Neighbours, knn, knn_backward
from ._plugin import disable, enable, enabled, enabled_operators, stats
from ._radius import NeighbourLists, radius, radius_backward
from ._reductions import kernel_matmul, kernel_matmul_backward, logsumexp, logsumexp_backward
from ._settings import (
    backends,
    get_instruction_set,
    get_num_threads,
    instruction_sets,
    set_instruction_set,
    set_num_threads,
)

__version__ = _version()

__all__ = [
    "ChamferPairs",
    "Index",
    "NeighbourLists",
    "Neighbours",
    "acos",
    "acos_backward",
    "backends",
    "cast",
    "cdist",
    "cdist_backward",
    "chamfer",
    "disable",
    "div",
    "enable",
    "enabled",
    "enabled_operators",
    "farthest_points",
    "get_instruction_set",
    "get_num_threads",
    "instruction_sets",
    "kernel_matmul",
    "kernel_matmul_backward",
    "knn",
    "knn_backward",
    "logsumexp",
    "logsumexp_backward",
    "pdist",
    "pdist_backward",
    "radius",
    "radius_backward",
    "set_instruction_set",
    "set_num_threads",
    "stats",
]


def __getattr__(name: str) -> _ModuleType:
    """The submodules load on first use, as some of them import torch."""
    if name in ("distributed", "scipy", "torch"):
        return _import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
