"""What every function accepts, converts and refuses."""

import math
import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from distance_reference import assert_exact, exact_cdist, points
from scipy.spatial import distance
from torch.autograd import forward_ad

import calipers
import calipers.scipy

pytestmark = pytest.mark.filterwarnings("ignore:.*(prototype|beta state|invariant checks)")

SQUARE = np.array([[0.0, 0.5], [0.25, 1.0]])
INDICES = np.array([[0, 1], [1, 0]])

# For each function, a call that works, and the arguments of it that hold numbers.
OPERANDS = {
    "cdist": ({"x": SQUARE, "y": SQUARE, "out": SQUARE}, {"p": 2}),
    "pdist": ({"x": SQUARE, "out": np.zeros(1)}, {"p": 2}),
    "cdist_backward": ({"grad": SQUARE, "x": SQUARE, "y": SQUARE, "dist": SQUARE}, {"p": 2}),
    "pdist_backward": ({"grad": np.ones(1), "x": SQUARE, "dist": np.ones(1)}, {"p": 2}),
    "knn": ({"x": SQUARE, "y": SQUARE, "x_lengths": np.array(2)}, {"k": 1, "p": 2}),
    "knn_backward": ({"grad": SQUARE, "x": SQUARE, "y": SQUARE, "indices": INDICES}, {"p": 2}),
    "chamfer": ({"x": SQUARE, "y": SQUARE, "y_lengths": np.array(2)}, {"p": 2}),
    "radius": ({"x": SQUARE, "y": SQUARE, "x_lengths": np.array(2)}, {"r": 1, "p": 2}),
    "radius_backward": (
        {
            "grad": np.ones(2),
            "x": SQUARE,
            "y": SQUARE,
            "offsets": np.arange(3),
            "indices": INDICES[0],
        },
        {"p": 2},
    ),
    "farthest_points": ({"x": SQUARE, "lengths": np.array(2)}, {"k": 2, "p": 2}),
    "div": ({"a": SQUARE, "b": SQUARE, "out": SQUARE}, {}),
    "cast": ({"x": SQUARE, "out": SQUARE}, {}),
    "acos": ({"x": SQUARE, "out": SQUARE}, {}),
    "acos_backward": ({"grad": SQUARE, "x": SQUARE, "out": SQUARE}, {}),
}
WITH_P = [name for name, (_, options) in OPERANDS.items() if "p" in options]
KINDS = {"arrays": np.array, "tensors": torch.tensor}


def call(name, kind, **changes):
    operands, options = OPERANDS[name]
    arguments = {key: KINDS[kind](value) for key, value in operands.items()}
    if name == "cast":
        arguments["dtype"] = arguments["x"].dtype
    return getattr(calipers, name)(**{**arguments, **options, **changes})


def masked_tensor(array):
    return torch.masked.masked_tensor(torch.tensor(array), torch.tensor(array != 0))


