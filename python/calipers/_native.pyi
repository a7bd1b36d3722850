from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def version() -> str: ...
def has_cuda() -> bool: ...
def num_threads() -> int: ...
def set_num_threads(threads: int, /) -> None: ...
def supported_instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def set_instruction_set(name: str, /) -> None: ...
def set_progress_listener(listener: Callable[[str, float], object] | None) -> None: ...
def raise_pending_exception() -> None: ...
def div(a: _Array | complex, b: _Array | complex, rounding: int, out: _Array | None) -> _Array: ...
def cast(x: _Array, saturate: bool, out: _Array) -> None: ...
def acos(x: _Array, out: _Array | None) -> _Array: ...
def acos_backward(grad: _Array, x: _Array, out: _Array | None) -> _Array: ...
def cdist(x: _Array, y: _Array | None, metric: int, p: float, out: _Array | None) -> _Array: ...
def pdist(x: _Array, metric: int, p: float, out: _Array | None) -> _Array: ...
def cdist_backward(
    grad: _Array,
    x: _Array,
    y: _Array | None,
    metric: int,
    p: float,
    dist: _Array,
    grad_x: _Array,
    grad_y: _Array | None,
) -> None: ...
def pdist_backward(
    grad: _Array, x: _Array, metric: int, p: float, dist: _Array, grad_x: _Array, /
) -> None: ...
def scaled_cdist(
    x: _Array, y: _Array | None, scales: _Array, metric: int, p: float, out: _Array
) -> None: ...
def scaled_pdist(x: _Array, scales: _Array, metric: int, p: float, out: _Array, /) -> None: ...
def knn(
    x: _Array,
    y: _Array,
    x_lengths: _Array | None,
    y_lengths: _Array | None,
    metric: int,
    p: float,
    k: int,
    exclude_self: bool,
    self_offset: int | None,
    mask: _Array | None,
    index: _Array | None,
) -> tuple[_Array, _Array]: ...
def radius(
    x: _Array,
    y: _Array,
    x_lengths: _Array | None,
    y_lengths: _Array | None,
    metric: int,
    p: float,
    r: float,
    max_neighbours: int | None,
    exclude_self: bool,
    self_offset: int | None,
    mask: _Array | None,
    index: _Array | None,
) -> tuple[_Array, _Array, _Array]: ...
def radius_offsets(
    x: _Array,
    y: _Array,
    x_lengths: _Array | None,
    y_lengths: _Array | None,
    metric: int,
    p: float,
    r: float,
    max_neighbours: int | None,
    exclude_self: bool,
    self_offset: int | None,
    mask: _Array | None,
    index: _Array | None,
) -> _Array: ...
def chamfer(
    x: _Array, y: _Array, x_lengths: _Array | None, y_lengths: _Array | None, metric: int, p: float
) -> tuple[_Array, _Array, _Array, _Array]: ...
def knn_backward(
    grad: _Array,
    x: _Array,
    y: _Array,
    metric: int,
    p: float,
    indices: _Array,
    grad_x: _Array,
    grad_y: _Array,
    /,
) -> None: ...
def radius_backward(
    grad: _Array,
    x: _Array,
    y: _Array,
    metric: int,
    p: float,
    offsets: _Array,
    indices: _Array,
    grad_x: _Array,
    grad_y: _Array,
    /,
) -> None: ...
def farthest_points(
    x: _Array, lengths: _Array | None, metric: int, p: float, k: int, start: int
) -> _Array: ...
def reduce(operands: tuple[object, ...], /) -> _Array: ...
def reduce_backward(
    operands: tuple[object, ...], grad: _Array, out: _Array | None, gradients: tuple[_Array, ...]
) -> None: ...
def index_size(y: _Array, metric: int, p: float, /) -> int: ...
def build_index(y: _Array, metric: int, p: float, index: _Array, /) -> None: ...
