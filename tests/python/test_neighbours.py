import math

import numpy as np
import pytest
import torch
from distance_reference import FLOATS, assert_exact, exact_cdist, exact_metric, gradients, points
from support import served

import calipers


def reads_data(*case):
    """A refusal that would need a synchronisation on a GPU."""
    return pytest.param(*case, marks=pytest.mark.cpu_kernels)


def padded(clouds):
    """Padding is NaN, which would show wherever it is touched."""
    batch = torch.nn.utils.rnn.pad_sequence(clouds, batch_first=True, padding_value=math.nan)
    return batch, [len(cloud) for cloud in clouds]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", [0.5, 1, 2, 3, math.inf])
def test_knn_over_broadcast_batches(dtype, p, device):
    x, y = points(2, 1, 9, 6, dtype=dtype), points(3, 70, 6, dtype=dtype)
    with served("knn"):
        distances, indices = calipers.knn(x, y, 5, p)
    exact = exact_cdist(x, y, p)
    assert (distances.dtype, indices.dtype) == (dtype, torch.int64)
    assert_exact(distances, exact.topk(5, largest=False).values, p)
    assert torch.equal(indices, exact.argsort(stable=True)[..., :5])


def test_numpy_arrays_of_any_layout_and_lists():
    x, y = points(150, 70), points(200, 70)
    expected = calipers.knn(x, y, 3)
    found = calipers.knn(np.asfortranarray(x), y.numpy().astype(">f4"), np.int64(3))
    np.testing.assert_array_equal(found.distances, expected.distances)
    np.testing.assert_array_equal(found.indices, expected.indices)
    assert calipers.knn([[0]], [[5], [-2], [2]], 2).indices.tolist() == [[1, 2]]
    grad = points(150, 3)
    got = calipers.knn_backward(grad.numpy(), x.numpy(), y.numpy(), 2, found.indices)
    wanted = gradients(lambda a, b: exact_cdist(a, b).gather(1, expected.indices), (x, y), grad)
    torch.testing.assert_close(tuple(map(torch.from_numpy, got)), wanted)


def test_exclude_self_keeps_duplicates(device):
    x = torch.tensor([[0.0], [0.0], [1.0]])
    assert calipers.knn(x, None, 2, exclude_self=True).indices.tolist() == [[1, 2], [0, 2], [0, 1]]


def test_nothing_to_find(device):
    x = points(4, 3)
    assert calipers.knn(x[:0], x, 2).indices.shape == (0, 2)
    assert calipers.knn(x, x[:0], 0).indices.shape == (4, 0)
    grads = gradients(lambda a, b: calipers.knn(a, b, 2).distances, (x[:0], x), torch.zeros(0, 2))
    assert grads[1].eq(0).all()


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
@pytest.mark.parametrize("columns", [3, 70])
def test_lengths(metric, columns, device):
    xs = [points(m, columns) for m in (300, 0, 5, 140)]
    ys = [points(n, columns, seed=1) for n in (150, 9, 2, 0)]
    (x, x_lengths), (y, y_lengths) = padded(xs), padded(ys)

    def search(a, b):
        return calipers.knn(a, b, 3, metric=metric, x_lengths=x_lengths, y_lengths=y_lengths)

    found = search(x, y)
    ones = torch.ones(4, 300, 3)
    grads = gradients(lambda a, b: search(a, b).distances, (x, y), ones)
    composed = torch.func.vjp(lambda a, b: search(a, b).distances, x, y)[1](ones)
    torch.testing.assert_close(composed, grads)
    for b, (a, c) in enumerate(zip(xs, ys, strict=True)):
        m, k = len(a), min(3, len(c))

        def exact(u, v, k=k):
            return exact_metric(u, v, metric).topk(k, largest=False)

        assert torch.equal(found.indices[b, :m, :k], exact(a, c).indices)
        for missing in ((b, slice(m, None)), (b, slice(None), slice(k, None))):
            assert found.indices[missing].eq(-1).all()
            assert found.distances[missing].isinf().all()
        wanted = gradients(lambda u, v: exact(u, v).values, (a, c), torch.ones(m, k))
        for got, real in zip(grads, wanted, strict=True):
            torch.testing.assert_close(got[b, : len(real)], real)
            assert got[b, len(real) :].eq(0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 6}, "k is 6, but y has only 5 points"),
        ({"k": -1}, "k is -1"),
        ({"k": 5, "y": None, "exclude_self": True}, "k is 5, but y has only 4"),
        ({"k": 4, "y": None, "exclude_self": True}, "each point has only 3 others"),
        ({"exclude_self": True}, "x has 4 points and y has 5"),
        reads_data({"y_lengths": [5, 6]}, "y_lengths holds 6, but y has 5 points"),
        reads_data({"x_lengths": [-1, 1]}, "x_lengths holds -1"),
        ({"x_lengths": [1, 1, 1]}, r"x_lengths has shape \(3,\)"),
        ({"p": -2}, "p is -2"),
    ],
)
@pytest.mark.parametrize(
    ("convert", "error"), [(torch.as_tensor, RuntimeError), (np.asarray, ValueError)]
)
def test_bad_input(arguments, message, convert, error):
    with pytest.raises(error, match=message):
        calipers.knn(
            **{"x": convert(points(2, 4, 3)), "y": convert(points(2, 5, 3)), "k": 1, **arguments}
        )


