import math
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import scipy.spatial.distance
import torch
from distance_reference import (
    assert_exact,
    assert_gradient,
    exact_cdist,
    exact_pdist,
    gradients,
    points,
)
from support import run_python

import calipers

X, Y = points(37, 21).numpy(), points(45, 21).numpy()


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def in_records(array):
    records = np.zeros(array.shape, [("flag", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


WRITABLE_LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: (
        np.repeat(np.repeat(a, 2, 0), 3, -1)[::2, ::3] if a.ndim > 1 else a.repeat(2)[::2]
    ),
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "unaligned": unaligned,
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "records": in_records,
}
LAYOUTS = {**WRITABLE_LAYOUTS, "read-only": read_only}


@pytest.mark.parametrize("p", [0.5, 1, 2, 3.3, math.inf])
def test_agrees_with_scipy(p):
    x, y = X.astype(np.float64), Y.astype(np.float64)
    expected = scipy.spatial.distance.cdist(x, y, "minkowski", p=p)
    np.testing.assert_allclose(calipers.cdist(x, y, p), expected, rtol=1e-13)
    expected = scipy.spatial.distance.pdist(x, "minkowski", p=p)
    np.testing.assert_allclose(calipers.pdist(x, p), expected, rtol=1e-13)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(1, 4, 70), (37, 45, 21), (150, 140, 300)])
def test_any_layout_gives_the_same_bits(layout, dtype, sizes, instruction_set):
    m, n, d = sizes
    x, y, grad = (points(*s).numpy().astype(dtype) for s in ((m, d), (n, d), (m, n)))
    dist = calipers.cdist(x, y)
    assert dist.dtype == dtype
    np.testing.assert_array_equal(calipers.cdist(layout(x), layout(y)), dist)
    np.testing.assert_array_equal(calipers.pdist(layout(y)), calipers.pdist(y))
    got = calipers.cdist_backward(layout(grad), layout(x), layout(y), 2, layout(dist))
    for gradient, expected in zip(got, calipers.cdist_backward(grad, x, y, 2, dist), strict=True):
        np.testing.assert_array_equal(gradient, expected)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS.values(), ids=WRITABLE_LAYOUTS)
@pytest.mark.parametrize("sizes", [(37, 45, 21), (150, 140, 300)])
def test_out_of_any_layout_gets_the_same_bits(layout, sizes):
    x, y = points(sizes[0], sizes[2]).numpy(), points(*sizes[1:]).numpy()
    for function, inputs in (
        (calipers.cdist, (x, y)),
        (calipers.cdist, (x,)),
        (calipers.pdist, (x,)),
    ):
        expected = function(*inputs)
        out = layout(np.zeros_like(expected))
        assert function(*inputs, out=out) is out
        np.testing.assert_array_equal(out, expected)


def test_integers_and_lists_are_float64():
    big = 2**40
    for x in ([[big, 0], [big + 3, 4]], np.array([[big, 0], [big + 3, 4]])):
        assert calipers.pdist(x).dtype == np.float64
        assert calipers.cdist(x).tolist() == [[0, 5], [5, 0]]
    assert calipers.cdist(np.array([[0, 250]], np.uint8), np.array([[0, 1]], np.uint8)) == 249
    assert calipers.cdist(np.eye(2, dtype=bool), [[1, 1]], 0).tolist() == [[1], [1]]
    assert calipers.cdist(np.zeros((1, 1), np.float32), [[0.1]], 1).tolist() == [[0.1]]


def test_bfloat16_through_ml_dtypes():
    x = X.astype(ml_dtypes.bfloat16)
    got = calipers.cdist(x)
    assert got.dtype == x.dtype
    wide = x.astype(np.float64)
    np.testing.assert_allclose(got.astype(np.float64), exact_cdist(wide, wide), rtol=2**-7)


def test_batched_pdist_and_the_backward_functions():
    x, y = points(2, 1, 9, 4), points(3, 7, 4)
    assert_exact(calipers.pdist(x.numpy(), 3), exact_pdist(x, 3))
    for function, backward, exact, inputs, arguments in (
        (calipers.cdist, calipers.cdist_backward, exact_cdist, (x, y), (x.numpy(), y.numpy())),
        (
            calipers.cdist,
            calipers.cdist_backward,
            lambda a, p: exact_cdist(a, a, p),
            (x,),
            (x.numpy(), None),
        ),
        (calipers.pdist, lambda *a: [calipers.pdist_backward(*a)], exact_pdist, (x,), (x.numpy(),)),
    ):
        dist = function(*arguments, 3)
        grad = points(*dist.shape)
        expected = gradients(lambda *a, f=exact: f(*a, 3), [a.double() for a in inputs], grad)
        got = [g for g in backward(grad.numpy(), *arguments, 3, dist) if g is not None]
        for gradient, wanted in zip(got, expected, strict=True):
            assert_gradient(gradient, wanted, feeding=9, p=3)


