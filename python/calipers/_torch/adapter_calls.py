"""Importing this defines the operators through which the adapter calls Python (python_calls.h)."""

import torch
from torch._subclasses import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from .. import _native


def _is_traced_for_pytorch(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, FunctionalTensor | FakeTensor) and not torch.onnx.is_in_onnx_export()


_library = torch.library.Library("calipers", "FRAGMENT")
for _schema, _kernel in {
    "_raise_pending_exception() -> ()": _native.raise_pending_exception,
    "_inside_grad_wrapper(Tensor tensor) -> Tensor": torch._C._functorch.get_unwrapped,
    "_is_traced_for_pytorch(Tensor tensor) -> bool": _is_traced_for_pytorch,
}.items():
    _library.impl(_library.define(_schema), _kernel, "CPU")