@pytest.mark.cpu_kernels
def test_backward_refuses_an_index_out_of_range():
    with pytest.raises(ValueError, match="indices holds 2, but y has 2 points"):
        calipers.knn_backward([[1.0]], [[0.0]], [[1.0], [2.0]], 2, [[2]])


@pytest.mark.parametrize("point_reduction", ["mean", "sum", "max"])
@pytest.mark.parametrize("batch_reduction", ["mean", "sum", None])
def test_chamfer_reductions(point_reduction, batch_reduction, device):
    xs, ys = [points(m, 3) for m in (50, 7)], [points(n, 3, seed=1) for n in (1, 31)]
    (x, x_lengths), (y, y_lengths) = padded(xs), padded(ys)

    def ours(a, b):
        reductions = {"point_reduction": point_reduction, "batch_reduction": batch_reduction}
        return calipers.chamfer(a, b, x_lengths=x_lengths, y_lengths=y_lengths, **reductions)

    def exact(a, b):
        losses = []
        for u, v, m, n in zip(a, b, x_lengths, y_lengths, strict=True):
            metric = "minkowski" if point_reduction == "max" else "sqeuclidean"
            matrix = exact_metric(u[:m], v[:n], metric)
            both = [getattr(matrix.amin(side), point_reduction)() for side in (0, 1)]
            losses.append(max(both) if point_reduction == "max" else sum(both))
        return getattr(torch.stack(losses), batch_reduction or "clone")()

    ones = torch.ones_like(exact(x, y))
    with served("chamfer", "knn_backward"):
        assert_exact(ours(x, y), exact(x, y))
        torch.testing.assert_close(gradients(ours, (x, y), ones), gradients(exact, (x, y), ones))
    of_arrays = ours(x.cpu().numpy(), y.cpu().numpy())
    assert_exact(of_arrays, exact(x, y))
    assert of_arrays.dtype == np.float32


def test_chamfer_pairs_and_a_half_precision_mean(device):
    x, y = points(2, 9, 3), points(11, 3)
    pairs = calipers.chamfer(x, y, 1, metric="minkowski", point_reduction=None)
    exact = exact_cdist(x, y, 1)
    assert torch.equal(pairs.x_indices, exact.argmin(-1))
    assert torch.equal(pairs.y_indices, exact.argmin(-2))
    assert_exact(pairs.y_distances, exact.amin(-2))
    many = torch.full((1000, 1), 16, dtype=torch.float16)
    assert calipers.chamfer(many, many[:1] * 0) == 512


def test_chamfer_derivatives(device):
    inputs = [points(*shape, dtype=torch.float64).requires_grad_() for shape in ((2, 4, 3), (5, 3))]
    assert torch.autograd.gradcheck(calipers.chamfer, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(calipers.chamfer, inputs, check_fwd_over_rev=True)


def test_vmap_and_compile(device):
    x, y, lengths = points(3, 8, 2), points(9, 2), torch.tensor([8, 2, 5])

    def loss(a, length):
        nearest = calipers.knn(a, y, 2).distances.sum((-1, -2))
        return nearest + calipers.chamfer(a, y, x_lengths=length, batch_reduction=None)

    (expected,) = gradients(lambda a: loss(a, lengths), (x,), torch.ones(3))
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(x, lengths), expected)
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    torch.testing.assert_close(
        gradients(lambda a: compiled(a, lengths), (x,), torch.ones(3))[0], expected
    )


@pytest.mark.cpu_kernels
def test_many_queries_for_the_nearest_of_a_few_padded_points():
    """The two sets change places in that search, and their lengths must follow."""
    random = np.random.default_rng(0)
    x, y = random.random((3, 500, 9)), random.random((3, 3, 9))
    indices = calipers.knn(x, y, 1, x_lengths=[500, 100, 40], y_lengths=[3, 2, 0]).indices[..., 0]
    exact = np.linalg.norm(x[:, :, None] - y[:, None], axis=-1)
    np.testing.assert_array_equal(indices[0], exact[0].argmin(-1))
    np.testing.assert_array_equal(indices[1, :100], exact[1, :100, :2].argmin(-1))
    assert (indices[1, 100:] == -1).all() and (indices[2] == -1).all()
    with pytest.raises(ValueError, match="y_lengths holds 4, but y has 3 points"):
        calipers.knn(x, y, 1, y_lengths=[4, 1, 1])
