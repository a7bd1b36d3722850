"""The functions on tensors, loaded with torch on first use.

An import statement in each caller would cost a quarter of a tiny call.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["distance", "elementwise", "index", "neighbours", "operands", "reductions"]

if TYPE_CHECKING:
    from ._torch import distance, elementwise, index, neighbours, operands, reductions
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in __all__:
            raise AttributeError(name)
        module = globals()[name] = import_module(f"._torch.{name}", __package__)
        return module
