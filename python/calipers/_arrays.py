"""Tells tensors from arrays, and brings arrays into the form that the native module takes."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dense import require_dense
from ._frames import unframed

Array = NDArray[Any]


def are_tensors(*operands: object) -> bool:
    """Whether the call is PyTorch's. If torch is not imported, nobody holds a tensor."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    for operand in operands:
        if type(operand) is not np.ndarray and isinstance(operand, torch.Tensor):
            return True
    return False


def is_plain(array: Array) -> bool:
    """Whether the kernels can use the array's memory as it is."""
    dtype = array.dtype
    # A complex number is aligned to its halves, so its strides need not be whole elements.
    whole = dtype.kind != "c" or all(stride % dtype.itemsize == 0 for stride in array.strides)
    return whole and array.flags.aligned and dtype.isnative


def as_input(value: object) -> Array:
    """`value` as an array, copied only if it is unaligned or byte-swapped."""
    if type(value) is np.ndarray:
        array = value
    elif value is None:
        raise TypeError("an operand is None, but must be an array")
    else:
        require_dense(value)
        array = np.asarray(unframed(value))
    return array if is_plain(array) else array.astype(array.dtype.newbyteorder("="))


def write_into(out: object, compute: Callable[[Array], object]) -> Array:
    """Call `compute` on `out`, or on a stand-in that is then copied to it."""
    if type(out) is not np.ndarray:
        require_dense(out)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if is_plain(out):
        compute(out)
    else:
        plain = np.empty(out.shape, out.dtype.newbyteorder("="))
        compute(plain)
        out[...] = plain
    return out
