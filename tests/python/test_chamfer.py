"""Chamfer's defaults, 16-bit clouds and clouds without rows."""

import math
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch
from distance_reference import assert_exact, exact_cdist, points
from scipy.spatial.distance import cdist, directed_hausdorff
from support import served
from torch.fx.experimental.proxy_tensor import make_fx

import calipers

both_kinds = pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
X, Y = points(20, 3).double().numpy(), points(13, 3, seed=1).double().numpy()


@both_kinds
def test_max_is_the_hausdorff_distance(convert):
    exact = max(directed_hausdorff(X, Y)[0], directed_hausdorff(Y, X)[0])
    for options, power in (({}, 1), ({"metric": "sqeuclidean"}, 2)):
        got = calipers.chamfer(convert(X), convert(Y), point_reduction="max", **options)
        assert float(got) == pytest.approx(exact**power, rel=1e-13)


@both_kinds
@pytest.mark.parametrize("p", [0.5, 1, 3, math.inf])
def test_another_p_needs_no_metric(convert, p):
    exact = cdist(X, Y, "minkowski", p=p)
    got = calipers.chamfer(convert(X), convert(Y), p)
    assert float(got) == pytest.approx(exact.min(0).mean() + exact.min(1).mean(), rel=1e-13)


@both_kinds
def test_a_float16_mean_survives_a_square_that_overflows(convert):
    x, y = np.zeros((2, 100, 3), np.float16)
    x[0, 0] = 300
    loss = calipers.chamfer(convert(x), convert(y))
    assert (loss, loss.dtype) == (900, convert(x).dtype)
    assert calipers.chamfer(convert(x), convert(y), x_lengths=50) == 1800


def test_a_bfloat16_loss_is_rounded_once():
    x, y = (cloud.astype(ml_dtypes.bfloat16) for cloud in (X, Y))
    exact = cdist(x.astype(float), y.astype(float), "sqeuclidean")
    loss = calipers.chamfer(x, y)
    assert loss.dtype == x.dtype
    assert loss == (exact.min(0).mean() + exact.min(1).mean()).astype(x.dtype)


def test_float16_derivatives_neither_overflow_nor_underflow(device):
    x = torch.zeros(4096, 1, dtype=torch.float16)
    x[0] = 1024
    y, tangent = torch.zeros_like(x[:1]), x / 16
    _, slope = torch.func.jvp(lambda a: calipers.chamfer(a, y), (x,), (tangent,))
    assert slope == 2 * 1024 * 64 / 4096
    x.requires_grad_()
    (grad,) = torch.autograd.grad(calipers.chamfer(x, y), x, x.new_tensor(2**-14))
    assert grad[0] == 2 * 1024 / 4096 * 2**-14


