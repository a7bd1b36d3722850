"""Exact, fast pairwise distances for PyTorch and NumPy.

Functions take NumPy arrays or torch tensors and return the same kind. `enable()` reroutes
unchanged torch code. Importing this package does not import torch, and reroutes nothing.
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING

from . import _threadpoolctl, _torch_load  # noqa: F401
from ._chamfer import chamfer
from ._distance import cdist, cdist_backward, pdist, pdist_backward
from ._elementwise import acos, acos_backward, cast, div
from ._farthest import farthest_points
from ._index import Index
from ._native import version as _version
from ._neighbours import knn, knn_backward
from ._plugin import disable, enable, enabled, enabled_operators, stats
from ._progress import progress
from ._radius import radius, radius_backward
from ._reductions import kernel_matmul, kernel_matmul_backward, logsumexp, logsumexp_backward
from ._results import ChamferPairs, NeighbourLists, Neighbours
from ._settings import (
    backends,
    get_instruction_set,
    get_num_threads,
    instruction_sets,
    set_instruction_set,
    set_num_threads,
)
from ._types import Kernel, Metric

__version__ = _version()

__all__ = [
    "ChamferPairs",
    "Index",
    "Kernel",
    "Metric",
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
    "progress",
    "radius",
    "radius_backward",
    "set_instruction_set",
    "set_num_threads",
    "stats",
]


# A type checker that saw `__getattr__` would take any misspelt function for a submodule.
if TYPE_CHECKING:
    from . import distributed as distributed
    from . import scipy as scipy
    from . import sklearn as sklearn
    from . import torch as torch
else:

    def __getattr__(name: str) -> _ModuleType:
        """The submodules load on first use, as they import other libraries."""
        if name in ("distributed", "scipy", "sklearn", "torch"):
            return _import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
