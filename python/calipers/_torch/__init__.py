"""The PyTorch side. Importing it loads the adapter, which defines `torch.ops.calipers`."""

import re

try:
    import torch
    import torch.compiler.config
except ModuleNotFoundError as error:
    error.add_note("This part of calipers needs PyTorch: pip install 'calipers[torch]'")
    raise

from .. import _native
from .build import adapter_library

torch.ops.load_library(adapter_library())

# After loading: these add shape and batching rules to the adapter's operators.
from . import distance_rules, elementwise_rules, neighbour_rules  # noqa: E402, F401


def switch(operators: dict[str, bool]) -> None:
    for name, on in operators.items():
        torch.ops.calipers._switch(name, on)
    # torch.compile's disk cache must not mix up graphs that were traced with and without us.
    tag = re.sub(r"<calipers.*?>", "", torch.compiler.config.cache_key_tag)
    if active := [name for name, on in operators.items() if on]:
        tag += f"<calipers {_native.version()} {' '.join(active)}>"
    torch.compiler.config.cache_key_tag = tag


def counters() -> dict[str, tuple[int, int]]:
    return {name: (served, fell) for name, (served, fell) in torch.ops.calipers._counters().items()}
