"""The PyTorch side. Importing it loads the adapter, which defines `torch.ops.calipers`."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note("This part of calipers needs PyTorch: pip install 'calipers[torch]'")
    raise

from . import adapter_calls  # noqa: F401
from .build import load_adapter

load_adapter()

# After loading: these add shape and batching rules to the adapter's operators.
from . import distance_rules, elementwise_rules, neighbour_rules, reduction_rules  # noqa: E402, F401
from .features import counters, in_force, is_recomputing, pin, pinned, switch  # noqa: E402

__all__ = ["counters", "in_force", "is_recomputing", "pin", "pinned", "switch"]
