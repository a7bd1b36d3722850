"""Calipers as each kind of user calls it: from torch, from NumPy and from C.

Each method binds its tensors in the user's own form, and gives the call that is to be timed.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

import calipers
from calipers._metrics import METRICS
from calipers._reductions import KERNELS

from .distances import Workload
from .machine import probes

Call = Callable[[], Any]
LOGSUMEXP = "logsumexp"

_DTYPES = {
    torch.int32: 3,
    torch.int64: 4,
    torch.float16: 9,
    torch.bfloat16: 10,
    torch.float32: 11,
    torch.float64: 12,
}


@dataclass(frozen=True)
class Python:
    name: str
    hold: Callable[[Tensor], Any]

    def _sets(self, x: Tensor, y: Tensor) -> tuple[Any, Any]:
        first = self.hold(x)
        return first, first if y is x else self.hold(y)

    def knn(self, work: Workload, x: Tensor, y: Tensor, k: int) -> Call:
        """The call gives the indices."""
        a, b = self._sets(x, y)
        return lambda: calipers.knn(a, b, k, work.p, metric=work.metric).indices

    def index(self, work: Workload, y: Tensor, k: int) -> Callable[[Tensor], Call]:
        """Builds an index now, and binds queries to it later."""
        index = calipers.Index(self.hold(y), work.p, metric=work.metric)

        def bind(x: Tensor) -> Call:
            queries = self.hold(x)
            return lambda: index.knn(queries, k).indices

        return bind

    def chamfer(self, x: Tensor, y: Tensor) -> Call:
        return partial(calipers.chamfer, *self._sets(x, y))

    def radius(self, work: Workload, x: Tensor, y: Tensor, r: float) -> Call:
        """The call gives the offsets."""
        a, b = self._sets(x, y)
        return lambda: calipers.radius(a, b, r, work.p, metric=work.metric).offsets

    def farthest_points(self, x: Tensor, k: int) -> Call:
        return partial(calipers.farthest_points, self.hold(x), k)

    def reduce(self, kind: Any, x: Tensor, y: Tensor, values: Tensor, scale: float) -> Call:
        """The values of logsumexp have one column, and its result may lack that dimension."""
        sets = self._sets(x, y)
        if kind == LOGSUMEXP:
            return partial(calipers.logsumexp, *sets, self.hold(values[:, 0]), scale=scale)
        v = self.hold(values)
        return partial(calipers.kernel_matmul, *sets, v, kernel=kind, lengthscale=scale)

    def divide(self, a: Tensor, b: Tensor, mode: Any) -> Call:
        return partial(calipers.div, self.hold(a), self.hold(b), rounding_mode=mode)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int32) for name in ("dtype", "device_type", "device_index", "rank")),
        *((name, ctypes.c_int64 * 16) for name in ("shape", "strides")),
    )


class _Metric(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int), ("p", ctypes.c_double))


def _for_c(argument: object) -> object:
    if isinstance(argument, Workload):
        return _Metric(METRICS[argument.metric], argument.p)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    if not isinstance(argument, Tensor):
        return argument
    fields = (argument.data_ptr(), _DTYPES[argument.dtype], 0, 0, argument.dim())
    return ctypes.pointer(_Tensor(*fields, tuple(argument.shape), argument.stride()))


def _c_call(function: str, *arguments: object) -> Call:
    """Calls a function of probes.cc, and gives its last argument. A Workload is its metric."""
    call = partial(getattr(probes(), function), *map(_for_c, arguments))
    # The closure keeps alive the tensors that the call has pointers to.
    return lambda: (call(), arguments[-1])[1]


def _neighbours_of(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    distances = x.new_empty(*x.shape[:-1], k)
    return distances, torch.empty_like(distances, dtype=torch.int64)


class C:
    """A call plans, takes a workspace and runs. Outputs of a known size are the caller's."""

    name = "C"

    def cdist(self, work: Workload, x: Tensor, y: Tensor) -> Call:
        out, other = calipers.cdist(x, y), None if y is x else y
        gradients: list[Tensor | None] = [None] * 3
        if work.backward:
            of_y = None if other is None else torch.empty_like(y)
            gradients = [torch.randn_like(out), torch.empty_like(x), of_y]
        return _c_call("distances", x, other, work, *gradients, out)

    def knn(self, work: Workload, x: Tensor, y: Tensor, k: int) -> Call:
        return _c_call("knn", x, y, work, *_neighbours_of(x, k))

    def index(self, work: Workload, y: Tensor, k: int) -> Callable[[Tensor], Call]:
        """There is one at a time."""
        _c_call("build_index", y, work)()
        return lambda x: _c_call("search_index", x, *_neighbours_of(x, k))

    def chamfer(self, x: Tensor, y: Tensor) -> Call:
        loss = torch.empty((), dtype=torch.float64)
        return _c_call("chamfer", x, y, *_neighbours_of(x, 1), *_neighbours_of(y, 1), loss)

    def radius(self, work: Workload, x: Tensor, y: Tensor, r: float) -> Call:
        return _c_call("radius", x, y, work, r, torch.empty(len(x) + 1, dtype=torch.int64))

    def farthest_points(self, x: Tensor, k: int) -> Call:
        return _c_call("farthest_points", x, torch.empty(*x.shape[:-2], k, dtype=torch.int64))

    def reduce(self, kind: Any, x: Tensor, y: Tensor, values: Tensor, scale: float) -> Call:
        out = x.new_empty(len(x), values.shape[1])
        if kind == LOGSUMEXP:
            return _c_call("logsumexp", x, y, values, float(scale), out)
        return _c_call("kernel_matmul", x, y, values, KERNELS[kind], float(scale), out)

    def divide(self, a: Tensor, b: Tensor, mode: Any) -> Call:
        rounding = (None, "trunc", "floor").index(mode)
        return _c_call("divide", a, b, rounding, torch.div(a, b, rounding_mode=mode))


Interface = Python | C
TORCH = Python("torch", lambda tensor: tensor)
NUMPY = Python("NumPy", Tensor.numpy)
FROM_C = C()