SPOILERS = {
    "masked array": ("masked", lambda a: np.ma.masked_equal(a, 0)),
    "masked rows": ("masked", lambda a: list(np.ma.masked_equal(np.atleast_2d(a), 0))),
    "masked constant": ("masked", lambda a: [[(1.0, np.ma.masked)]]),
    "masked tensor": ("masked", masked_tensor),
    "sparse array": ("sparse", lambda a: scipy.sparse.coo_array(np.atleast_2d(a))),
    "sparse matrix": ("sparse", lambda a: scipy.sparse.csr_matrix(np.atleast_2d(a))),
    "COO tensor": ("sparse", lambda a: torch.tensor(a).to_sparse()),
    "CSR tensor": ("sparse", lambda a: torch.tensor(np.atleast_2d(a)).to_sparse_csr()),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_masked_and_sparse_operands_are_refused(spoiler, kind):
    cause, spoil = SPOILERS[spoiler]
    if kind == "arrays" and "tensor" in spoiler:
        cause += "|cannot mix"
    for name, (operands, _) in OPERANDS.items():
        call(name, kind)
        for key, value in operands.items():
            with pytest.raises(TypeError, match=f"^{name}: ({cause})"):
                call(name, kind, **{key: spoil(value)})


@pytest.mark.parametrize("metric", ["euclidean", "braycurtis"])
@pytest.mark.parametrize(("cause", "spoil"), SPOILERS.values(), ids=SPOILERS)
def test_the_scipy_functions_refuse_them_too(cause, spoil, metric):
    for key, value in {"XA": SQUARE, "XB": SQUARE, "out": SQUARE, "w": np.ones(2)}.items():
        with pytest.raises(TypeError, match=f"^cdist: {cause}"):
            calipers.scipy.cdist(**{"XA": SQUARE, "XB": SQUARE, key: spoil(value)}, metric=metric)
    with pytest.raises(TypeError, match=f"^pdist: {cause}"):
        calipers.scipy.pdist(spoil(SQUARE), metric)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", WITH_P)
def test_a_p_that_wants_a_derivative_is_refused(name, kind):
    p = torch.nn.Parameter(torch.tensor(1.5))
    refused = pytest.raises(TypeError, match=f"^{name}: p requires a gradient")
    with refused:
        call(name, kind, p=p)
    with refused, forward_ad.dual_level():
        call(name, kind, p=forward_ad.make_dual(p.detach(), torch.tensor(1.0)))
    with torch.no_grad():
        torch.testing.assert_close(call(name, kind, p=p), call(name, kind, p=1.5))


def test_scipys_minkowski_refuses_such_a_p():
    with pytest.raises(TypeError, match=r"^pdist: p requires a gradient"):
        calipers.scipy.pdist(SQUARE, "minkowski", p=torch.tensor(1.5, requires_grad=True))


@pytest.mark.parametrize("kind", KINDS)
def test_k_must_be_an_integer(kind):
    for k in (1.5, np.float32(1.5), np.float16(1.5), np.array(1.5), torch.tensor(1.5), "1", None):
        with pytest.raises(TypeError, match=r"^knn: k is .*, but must be an integer"):
            call("knn", kind, k=k)
    for k in (np.uint8(2), np.array(2), torch.tensor(2)):
        assert call("knn", kind, k=k).indices.tolist() == INDICES.tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", OPERANDS)
def test_errors_name_the_function_that_was_called(name, kind):
    operands, options = OPERANDS[name]
    points_key = "a" if name == "div" else "x"
    faults = [{points_key: bad} for bad in (None, [[1], [1, 2]], SQUARE.astype(object), "text")]
    if name != "farthest_points":  # It has no other operand for this one to disagree with.
        faults.append({points_key: KINDS[kind](np.ones((3, 3)))})
    if "out" in operands:
        faults.append({"out": [0]})
    if "p" in options:
        faults += [{"p": -1}, {"p": [2]}, {"metric": "taxi"}, {"x": KINDS[kind](np.ones(2))}]
    for fault in faults:
        try:
            call(name, kind, **fault)
        except (TypeError, ValueError, RuntimeError) as error:
            assert str(error).startswith(f"{name}: ") and "knn: " not in str(error)[1:]
        else:  # A tensor `out` is resized.
            assert kind == "tensors" and name in ("cast", "acos")


FRAME = pd.DataFrame({"a": [0, 3, 1], "b": [0.5, 4.5, 2], "c": [True, False, True]})
FRAME_VALUES = np.array([[0, 0.5, 1], [3, 4.5, 0], [1, 2, 1]])


@pytest.mark.parametrize("frame", [FRAME, FRAME.convert_dtypes()], ids=["mixed", "nullable"])
def test_frames_of_mixed_columns(frame):
    exact = distance.cdist(FRAME_VALUES, FRAME_VALUES)
    np.testing.assert_allclose(calipers.cdist(frame), exact, rtol=1e-13)
    np.testing.assert_allclose(calipers.knn(frame, None, 3).distances, np.sort(exact), rtol=1e-13)
    assert calipers.chamfer(frame, FRAME_VALUES) == 0
    np.testing.assert_array_equal(calipers.div(frame, 2), FRAME_VALUES / 2)
    for metric in ("euclidean", "braycurtis"):
        expected = distance.pdist(FRAME_VALUES, metric)
        np.testing.assert_allclose(calipers.scipy.pdist(frame, metric), expected, rtol=1e-13)


def test_nullable_columns_keep_their_dtype_and_missing_values_are_nan():
    assert calipers.pdist(FRAME.astype("Float32")).dtype == np.float32
    big = pd.Series([2**60 + 2], dtype="Int64")
    assert calipers.div(big, 2, rounding_mode="floor").tolist() == [2**59 + 1]
    for dtype in ("Int8", "Float32", "boolean"):
        holed = pd.DataFrame({"a": [0, 1, None]}, dtype=dtype)
        np.testing.assert_array_equal(calipers.pdist(holed), [1, math.nan, math.nan])
    for kind in KINDS:
        x = KINDS[kind](SQUARE[None])
        found = calipers.knn(x, None, 1, x_lengths=pd.Series([1], dtype="Int32"))
        assert found.indices.tolist() == [[[0], [-1]]]
    with pytest.raises(TypeError, match=r"^pdist: .*dtype object"):
        calipers.pdist(FRAME.assign(name=["1", "2", "3"]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        ("float16", "bfloat16", "float32"),
        ("bfloat16", "float32", "float32"),
        ("float32", "float16", "float32"),
        ("float32", "float64", "float64"),
        ("float64", "bfloat16", "float64"),
    ],
)
def test_mixed_floats_are_promoted(first, second, common, kind):
    def make(tensor, dtype):
        if kind == "tensors":
            return tensor.to(getattr(torch, dtype))
        return tensor.numpy().astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)

    def results(x, y):
        dist, found = calipers.cdist(x, y), calipers.knn(x, y, 3)
        return (
            dist,
            found.distances,
            calipers.chamfer(x, y),
            *calipers.cdist_backward(x, x, y, 2, dist),
            *calipers.knn_backward(y, x, y, 2, found.indices),
            calipers.acos_backward(x, y),
        )

    x, y = (points(3, 3, seed=seed).tanh().bfloat16().double() * 0.5 for seed in (0, 1))
    mixed = results(make(x, first), make(y, second))
    assert_exact(mixed[0], exact_cdist(x, y))
    assert str(mixed[0].dtype).endswith(common)
    torch.testing.assert_close(mixed, results(make(x, common), make(y, common)), rtol=0, atol=0)