def test_empty_sets_and_zero_columns():
    assert calipers.cdist(np.zeros((0, 3)), np.zeros((4, 3))).shape == (0, 4)
    assert calipers.cdist(np.zeros((0, 2, 3)), np.zeros((4, 3))).shape == (0, 2, 4)
    assert calipers.pdist(np.zeros((1, 3))).shape == calipers.pdist(np.zeros((0, 3))).shape == (0,)
    for p in (0, 0.5, 1, 2, math.inf):
        assert calipers.pdist(np.zeros((3, 0)), p).tolist() == [0, 0, 0]
    none = np.zeros((0, 2, 4))
    grad_x, grad_y = calipers.cdist_backward(none, np.ones((0, 2, 3)), np.ones((4, 3)), 2, none)
    assert grad_x.shape == (0, 2, 3)
    np.testing.assert_array_equal(grad_y, np.zeros((4, 3)))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"p": -1}, ValueError, "p is -1"),
        ({"p": math.nan}, ValueError, "p is nan"),
        ({"metric": "taxi"}, ValueError, "unknown metric 'taxi'"),
        ({"y": Y[:, :4]}, ValueError, "x has 21 columns, but y has 4"),
        ({"x": X[0]}, ValueError, r"x has shape \(21,\)"),
        (
            {"x": np.stack([X] * 2), "y": np.stack([Y] * 3)},
            ValueError,
            r"\(2, 37, 21\).*\(3, 45, 21\)",
        ),
        ({"x": X[(None,) * 15]}, ValueError, "17 dimensions"),
        ({"y": Y.astype(np.float64)}, TypeError, "out is float32, but x is float64"),
        ({"x": X + 1j}, TypeError, "x is complex64"),
        ({"x": X.astype(object)}, TypeError, "object"),
        ({"x": [["a"]]}, TypeError, "U1"),
        ({"x": None}, TypeError, "None"),
        ({"p": "cosine"}, TypeError, "p is 'cosine', but must be a number"),
        ({"x": torch.from_numpy(X)}, TypeError, "cannot mix tensors and ndarray"),
        (
            {"out": np.full((45, 37), 7, np.float32)},
            ValueError,
            r"\(45, 37\), but must have \(37, 45\)",
        ),
        ({"out": np.full((37, 45), 7.0)}, TypeError, "out is float64, but x is float32"),
        ({"out": read_only(np.full((37, 45), 7, np.float32))}, ValueError, "read-only"),
        ({"out": [7]}, TypeError, "not list"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, error, message):
    arguments = {"x": X, "y": Y, "out": np.full((37, 45), 7, np.float32), **arguments}
    with pytest.raises(error, match=message):
        calipers.cdist(**arguments)
    assert np.all(np.asarray(arguments["out"]) == 7)


def test_out_may_not_overlap_an_input():
    x = np.eye(3)
    with pytest.raises(ValueError, match="out overlaps x"):
        calipers.cdist(x, out=x)
    np.testing.assert_array_equal(x, np.eye(3))


def test_float_inputs_are_not_copied():
    x, out = np.ones((3000, 500), np.float32)[::2].T, np.empty((500, 500), np.float32)
    tracemalloc.start()
    calipers.cdist(x, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10


@pytest.mark.cpu_kernels
def test_the_gil_is_released():
    x, out = np.ones((1500, 300)), np.full((1500, 1501), -1.0)
    worker = threading.Thread(
        target=calipers.cdist, args=(x, np.zeros((1501, 300)), 1.7), kwargs={"out": out}
    )
    worker.start()
    saw_it_half_done = False
    while worker.is_alive():
        saw_it_half_done |= out[0, 0] > 0 > out[-1, -1]
    assert saw_it_half_done


def test_numpy_calls_do_not_import_torch():
    run_python(
        "import sys, calipers\n"
        "assert calipers.pdist([[0, 0], [3, 4]]) == 5\n"
        "calipers.disable()\n"
        "assert calipers.stats()['cdist'] == {'served': 0, 'fell_back': 0}\n"
        "assert 'torch' not in sys.modules"
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_column_major_clusters_give_the_bits_of_plain_ones(dtype):
    """Their close pairs are measured singly, from a copy of y. That is broadcast along one axis."""
    random = np.random.default_rng(0)
    labels = random.integers(10, size=(2, 3, 131))
    x = (random.normal(size=(10, 150))[labels] + random.random((2, 3, 131, 150)) / 99).astype(dtype)
    y = x[:, :1, ::-1]

    def results(x, y):
        return calipers.cdist(x, y), calipers.cdist(y), calipers.pdist(x), *calipers.knn(x, y, 9)

    scattered = results(np.asfortranarray(x), np.asfortranarray(y))
    for got, want in zip(scattered, results(x, y.copy()), strict=True):
        np.testing.assert_array_equal(got, want)
