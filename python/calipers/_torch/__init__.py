"""The PyTorch side. Importing it loads the adapter, which defines `torch.ops.calipers`."""

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("This part of calipers needs PyTorch: pip install 'calipers[torch]'")
    raise

from .._results import allow_in_torch_load
from .build import adapter_library

allow_in_torch_load()
torch.ops.load_library(adapter_library())

# After loading: these add shape and batching rules to the adapter's operators.
from . import distance_rules, elementwise_rules, neighbour_rules, reduction_rules  # noqa: E402, F401
from .features import counters, in_force, is_recomputing, pin, pinned, switch  # noqa: E402

__all__ = ["counters", "in_force", "is_recomputing", "pin", "pinned", "switch"]
