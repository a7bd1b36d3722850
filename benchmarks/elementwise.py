"""The elementwise workloads: as unchanged torch code, and through NumPy."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

import calipers

from .harness import Case, Contender

Call = Callable[[], object]
Draw = Callable[[torch.dtype], Tensor]
Workload = Callable[[Draw, Draw], Call]  # Takes the makers of its first and second operand.

FLOOR = 0.95
SHAPES = {"8": (2, 4), "64K": (256, 256), "8M": (2048, 4096)}
LAYOUTS = ("row broadcast", "column broadcast", "transposed", "one transposed", "sliced")


def values(shape: tuple[int, int], dtype: torch.dtype) -> Tensor:
    """Nonzero, and in the domain of acos if they are floats."""
    if dtype.is_floating_point or dtype.is_complex:
        return (torch.rand(shape, dtype=dtype if dtype.is_complex else None) * 0.9 + 0.05).to(dtype)
    return torch.randint(1, 127, shape).to(dtype)


def operand(shape: tuple[int, int], layout: str, second: bool, dtype: torch.dtype) -> Tensor:
    rows, columns = shape
    if layout == "transposed" or (layout == "one transposed" and second):
        return values((columns, rows), dtype).T
    if layout == "sliced":
        return values((rows, 2 * columns), dtype)[:, ::2]
    if layout.endswith("broadcast") and second:
        return values((1, columns) if layout.startswith("row") else (rows, 1), dtype)
    return values(shape, dtype)


def division(dtype: str, mode: str | None = None, by: float | str | None = None) -> Workload:
    def prepare(first: Draw, second: Draw) -> Call:
        divisor = by if isinstance(by, int | float) else second(getattr(torch, by or dtype))
        return partial(torch.div, first(getattr(torch, dtype)), divisor, rounding_mode=mode)

    return prepare


def cast(source: str, target: str) -> Workload:
    return lambda first, _: partial(first(getattr(torch, source)).to, getattr(torch, target))


def acos(dtype: str) -> Workload:
    return lambda first, _: first(getattr(torch, dtype)).acos


def acos_with_gradient(dtype: str) -> Workload:
    def prepare(first: Draw, _: Draw) -> Call:
        x, grad = first(getattr(torch, dtype)).requires_grad_(), first(getattr(torch, dtype))
        return lambda: torch.autograd.grad(x.acos(), x, grad)

    return prepare


FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("uint8", "int16", "int32", "int64")
CASTS = [
    *(("float32", to) for to in ("bfloat16", "float16", "float64", "int32", "uint8", "bool")),
    *((source, "float32") for source in ("bfloat16", "float16", "float64", "int64", "uint8")),
    ("float32", "float8_e4m3fn"),
    ("float8_e5m2", "bfloat16"),
    ("float16", "bfloat16"),
    ("float64", "float16"),
    ("int64", "int32"),
    ("bool", "int8"),
    ("float32", "complex64"),
]
WORKLOADS: dict[str, Workload] = {
    **{f"{dtype} / {dtype}": division(dtype) for dtype in (*FLOATS, "int32", "complex64")},
    **{f"{dtype} / number": division(dtype, by=2.5) for dtype in ("float32", "bfloat16", "uint8")},
    "float32 / int64": division("float32", by="int64"),
    **{f"{dtype} // {dtype}": division(dtype, "floor") for dtype in (*FLOATS, *INTEGERS)},
    **{f"{dtype} // number": division(dtype, "floor", 7) for dtype in ("int32", "int64")},
    **{f"{dtype} trunc": division(dtype, "trunc") for dtype in ("float32", "int32", "int64")},
    **{f"{source} to {target}": cast(source, target) for source, target in CASTS},
    **{f"acos {dtype}": acos(dtype) for dtype in FLOATS},
    **{
        f"acos {dtype} with backward": acos_with_gradient(dtype)
        for dtype in ("float32", "bfloat16")
    },
}
BINARY_IN_EVERY_LAYOUT = ("float32 / float32", "int32 // int32")
UNARY_IN_EVERY_LAYOUT = ("float32 to bfloat16", "float32 to float64", "acos float32")


def against_stock(name: str, call: Call) -> Case:
    ours = Contender("Calipers", call, calipers.enable)
    return Case(name, ours, [Contender("PyTorch", call, calipers.disable)], FLOOR)


def torch_case(name: str, shape: tuple[int, int], layout: str, size: str = "") -> Case:
    draws = (partial(operand, shape, layout, second) for second in (False, True))
    size = size or f"{shape[0]}x{shape[1]}"
    return against_stock(f"{name}, {size}, {layout}", WORKLOADS[name](*draws))


def torch_cases(size: str) -> Iterator[Case]:
    rows = [(name, "contiguous") for name in WORKLOADS]
    rows += [(name, layout) for name in BINARY_IN_EVERY_LAYOUT for layout in LAYOUTS]
    rows += [
        (name, layout) for name in UNARY_IN_EVERY_LAYOUT for layout in ("transposed", "sliced")
    ]
    return (torch_case(name, SHAPES[size], layout, size) for name, layout in rows)


def training_step() -> Call:
    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2)
    optimizer = torch.optim.Adam(model.parameters())
    x, y = torch.randn(2, 8, 64, 128)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16):
            loss = torch.nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def bystander_cases() -> Iterator[Case]:
    """Code that passes through the replaced operators on its way to something else."""
    x = torch.rand(8)
    calls: dict[str, Call] = {
        "x * 2.5": partial(torch.mul, x, 2.5),
        "mean": x.mean,
        "copy in the same dtype": partial(x.to, x.dtype, copy=True),
        "move to another device": partial(x.to, "meta"),
        "sparse / number": partial(torch.div, x.to_sparse(), 2),
        "complex acos": x.to(torch.complex64).acos,
        "acos, recording": x.clone().requires_grad_().acos,
        "transformer step under autocast": training_step(),
    }
    return (against_stock(name, call) for name, call in calls.items())


def bandwidth_cases() -> Iterator[Case]:
    """Out of cache, into memory that is already mapped, beside a copy of as many bytes."""
    a, b, out = (values((4096, 4096), torch.float32) for _ in range(3))
    half = out.bfloat16()
    calls: dict[str, tuple[Call, tuple[Tensor, ...]]] = {
        "div": (partial(calipers.div, a, b, out=out), (a, b, out)),
        "floor div": (partial(calipers.div, a, b, rounding_mode="floor", out=out), (a, b, out)),
        "cast to bfloat16": (partial(calipers.cast, a, half.dtype, out=half), (a, half)),
        "acos": (partial(calipers.acos, a, out=out), (a, out)),
        "acos_backward": (partial(calipers.acos_backward, a, b, out=out), (a, b, out)),
    }
    for name, (call, tensors) in calls.items():
        source, target = torch.ones(2, sum(tensor.nbytes for tensor in tensors) // 8)
        copy = Contender("copy", partial(target.copy_, source))
        yield Case(f"{name}, float32, 16M", Contender("Calipers", call), [copy], 0.85)


def numpy_cases() -> Iterator[Case]:
    for size in ("64K", "8M"):
        x, y = np.random.default_rng(0).random((2, math.prod(SHAPES[size])), np.float32) + 0.01
        whole = (y * 1000).astype(np.int64)
        floor = partial(calipers.div, rounding_mode="floor")
        calls: dict[str, tuple[Call, Call]] = {
            "float32 / float32": (partial(calipers.div, x, y), partial(np.divide, x, y)),
            "float32 // float32": (partial(floor, x, y), partial(np.floor_divide, x, y)),
            "int64 // int64": (
                partial(floor, whole, whole),
                partial(np.floor_divide, whole, whole),
            ),
            "float32 to float16": (partial(calipers.cast, x, "f2"), partial(x.astype, "f2")),
            "acos float32": (partial(calipers.acos, x / 2), partial(np.arccos, x / 2)),
        }
        for name, (ours, peer) in calls.items():
            yield Case(f"{name}, {size}", Contender("Calipers", ours), [Contender("NumPy", peer)])
