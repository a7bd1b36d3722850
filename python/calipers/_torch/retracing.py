"""Importing this lets a trace exchange stock's Euclidean distance and ours, below autograd.

The adapter chooses between them above autograd. These rules serve the calls that come in beneath
that choice: from a tensor subclass, or from a graph that was traced before.
"""

from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.library import register_torch_dispatch

from .._metrics import METRICS
from . import features

_aten = torch.ops.aten
_WITHOUT_PRODUCT = 2  # This is the code of compute_mode="donot_use_mm_for_euclid_dist".


@register_torch_dispatch("aten::_euclidean_dist", FunctionalTensorMode)
def _keep_exact(mode: Any, operator: Any, types: Any, points: Any, options: Any) -> Any:
    """Inductor would make a matrix product of this operator, but it calls `_cdist_forward`."""
    if (
        all(type(x) is FunctionalTensor for x in points)
        and f"cdist:{points[0].device.type}" in features.in_force()
        and not torch.onnx.is_in_onnx_export()
    ):
        operator, points = _aten._cdist_forward.default, (*points, 2.0, _WITHOUT_PRODUCT)
    return mode.__torch_dispatch__(operator, types, points, options)


@register_torch_dispatch("calipers::cdist", FunctionalTensorMode)
def _give_onnx_stock(mode: Any, operator: Any, types: Any, arguments: Any, options: Any) -> Any:
    """ONNX has no operators of ours."""
    x, y, *metric = arguments
    if torch.onnx.is_in_onnx_export() and metric == [METRICS["minkowski"], 2]:
        operator, arguments = _aten._euclidean_dist.default, (x, x if y is None else y)
    return mode.__torch_dispatch__(operator, types, arguments, options)
