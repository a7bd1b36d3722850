"""Double backward passes, which the tangent kernel serves unless their sizes are extreme."""

import math
from functools import partial

import pytest
import torch
from derivative_reference import OPERATORS, pairs_of, precise_derivatives
from distance_reference import exact_cdist, points, tolerance
from support import forced, served
from torch.testing import assert_close

import calipers

NORMS = [{"p": p} for p in (0.5, 1, 1.5, 2, 2.5, 3, 4, 7.3, math.inf)] + [{"metric": "sqeuclidean"}]


def second_derivatives(function, inputs, incoming, directions):
    """The tangent of the result, and the Hessian product for each input."""
    leaves = [tensor.detach().requires_grad_() for tensor in (incoming, *inputs)]
    gradients = torch.autograd.grad(function(*leaves[1:]), leaves[1:], leaves[0], create_graph=True)
    return torch.autograd.grad(gradients, leaves, directions, materialize_grads=True)


def assert_near(found, exact, bound):
    for part, reference in zip(found, exact, strict=True):
        assert (part - reference).abs().max() <= bound * reference.abs().max()


def assert_precise(operator, x, v, weight=1.0, **metric):
    pairs = pairs_of(operator, x, **metric)
    weights = (weight * (2 + points(len(pairs), dtype=torch.float64).sin())).to(x.dtype)
    tangents, product = precise_derivatives(x, v, weights, pairs.tolist(), **metric)
    if metric.get("p") in (1, math.inf):
        product = torch.zeros_like(product)  # Finite differences leave noise in place of the zeros.
    found = second_derivatives(partial(OPERATORS[operator], **metric), [x], weights, [v])
    p = metric.get("p", 1)
    assert_near(found, (tangents, product), tolerance(x.dtype) * (p if 1 < p < math.inf else 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("metric", NORMS, ids=str)
def test_each_norm_and_operator_at_an_offset(metric, dtype):
    x, v = points(4, 3, dtype=dtype), points(4, 3, dtype=dtype, seed=1)
    offset = 0.01 / torch.finfo(dtype).eps
    first = NORMS.index(metric) % 2
    for operator in list(OPERATORS)[first::2]:
        with served("cdist_tangent"):
            assert_precise(operator, x + offset, v + offset, **metric)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("p", [1.5, 2])
def test_extreme_sizes_are_right_too(p, dtype):
    x, v = points(4, 3, dtype=dtype), points(4, 3, dtype=dtype, seed=1)
    huge, large = (torch.finfo(dtype).max ** power for power in (0.65, 0.2))
    for size, speed, weight in [
        (huge, 1, 1),
        (1 / huge, 1, 1),
        (huge, huge, 1 / huge),
        (1 / large, 1 / huge / large, huge),
        (large, huge, 1 / huge / large),
    ]:
        assert_precise("cdist", x * size, v * speed, weight, p=p)


@pytest.mark.parametrize("p", [1.7, 2, 3])
@pytest.mark.parametrize(("m", "n", "d"), [(1, 1, 2), (70, 133, 3), (5, 37, 1100), (130, 9, 67)])
@pytest.mark.parametrize("ways", [(), ("merged",)])
def test_broadcast_batches_around_the_edges_of_blocks(p, m, n, d, ways, instruction_set):
    shapes = (2, 1, m, d), (2, d, n), (2, 2, m, n)
    x, y, incoming = (points(*shape, dtype=torch.float64) for shape in shapes)
    arguments = (x, y.mT), incoming, (x.sin(), y.mT.cos())
    with served("cdist_tangent"), forced(*ways):
        found = second_derivatives(partial(calipers.cdist, p=p), *arguments)
    assert_near(found, second_derivatives(partial(exact_cdist, p=p), *arguments), 1e-12)


@pytest.mark.cpu_kernels
def test_the_bits_do_not_depend_on_the_threads():
    x, y, incoming = points(700, 20), points(600, 20), points(700, 600)
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            with served("cdist_tangent"):
                results.append(second_derivatives(calipers.cdist, (x, y), incoming, (x.sin(), y)))
    finally:
        torch.set_num_threads(threads)
    assert_close(*results, rtol=0, atol=0)
    exact = second_derivatives(exact_cdist, (x, y), incoming.double(), (x.sin(), y))
    assert_near(results[0], exact, 1e-5)


@pytest.mark.parametrize("p", [1, 1.5, 2])
def test_coincident_points_and_ignored_padding_add_nothing(p):
    x, y, incoming = points(3, 2), points(4, 2), points(3, 4)
    function = partial(calipers.cdist, p=p)
    expected = second_derivatives(function, (x, y), incoming, (x.sin(), y.cos()))[1]
    for row, weight in ((torch.full((1, 2), math.nan), 0), (x[:1], 1)):
        padded, column = torch.cat([y, row]), torch.tensor([[weight], [0.0], [0]])
        arguments = (x, padded), torch.cat([incoming, column], 1), (x.sin(), padded.cos())
        assert_close(second_derivatives(function, *arguments)[1], expected)


@pytest.mark.gpu
def test_second_derivatives_of_cuda_tensors():
    x, y, v = points(700, 70).cuda(), points(900, 70).cuda(), points(900).cuda()
    arguments = (x, y), points(700, 900).cuda(), (x.sin(), y.cos())
    for p in (1.5, 2):
        with served("cdist_tangent"):
            found = second_derivatives(partial(calipers.cdist, p=p), *arguments)
        wide = (x.double(), y.double()), *arguments[1:]
        assert_near(found, second_derivatives(partial(exact_cdist, p=p), *wide), 1e-4)
    x, y = x[:, :3], y[:, :3]
    arguments = (x, y, v), x[:, 0], (x.sin(), y.cos(), v)
    found = second_derivatives(calipers.kernel_matmul, *arguments)
    exact = second_derivatives(
        lambda x, y, v: (exact_cdist(x, y) ** 2 / -2).exp() @ v.double(), *arguments
    )
    assert_near(found, exact, 1e-4)