def test_promoted_tensors_get_gradients_of_their_own_dtype():
    x = torch.zeros(1, 2, dtype=torch.bfloat16, requires_grad=True)
    calipers.cdist(x, torch.tensor([[0.0, 4]], dtype=torch.float64)).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (torch.bfloat16, [[0, -1]])


@pytest.mark.parametrize("kind", KINDS)
def test_a_wider_grad_still_finds_the_largest_coordinate(kind):
    """In float64 the difference is not the float32 distance."""
    x = KINDS[kind](np.float32([[1, 0], [1e-9, 0]]))
    ones = KINDS[kind](np.ones((2, 2)))
    grad = calipers.pdist_backward(ones[0, :1], x, math.inf, calipers.pdist(x, math.inf))
    assert grad.tolist() == [[1, 0], [-1, 0]]
    grad, _ = calipers.cdist_backward(ones, x, None, math.inf, calipers.cdist(x, None, math.inf))
    assert grad.tolist() == [[2, 0], [-2, 0]]


AGAINST_ITSELF = [
    lambda x: calipers.cdist(x, x),
    lambda x: calipers.knn(x, None, 1),
    lambda x: calipers.knn(x, x, 1),
    lambda x: calipers.chamfer(x, x),
]


@pytest.mark.parametrize(
    "function",
    [
        *AGAINST_ITSELF,
        lambda x: calipers.scipy.cdist(x, x),
        lambda x: calipers.scipy.cdist(x, x, "correlation"),
    ],
)
def test_an_array_against_itself_is_converted_once(function):
    x = np.arange(200_000, dtype=np.int32).reshape(20, -1)
    tracemalloc.start()
    function(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * 8 * x.size


@pytest.mark.parametrize("function", AGAINST_ITSELF)
def test_a_tensor_against_itself_is_converted_once(function):
    conversions = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if args and args[0] is x and isinstance(result, torch.Tensor):
                conversions.append(func)
            return result

    x = torch.arange(6).reshape(3, 2)
    with Watch():
        function(x)
    assert len(conversions) == 1


def test_conversions_compile_without_a_break():
    def loss(a, b):
        nearest = calipers.knn(a, b, b.shape[-2] // 2, x_lengths=[4, 2]).distances[:, :2].sum()
        return nearest + calipers.cdist(a, b).sum() + calipers.chamfer(a, a.bfloat16())

    x, y = points(2, 4, 3).half(), points(2, 6, 3).double()
    compiled = torch.compile(loss, backend="eager", fullgraph=True, dynamic=True)
    assert compiled(x, y) == loss(x, y)
