"""What tracing and vmap need to know of the elementwise operators.

Their results have the shapes, dtypes and strides of PyTorch's own, so those serve as the fakes.
"""

from typing import Any

import torch
from torch import Tensor
from torch.library import register_autocast, register_fake, register_vmap

from .._elementwise import ROUNDING_MODES
from .batching import Dims, all_mapped_first, logical_rank, mapped_first

_ops = torch.ops.calipers


def _stand_in(operand: Tensor, is_number: bool) -> Any:
    """The operand, or a Python number of the kind that it holds."""
    if not is_number:
        return operand
    kinds = {torch.bool: True, torch.float64: 1.0, torch.complex128: 1j}
    return kinds.get(operand.dtype, 1)


@register_fake("calipers::div")
def _div_fake(a: Tensor, b: Tensor, rounding: int, numbers: list[bool]) -> Tensor:
    return torch.div(*map(_stand_in, (a, b), numbers), rounding_mode=ROUNDING_MODES[rounding])


@register_fake("calipers::cast")
def _cast_fake(x: Tensor, dtype: torch.dtype, saturate: bool) -> Tensor:
    return torch.empty_like(x, dtype=dtype)


@register_fake("calipers::acos")
def _acos_fake(x: Tensor) -> Tensor:
    return torch.acos(x)


@register_fake("calipers::acos_backward")
def _acos_backward_fake(grad: Tensor, x: Tensor) -> Tensor:
    return torch.div(grad, x)


@register_vmap("calipers::div")
def _div_vmap(
    info: Any, dims: Dims, a: Tensor, b: Tensor, rounding: int, numbers: list[bool]
) -> tuple[Tensor, int]:
    operands = [a, b]
    ranks = list(map(logical_rank, operands, dims))
    # A mapped scalar gains a dimension, which must not give it a say in the dtype.
    seen = [
        _stand_in(torch.empty([1] * min(rank, 1), dtype=operand.dtype, device="meta"), is_number)
        for operand, rank, is_number in zip(operands, ranks, numbers, strict=True)
    ]
    dtype = torch.result_type(*seen)
    fractional = dtype.is_floating_point or dtype.is_complex
    for i, dim in enumerate(dims[:2]):
        if dim is None:
            continue
        operand = operands[i]
        if ranks[i] == 0:  # Never rounded to 16 bits, and never wrapped.
            least = torch.float32 if fractional else operand.dtype
            operand = operand.to(torch.promote_types(dtype, least))
        operands[i] = mapped_first(operand, dim, info.batch_size, max(ranks))
    result = _ops.div(*operands, rounding, numbers)
    return result.to(dtype) if fractional or rounding else result, 0


@register_vmap("calipers::cast")
def _cast_vmap(
    info: Any, dims: Dims, x: Tensor, dtype: torch.dtype, saturate: bool
) -> tuple[Tensor, int | None]:
    return _ops.cast(x, dtype, saturate), dims[0]


@register_vmap("calipers::acos")
def _acos_vmap(info: Any, dims: Dims, x: Tensor) -> tuple[Tensor, int | None]:
    return _ops.acos(x), dims[0]


@register_vmap("calipers::acos_backward")
def _acos_backward_vmap(info: Any, dims: Dims, grad: Tensor, x: Tensor) -> tuple[Tensor, int]:
    return _ops.acos_backward(*all_mapped_first((grad, x), dims, info.batch_size)), 0


register_autocast("calipers::acos", "cuda", torch.float32)  # As for torch.acos.
