from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def version() -> str: ...
def num_threads() -> int: ...
def set_num_threads(threads: int, /) -> None: ...
def supported_instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def set_instruction_set(name: str, /) -> None: ...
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
) -> tuple[_Array, _Array]: ...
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
