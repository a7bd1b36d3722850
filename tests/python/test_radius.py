"""The radius search against brute force, and its derivatives."""

import io
import math
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from distance_reference import exact_cdist, exact_metric, points, tolerance
from search_reference import (
    DTYPES,
    EXACT_METRICS,
    KINDS,
    ROUNDED_METRICS,
    assert_lists,
    assert_same,
    given_as,
    matrix,
    plain,
    radius_lists,
    whole_points,
)
from support import served
from torch.autograd import functional, gradcheck, gradgradcheck
from torch.func import hessian, jacfwd, jacrev, vmap
from torch.testing import assert_close

import calipers

X, Y = whole_points(2, 1, 9, 3), whole_points(3, 40, 3)


def ours(kind):
    return served("radius") if kind == "tensors" else nullcontext()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", EXACT_METRICS)
def test_ties_and_the_boundary(name, kind):
    metric = EXACT_METRICS[name]
    for most in (None, 0, 3, 100):
        expected = radius_lists(X, Y, 2, most, **metric)
        for dtype in DTYPES:
            x, y = given_as(kind, X, dtype), given_as(kind, Y, dtype)
            with ours(kind):
                found = calipers.radius(x, y, 2, max_neighbours=most, **metric)
                counts = calipers.radius(x, y, 2, max_neighbours=most, count_only=True, **metric)
            assert type(found.distances) is type(counts) is type(x)
            assert found.distances.dtype == x.dtype
            assert_lists(found, expected, tolerance(getattr(torch, dtype)))
            np.testing.assert_array_equal(counts, np.diff(expected[0]).reshape(2, 3, 9))


@pytest.mark.parametrize("name", ROUNDED_METRICS)
def test_the_other_metrics(name):
    metric = ROUNDED_METRICS[name]
    x, y = plain(points(30, 20)), plain(points(200, 20))
    r = np.quantile(matrix(x, y, **metric), 0.1)
    assert_lists(calipers.radius(x, y, r, **metric), radius_lists(x, y, r, **metric), 1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_lengths_and_exclude_self(kind):
    lengths = np.array([40, 0, 7])
    real = np.arange(40) < lengths[:, None]
    allowed = real[:, :, None] & real[:, None, :] & ~np.eye(40, dtype=bool)
    found = calipers.radius(given_as(kind, Y), None, 3, exclude_self=True, x_lengths=lengths)
    assert_lists(found, radius_lists(Y, Y, 3, allowed=allowed))


@pytest.mark.parametrize("kind", KINDS)
def test_nan_is_in_no_ball_and_infinity_only_in_the_largest(kind):
    x, y = X[0, 0].copy(), Y[0].copy()
    x[2, 1], y[5, 0], y[6, 2] = math.nan, math.nan, math.inf
    for r in (0, 3, math.inf):
        found = calipers.radius(given_as(kind, x), given_as(kind, y), r)
        assert_lists(found, radius_lists(x, y, r))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shapes", ["0 3, 4 3", "4 3, 0 3", "4 0, 2 0", "0 4 3, 2 3"])
def test_empty_input(shapes, kind):
    x, y = (np.zeros(tuple(map(int, shape.split()))) for shape in shapes.split(","))
    sets = given_as(kind, x), given_as(kind, y)
    found = calipers.radius(*sets, 1)
    assert_lists(found, radius_lists(x, y, 1))
    assert calipers.radius(*sets, 1, count_only=True).shape == x.shape[:-1]
    grads = calipers.radius_backward(found.distances, *sets, 2, found.offsets, found.indices)
    assert_same(grads, sets)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("queries", "each"), [(5, 3), (256, 256), (257, 256), (2000, 40)])
def test_lists_own_just_their_memory_whether_or_not_the_first_guess_holds_them(queries, each, kind):
    line = given_as(kind, np.arange(300.0)[:, None])
    found = calipers.radius(given_as(kind, np.zeros((queries, 1))), line, each - 1)
    row = np.tile(np.arange(each), queries)
    assert_lists(found, (np.arange(queries + 1) * each, row, row))
    for part in found:
        assert (
            part.base is None
            if kind == "arrays"
            else part.untyped_storage().nbytes() == part.nbytes
        )


def test_any_strides_and_mixed_dtypes():
    x, y = X[0, 0], Y[0]
    expected = radius_lists(x, y, 3)
    backwards = y[::-1, ::-1].copy()[::-1, ::-1]
    assert_lists(calipers.radius(np.asfortranarray(x, ">f4"), backwards, np.float32(3)), expected)
    assert_lists(calipers.radius(x.astype(int).tolist(), y.astype("float16"), 3), expected, 1e-13)
    turned = torch.tensor(y.T.copy()).T
    assert_lists(calipers.radius(torch.tensor(x).int(), turned, torch.tensor(3)), expected, 1e-13)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("kind", KINDS)
def test_bad_input(kind):
    good = {"x": given_as(kind, X[0, 0]), "y": given_as(kind, Y[0]), "r": 1}
    for cause, fault in {
        "r is -1, but must be non-negative": {"r": -1},
        "r is NaN": {"r": math.nan},
        "r is '1', but must be one number": {"r": "1"},
        "r is array.*, but must be one number": {"r": np.ones(9)},
        "r requires a gradient": {"r": torch.tensor(1.0, requires_grad=True)},
        "max_neighbours is -1": {"max_neighbours": -1},
        "max_neighbours is 1.5, but must be an integer": {"max_neighbours": 1.5},
        "exclude_self needs sets of one size": {"exclude_self": True},
        "y_lengths holds 41": {"y_lengths": 41},
    }.items():
        for count_only in (False, True):
            with pytest.raises((TypeError, ValueError, RuntimeError), match=f"^radius: {cause}"):
                calipers.radius(**{**good, **fault}, count_only=count_only)


