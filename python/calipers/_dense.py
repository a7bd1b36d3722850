"""Refuses masked and sparse input, which a conversion to plain memory would misread."""

import sys
from typing import Any

import numpy as np

SEQUENCES = (list, tuple)

_PLAIN = frozenset({np.ndarray, bool, int, float, complex, *np.sctypeDict.values()})


def require_dense(value: object) -> None:
    """Raise if `value`, or anything in its nested lists, is masked or sparse."""
    if type(value) in _PLAIN:
        return
    if isinstance(value, SEQUENCES):
        for item in value:
            if type(item) not in _PLAIN and not (
                type(item) is list and _PLAIN.issuperset(map(type, item))
            ):
                require_dense(item)
    elif isinstance(value, loaded_class("torch", "Tensor")):
        require_dense_tensor(value)
    elif isinstance(value, loaded_class("numpy.ma", "MaskedArray")):
        raise TypeError("masked arrays are not supported; fill or drop the masked values")
    elif isinstance(
        value, (loaded_class("scipy.sparse", "sparray"), loaded_class("scipy.sparse", "spmatrix"))
    ):
        raise TypeError(f"sparse input ({type(value).__name__}) is not supported; use .toarray()")


def require_dense_tensor(tensor: Any) -> None:
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor and isinstance(tensor, torch.masked.MaskedTensor):
        raise TypeError("masked tensors are not supported; fill or drop the masked values")
    if tensor.is_nested:
        raise TypeError("nested tensors are not supported; pad them")
    if tensor.layout != torch.strided:
        raise TypeError(
            f"sparse or opaque input ({tensor.layout}) is not supported; use .to_dense()"
        )


def loaded_class(module: str, name: str) -> Any:
    """A class for `isinstance`. If its module is not imported, nothing is an instance."""
    return getattr(sys.modules.get(module), name, ())
