"""Importing this lets a default `torch.load` read results, also if torch is imported later.

Their classes must be listed with `torch.serialization`. Importing that module takes seconds, so the
listing waits until someone else does.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._results import allow_in_torch_load

_SERIALIZATION = "torch.serialization"


class _ListingLoader:
    """Stands in for the module's own loader, until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        allow_in_torch_load()


class _ListingFinder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _SERIALIZATION:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                spec.loader = _ListingLoader(spec)  # type: ignore[assignment]
                return spec
        return None


if _SERIALIZATION not in sys.modules:
    sys.meta_path.insert(0, _ListingFinder())