@both_kinds
@pytest.mark.parametrize(("dtype", "power"), [(np.float32, 126), (np.float64, 1022)])
def test_a_mean_survives_whatever_overflows_before_it(convert, dtype, power):
    def loss(x, **options):
        y = np.array([[-(2.0 ** (power // 2))], [0]], dtype)  # The first is never the nearest.
        got = calipers.chamfer(convert(x.astype(dtype)), convert(y), one_way=True, **options)
        assert got.dtype == convert(y).dtype
        return got.tolist()

    far, outlier = np.full((64, 1), 2.0 ** (power // 2)), np.zeros((64, 1))
    outlier[0] = 8 * far[0]
    assert loss(outlier) == 2.0**power  # A square overflows,
    assert loss(far) == loss(far, x_lengths=9) == 2.0**power  # or the sum over points,
    assert loss(far[:, None]) == 2.0**power  # or that over batches.
    assert loss(far**2, p=1) == 2.0**power
    assert loss(np.stack([outlier, 1 / far]), batch_reduction=None) == [2.0**power, 2.0**-power]
    assert loss(far, point_reduction="sum") == math.inf


def test_a_bfloat16_mean_and_its_gradient_survive_a_square_that_overflows_float32():
    x = torch.zeros(256, 1, dtype=torch.bfloat16)
    x[0] = 2.0**66
    loss = calipers.chamfer(x.requires_grad_(), torch.zeros_like(x[:1]))
    assert loss == 2.0 ** (2 * 66 - 8)
    assert torch.autograd.grad(loss, x)[0].flatten().tolist() == [2.0 ** (1 + 66 - 8)] + [0] * 255


@pytest.mark.parametrize("mode", ["real", "symbolic"])
def test_make_fx_traces_the_loss(mode):
    x, y = points(4, 5, 3), points(4, 6, 3, seed=1)

    def losses(a, b):
        return calipers.chamfer(a, b) + torch.vmap(calipers.chamfer)(a, b)

    assert torch.equal(make_fx(losses, tracing_mode=mode)(x, y)(2 * x, y), losses(2 * x, y))


def test_autocast_gives_float32():
    x = points(5, 3).bfloat16()
    with torch.autocast("cpu"):
        assert calipers.chamfer(x, -x).dtype == torch.float32


@both_kinds
@pytest.mark.parametrize(("m", "n"), [(0, 4), (4, 0), (0, 0)])
@pytest.mark.parametrize("lengths", [False, True])
def test_a_cloud_without_rows(convert, m, n, lengths):
    x, y = convert(np.ones((2, m, 3), np.float32)), convert(np.ones((n, 3), np.float32))
    options = {"x_lengths": [m, 0], "y_lengths": n} if lengths else {}
    for reduction in ("mean", "sum", "max"):
        loss = calipers.chamfer(x, y, point_reduction=reduction, batch_reduction=None, **options)
        assert (loss.tolist(), loss.dtype) == ([0, 0], x.dtype)
    pairs = calipers.chamfer(x, y, point_reduction=None, **options)
    assert [result.tolist() for result in pairs] == [
        [[value] * rows] * 2 for rows in (m, n) for value in (math.inf, -1)
    ]


@pytest.mark.parametrize("metric", [None, "cosine"])
def test_a_cloud_without_rows_has_zero_derivatives(metric, device):
    def loss(a, b):
        return calipers.chamfer(a, b, metric=metric)

    clouds = torch.ones(2, 0, 3, requires_grad=True), points(2, 4, 3).requires_grad_()
    zeros = tuple(map(torch.zeros_like, clouds))
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    for function in (loss, compiled, lambda a, b: torch.vmap(loss)(a, b).sum()):
        torch.testing.assert_close(torch.autograd.grad(function(*clouds), clouds), zeros)
    assert torch.func.jvp(loss, clouds, clouds)[1] == 0
    assert not torch.func.hessian(loss, 1)(*clouds).any()


def test_a_cloud_whose_size_depends_on_data_compiles():
    def loss(a):
        return calipers.chamfer(a[a[:, 0] > 0], a, point_reduction="sum")

    x = points(9, 3)
    assert torch.compile(loss, backend="eager", fullgraph=True)(x) == loss(x)


@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.numpy], ids=["tensors", "arrays"])
def test_one_way(convert):
    x, y, lengths = points(2, 7, 3), points(2, 9, 3), [9, 4]
    nearest = torch.stack([exact_cdist(x[i], y[i, :n]).amin(-1) for i, n in enumerate(lengths)])
    one_way = partial(calipers.chamfer, convert(x), one_way=True)
    for reduction, expected in {
        "mean": nearest.square().mean(),
        "sum": nearest.square().sum(-1).mean(),
        "max": nearest.amax(-1).mean(),
    }.items():
        assert_exact(one_way(convert(y), y_lengths=lengths, point_reduction=reduction), expected)
    pairs = one_way(convert(y), y_lengths=lengths, point_reduction=None)
    assert_exact(pairs.x_distances, nearest.square())
    assert pairs[2:] == (None, None)
    assert one_way(convert(y[:, :0])) == 0
    assert (one_way(convert(y[:, :0]), point_reduction=None).x_indices == -1).all()


def test_one_way_has_gradients_and_does_not_search_back():
    x, y = points(7, 3).requires_grad_(), points(9, 3).requires_grad_()
    both_ways = calipers.stats()["chamfer"]
    with served("knn", "knn_backward"):
        got = torch.autograd.grad(calipers.chamfer(x, y, one_way=True), (x, y))
    assert calipers.stats()["chamfer"] == both_ways
    expected = torch.autograd.grad(exact_cdist(x, y).amin(-1).square().mean(), (x, y))
    torch.testing.assert_close(got, expected)
