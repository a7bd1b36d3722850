"""Exact, fast pairwise distances for PyTorch and NumPy.

Functions take NumPy arrays or torch tensors and return the same kind. `enable()` reroutes
unchanged torch code. Importing this package neither imports torch nor changes it.
"""

from ._distance import cdist, cdist_backward, pdist, pdist_backward
from ._native import version as _version
from ._plugin import disable, enable, enabled, stats
from ._settings import (
    get_instruction_set,
    get_num_threads,
    instruction_sets,
    set_instruction_set,
    set_num_threads,
)

__version__ = _version()

__all__ = [
    "cdist",
    "cdist_backward",
    "disable",
    "enable",
    "enabled",
    "get_instruction_set",
    "get_num_threads",
    "instruction_sets",
    "pdist",
    "pdist_backward",
    "set_instruction_set",
    "set_num_threads",
    "stats",
]