def listed_distances(x, y, found, p=2, metric="minkowski"):
    """The same pairs' distances by a formula, from a matrix that PyTorch differentiates."""
    whole = exact_cdist(x, y, p) if metric == "minkowski" else exact_metric(x, y, metric)
    return whole.flatten(0, -2)[torch.repeat_interleave(found.offsets.diff()), found.indices]


DERIVED = {
    "euclidean": (2, {}),
    "p=3": (2, {"p": 3}),
    "manhattan": (3, {"p": 1}),
    "sqeuclidean": (4, {"metric": "sqeuclidean"}),
    "cosine": (0.8, {"metric": "cosine"}),
    "canberra": (2.3, {"metric": "canberra"}),
    "inner_product": (0, {"metric": "inner_product"}),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", DERIVED)
def test_derivatives_of_the_first_two_orders(name, dtype):
    r, metric = DERIVED[name]
    flat = points(42, dtype=dtype)

    def sets(values):
        return values[:18].reshape(2, 1, 3, 3), values[18:].reshape(2, 4, 3)

    def search(values):
        return calipers.radius(*sets(values), r, y_lengths=[4, 3], **metric)

    found = search(flat)
    assert 0 < len(found.indices) < 42
    bound = 1e-4 if dtype == torch.float32 else 1e-12
    for transform in (jacrev, jacfwd, lambda f: hessian(lambda a: f(a).sin().sum())):
        with served("radius"):
            got = transform(lambda a: search(a).distances)(flat)
        expected = transform(lambda a: listed_distances(*sets(a), found, **metric))(flat.double())
        assert_close(got.double(), expected, rtol=bound, atol=bound)


def test_autograd_checks_them_too():
    x, y = (points(rows, 2, dtype=torch.float64).requires_grad_() for rows in (3, 4))

    def distances(a, b):
        return calipers.radius(a, b, 1.5).distances

    with served("radius", "radius_backward"):
        assert gradcheck(distances, (x, y), check_forward_ad=True, check_batched_grad=True)
        assert gradgradcheck(distances, (x, y), check_fwd_over_rev=True)
    for r in (0, 1.5):

        def loss(a, r=r):
            return calipers.radius(a, None, r, exclude_self=True).distances.sin().sum()

        assert_close(functional.hessian(loss, y, vectorize=True), hessian(loss)(y))


def test_rows_that_are_in_no_list_spoil_no_derivative():
    x, y = points(5, 2), points(6, 2)
    x[0], y[0] = math.nan, math.nan

    def loss(a):
        return calipers.radius(a, y, 2).distances.square().sum()

    assert hessian(loss)(x).isfinite().all()


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("kind", KINDS)
def test_radius_backward(kind):
    x, y = points(2, 5, 3).requires_grad_(), points(7, 3).requires_grad_()
    found = calipers.radius(x, y, 2, 1.5)
    grad = points(len(found.indices))
    expected = torch.autograd.grad(listed_distances(x, y, found, 1.5), (x, y), grad.double())
    grad, x, y = (given_as(kind, plain(values)) for values in (grad, x, y))
    offsets, indices = (np.repeat(part.numpy(), 2)[::2] for part in found[:2])
    got = calipers.radius_backward(grad, x, y, 1.5, offsets, indices)
    assert_close([torch.as_tensor(part) for part in got], expected)
    for cause, lists in {
        "offsets holds": (offsets[::-1], indices),
        "offsets has shape": (offsets[1:], indices),
        "indices holds": (offsets, indices + 7),
        "an operand is None": (None, indices),
    }.items():
        with pytest.raises(
            (TypeError, ValueError, RuntimeError), match=f"^radius_backward: {cause}"
        ):
            calipers.radius_backward(grad, x, y, 1.5, *lists)


def test_vmap_counts_but_cannot_list():
    x, y = points(4, 5, 3), points(2, 6, 3)
    counts = vmap(lambda a: calipers.radius(a, y, 2, count_only=True))(x)
    assert_close(counts, (exact_cdist(x[:, None], y) <= 2).sum(-1))
    with pytest.raises(RuntimeError, match=r"^radius: vmap cannot stack lists"):
        vmap(lambda a: calipers.radius(a, y, 2))(x)


def test_autocast_gives_float32():
    with torch.autocast("cpu"):
        assert calipers.radius(points(4, 3).bfloat16(), None, 1).distances.dtype == torch.float32


class Crowding(torch.nn.Module):
    def forward(self, x, y):
        found = calipers.radius(x, y, 1.5, max_neighbours=4)
        return found.distances.exp().sum(), found.indices, calipers.radius(x, y, 1, count_only=True)


def test_compile_and_export_with_a_size_that_depends_on_the_data():
    sizes = {0: torch.export.Dim("m")}, {0: torch.export.Dim("n")}
    program = torch.export.export(Crowding(), (points(5, 3), points(9, 3)), dynamic_shapes=sizes)
    torch.export.save(program, saved := io.BytesIO())
    compiled = torch.compile(Crowding(), backend="aot_eager", fullgraph=True, dynamic=True)
    for traced in (torch.export.load(saved).module(), compiled):
        for x in (points(6, 3), points(8, 3), points(6, 3) + 100):
            x, y = x.requires_grad_(), points(11, 3)
            with served("radius", "radius_backward"):
                got = traced(x, y)
                gradient = torch.autograd.grad(got[0], x)
            expected = Crowding()(x, y)
            assert_close((got, gradient), (expected, torch.autograd.grad(expected[0], x)))
