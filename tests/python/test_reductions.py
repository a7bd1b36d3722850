"""kernel_matmul and logsumexp, as users call them."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
from reduction_reference import (
    KERNELS,
    dense_kernel_matmul,
    kernel_pair,
    log_pair,
    with_gradients,
)
from support import forced, served, taken, took
from torch.func import grad, hessian, jacfwd, jacrev, vmap
from torch.testing import assert_close

import calipers

METRICS = [{"metric": name} for name in ("sqeuclidean", "cosine", "inner_product", "canberra")]
METRICS += [{"metric": "minkowski", "p": p} for p in (1, 1.7, 2, math.inf)]


def tensors(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(len(shapes))
    return [torch.randn(shape, generator=generator, dtype=dtype) for shape in shapes]


def small_case(name):
    """Our function, its definition, and inputs for both."""
    x, y, values, scale = tensors((4, 2), (5, 2), (5, 2), (2,))
    if name in KERNELS:
        return *kernel_pair(name), (x, y, values, scale.abs() + 0.5)
    return *log_pair(metric=name), (x, y, values[:, 0], scale[0])


@pytest.mark.parametrize("ways", [("direct", "merged"), ("tree", "pair lanes"), ("product",)])
def test_values_and_gradients_on_each_route(ways, instruction_set):
    x, y, v, bias, each = tensors((2, 1, 131, 3), (2, 150, 3), (150, 5), (2, 2, 150), (3,))
    with forced(*ways), served("reduce", "reduce_backward"), taken(*ways):
        for kernel in KERNELS:
            for lengthscale in (each.abs() / 4, each[0].abs()):
                ours, dense = (with_gradients(f, x, y, v, lengthscale) for f in kernel_pair(kernel))
                assert_close(ours, dense, rtol=1e-11, atol=1e-11)
        for options in METRICS:
            ours, dense = (with_gradients(f, x, y, bias, 9 * each[0]) for f in log_pair(**options))
            assert_close(ours, dense, rtol=1e-11, atol=1e-11)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("wanted", [(0, 1, 2), (0, 1), (0, 2)])
@pytest.mark.parametrize(("m", "n"), [(250, 300), (300, 250)])
def test_one_pass_gives_the_gradients_of_both_sides(wanted, m, n, instruction_set):
    *inputs, grad = tensors((m, 40), (n, 40), (n, 3), (m, 3))
    leaves = [inputs[place].requires_grad_() for place in wanted]
    with took("mirrored"):
        found = torch.autograd.grad(calipers.kernel_matmul(*inputs, lengthscale=6), leaves, grad)
    dense = torch.autograd.grad(dense_kernel_matmul(*inputs, "gaussian", 6), leaves, grad)
    assert_close(found, dense, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("ways", [("direct",), ("tree",)])
@pytest.mark.parametrize(("m", "n"), [(9, 20), (20, 9)])
def test_a_nan_beside_the_points_reaches_their_gradients(ways, m, n, instruction_set):
    """It may be in the incoming gradient, in v or in the bias."""
    for function in (calipers.kernel_matmul, calipers.logsumexp):
        for spoilt in (2, 3):
            x, y, values, grad = given = tensors((m, 3), (n, 3), (n,), (m,))
            given[spoilt][4] = math.nan
            leaves = x.requires_grad_(), y.requires_grad_()
            with forced(*ways):
                of_x, of_y = torch.autograd.grad(function(x, y, values), leaves, grad)
            own, other = (of_y, of_x) if spoilt == 2 else (of_x, of_y)
            assert own[4].isnan().all() and other.isnan().all()


@pytest.mark.parametrize("ways", [("direct", "mirrored"), ("product", "mirrored")])
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (131, 3), (1003, 1)])
def test_a_set_against_itself_computes_each_pair_once(ways, rows, width, instruction_set):
    x, v = tensors((2, rows, 5), (rows, width))
    with forced(*ways), taken("mirrored"):
        for kernel in ("gaussian", "energy"):
            found = calipers.kernel_matmul(x, None, v, kernel=kernel)
            assert_close(found, dense_kernel_matmul(x, x, v, kernel), rtol=1e-11, atol=1e-11)
        assert torch.equal(found, calipers.kernel_matmul(x, x.clone(), v, kernel="energy"))
        y = x.clone()
        y[-1, -1, -1] += 1
        assert_close(calipers.kernel_matmul(x, y, v), dense_kernel_matmul(x, y, v))


def test_gradients_keep_their_accuracy_at_an_offset_where_boxes_are_skipped():
    x, y, v, bias = tensors((900, 2), (800, 2), (800, 1), (800,), dtype=torch.float32)
    x, y = x + 3000, y + 3000
    for (ours, dense), values, scale in (
        (kernel_pair("gaussian"), v, torch.tensor([0.03, 0.05])),
        (kernel_pair("matern32"), v, torch.tensor(0.02)),
        (log_pair(), bias, torch.tensor(50.0)),
    ):
        with forced("tree"), taken("skipped"):
            got = with_gradients(ours, x, y + 2**-12, values, scale)
        exact = with_gradients(dense, *(t.double() for t in (x, y + 2**-12, values, scale)))
        for part, reference in zip(got, exact, strict=True):
            assert (part - reference).abs().max() <= 3e-5 * reference.abs().max()


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_gradients_at_extreme_scales(size):
    x, y, v = tensors((9, 3), (11, 3), (11, 1), dtype=torch.float32)
    inputs = x * size, y * size, v, torch.tensor(size)
    ours, dense = kernel_pair("matern52")
    exact = with_gradients(dense, *(tensor.double() for tensor in inputs))
    for part, reference in zip(with_gradients(ours, *inputs), exact, strict=True):
        assert (part - reference).abs().max() <= 1e-5 * reference.abs().max()


@pytest.mark.parametrize("name", [*KERNELS, "sqeuclidean", "minkowski", "cosine"])
def test_forward_mode_and_higher_derivatives(name):
    ours, dense, inputs = small_case(name)
    everything = tuple(range(4))
    assert_close(jacfwd(ours, everything)(*inputs), jacrev(dense, everything)(*inputs))
    losses = [lambda *a, f=f: f(*a).sin().sum() for f in (ours, dense)]
    expected = hessian(losses[1], everything)(*inputs)
    assert_close(hessian(losses[0], everything)(*inputs), expected)
    for strategy in ("reverse-mode", "forward-mode"):
        options = {"vectorize": True, "outer_jacobian_strategy": strategy}
        assert_close(torch.autograd.functional.hessian(losses[0], inputs, **options), expected)
    thirds = [jacrev(hessian(loss, 3), 0)(*inputs) for loss in losses]
    assert_close(*thirds)


def test_a_matern_kernel_is_curved_where_points_coincide():
    point = torch.zeros(1, 1, dtype=torch.float64)
    for kernel, curvature in {"gaussian": -1, "matern32": -3, "matern52": -5 / 3}.items():
        found = hessian(
            lambda x, k=kernel: calipers.kernel_matmul(x, point, point + 1, kernel=k).sum()
        )
        assert found(point).item() == pytest.approx(curvature)


@pytest.mark.parametrize("ways", [("direct",), ("tree",), ("merged",)])
@pytest.mark.parametrize("name", ["laplace", "sqeuclidean"])
def test_padding_adds_nothing_to_any_derivative(name, ways):
    ours, _, (x, y, values, scale) = small_case(name)
    call = calipers.kernel_matmul if name in KERNELS else calipers.logsumexp
    options = {"kernel": name} if name in KERNELS else {}
    options |= {"x_lengths": [3, 4, 0], "y_lengths": [2, 0, 5]}

    def padded(x, y, values, scale):
        spoilt = [
            torch.cat([t, t.detach() * math.nan]).expand(3, -1, *t.shape[1:])
            for t in (x, y, values)
        ]
        out = call(*spoilt, **options, **{"lengthscale" if name in KERNELS else "scale": scale})
        empty = 0 if name in KERNELS else -math.inf
        assert (out[1:] == empty).all() and (out[0, 3:] == empty).all()
        return out[0, :3].sin().sum()

    def plain(x, y, values, scale):
        return ours(x[:3], y[:2], values[:2], scale).sin().sum()

    def derivatives(loss):
        inputs = [t.detach().requires_grad_() for t in (x, y, values, scale)]
        first = torch.autograd.grad(loss(*inputs), inputs, create_graph=True)
        second = torch.autograd.grad(sum(part.square().sum() for part in first), inputs)
        return *first, *second

    with forced(*ways):
        got = derivatives(padded)
    assert_close(got, derivatives(plain))


@pytest.mark.parametrize("ways", [("direct",), ("tree",)])
def test_ignored_rows_and_points_that_are_left_out_add_nothing(ways):
    x, y, bias, scale = tensors((4, 2), (5, 2), (5,), ())
    wide_x, wide_y = (torch.cat([t, torch.tensor([[math.nan, 0], [0, math.inf]])]) for t in (x, y))
    wide_bias = torch.cat([bias, torch.full((2,), -math.inf)])
    for function, others in (
        (log_pair()[0], (wide_y, wide_bias)),
        (kernel_pair("matern32")[0], (y, bias)),
    ):
        with forced(*ways):
            out, *got = with_gradients(
                lambda *a, f=function: f(*a)[:4], wide_x, *others, scale.abs()
            )
        expected = with_gradients(function, x, y, bias, scale.abs())
        assert_close([out, got[0][:4], got[1][:5], got[2][:5], got[3]], expected)
        assert not got[0][4:].any() and not got[1][5:].any()


@pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor])
def test_empty_and_infinite_sums(kind):
    x, y = kind(np.ones((2, 3))), kind(np.zeros((4, 3)))
    assert calipers.logsumexp(x, y[:0]).tolist() == [-math.inf] * 2
    assert calipers.logsumexp(x, y, kind(np.full(4, -math.inf))).tolist() == [-math.inf] * 2
    assert calipers.logsumexp(x, y, kind(np.array([0, math.inf, 0, 0]))).tolist() == [math.inf] * 2
    assert math.isnan(calipers.logsumexp(x, y, kind(np.array([0, math.nan, 0, 0])))[0])
    assert calipers.logsumexp(x[:, :0], y[:, :0]).tolist() == [math.log(4)] * 2
    assert calipers.kernel_matmul(x, y[:0], y[:0]).tolist() == [[0] * 3] * 2
    assert calipers.kernel_matmul(x[:0], y, y).shape == (0, 3)
    assert calipers.kernel_matmul(x, y, y[:, :0]).shape == (2, 0)
    for kernel in KERNELS[:4]:
        assert (
            calipers.kernel_matmul(x * math.inf, y, y + 1, kernel=kernel).tolist() == [[0] * 3] * 2
        )


def test_arrays_as_users_hold_them():
    rng = np.random.default_rng(0)
    x, v = rng.integers(-3, 4, (40, 3)), rng.integers(0, 2, 40)
    expected = calipers.kernel_matmul(x.astype(float), x.astype(float), v.astype(float))
    unaligned = np.frombuffer(b"\0" + x.astype(float).tobytes(), float, offset=1).reshape(x.shape)
    for points in (
        x,
        x.tolist(),
        np.asfortranarray(x, float),
        unaligned,
        np.repeat(x * 1.0, 2, 1)[:, ::2],
    ):
        for values in (v, v.tolist(), v.astype(bool), (v[::-1] * 1.0)[::-1]):
            np.testing.assert_array_equal(calipers.kernel_matmul(points, None, values), expected)
    assert calipers.kernel_matmul(x.astype(np.float32), None, v).dtype == np.float32
    # The batches may come from the values or the lengthscales alone.
    both = calipers.kernel_matmul(x, None, np.stack([v, 2 * v])[..., None], lengthscale=[[1], [1]])
    np.testing.assert_allclose(both[..., 0], [expected, 2 * expected])
    np.testing.assert_array_equal(calipers.kernel_matmul(x[None], None, v[None]), expected[None])


@pytest.mark.parametrize("name", ["matern52", "minkowski"])
def test_array_gradients_are_those_of_autograd(name):
    ours, _, (x, y, values, scale) = small_case(name)
    x = torch.stack([x, -x])
    out, *expected = with_gradients(ours, x, y, values, scale)
    arrays = [
        t.numpy()
        for t in (torch.arange(out.numel() * 1.0, dtype=out.dtype).cos().view_as(out), x, y, values)
    ]
    if name in KERNELS:
        got = calipers.kernel_matmul_backward(*arrays, kernel=name, lengthscale=scale.numpy())
    else:
        got = calipers.logsumexp_backward(*arrays, metric=name, scale=scale.item())
    assert_close([torch.from_numpy(part) for part in got], expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bits_are_summed_in_float32_and_rounded_once(dtype):
    x, y, v = (t.to(dtype) for t in tensors((30, 4), (300, 4), (300,)))
    for function, scale in ((kernel_pair("gaussian")[0], 1.0), (log_pair()[0], 20.0)):
        narrow = with_gradients(function, x, y, v, torch.tensor(scale))
        wide = [t.float().requires_grad_() for t in (x, y, v, torch.tensor(scale))]
        out = function(*wide)
        weights = torch.arange(30, dtype=dtype).cos().float()
        expected = out, *torch.autograd.grad(out, wide, weights)
        for got, reference in zip(narrow, expected, strict=True):
            assert torch.equal(got, reference.to(got.dtype))
    array = x.float().numpy().astype(np.float16 if dtype == torch.float16 else ml_dtypes.bfloat16)
    assert calipers.logsumexp(array, None).tolist() == calipers.logsumexp(x, None).tolist()
    with torch.autocast("cpu"):
        assert calipers.logsumexp(x, y).dtype == torch.float32


@pytest.mark.parametrize("name", ["gaussian", "sqeuclidean"])
def test_vmap_compile_and_export(name):
    ours, dense, inputs = small_case(name)
    for mapped in range(4):
        dims = tuple(0 if place == mapped else None for place in range(4))
        stacked = [
            t if dim is None else torch.stack([t, 2 * t])
            for t, dim in zip(inputs, dims, strict=True)
        ]
        got, expected = (
            vmap(grad(lambda *a, f=f: f(*a).sin().sum(), (0, 1, 2, 3)), dims)(*stacked)
            for f in (ours, dense)
        )
        assert_close(got, expected)

    expected = with_gradients(dense, *inputs)
    for dynamic in (False, True):
        compiled = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=dynamic)
        with served("reduce", "reduce_backward"):
            assert_close(with_gradients(compiled, *inputs), expected)
    with_number = torch.compile(ours, backend="aot_eager", fullgraph=True)
    for number in (0.5, 0.7):
        assert_close(with_number(*inputs[:3], number), dense(*inputs[:3], number))

    class Module(torch.nn.Module):
        def forward(self, x, y, values, scale):
            return ours(x, y, values, scale)

    assert_close(torch.export.export(Module(), inputs).module()(*inputs), expected[0])


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor])
def test_bad_input(kind):
    x, y, v = kind(np.ones((2, 3))), kind(np.ones((4, 3))), kind(np.ones(4))
    errors = TypeError, ValueError, RuntimeError
    for cause, arguments, options in (
        ("unknown kernel 'rbf'; expected one of gaussian", (x, y, v), {"kernel": "rbf"}),
        ("lengthscale is 0, but must be positive", (x, y, v), {"lengthscale": 0}),
        ("lengthscale is -2", (x, y, v), {"lengthscale": [1, -2, 1]}),
        ("lengthscale is nan", (x, y, v), {"lengthscale": math.nan}),
        ("lengthscale has 2 entries", (x, y, v), {"lengthscale": [1, 2]}),
        ("v has 3 rows, but y has 4", (x, y, v[:3]), {}),
        ("v is None", (x, y, None), {}),
        ("x has 3 columns, but y has 2", (x, y[:, :2], v), {}),
        ("y_lengths holds 5", (x, y, v), {"y_lengths": 5}),
    ):
        with pytest.raises(errors, match=f"^kernel_matmul: {cause}"):
            calipers.kernel_matmul(*arguments, **options)
    for cause, bias, options in (
        ("bias has 2 rows, but y has 4", v[:2], {}),
        ("bias is one number", kind(np.array(1.0)), {}),
        ("scale is inf, but must be finite", v, {"scale": math.inf}),
        ("scale has 3 entries", v, {"scale": [1, 2, 3]}),
        ("unknown metric", v, {"metric": "l2"}),
    ):
        with pytest.raises(errors, match=f"^logsumexp: {cause}"):
            calipers.logsumexp(x, y, bias, **options)


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
def test_a_scale_that_float32_cannot_hold_is_kept(convert):
    x, v = convert(np.zeros((1, 1), np.float32)), convert(np.ones(1, np.float32))
    for power in (-80, 80):
        got = calipers.logsumexp(x, x + 2.0**power, scale=4.0**-power)
        assert (got.tolist(), got.dtype) == ([-1], x.dtype)
    got = calipers.kernel_matmul(x, x + 2.0**120, v, kernel="energy", lengthscale=[2.0**130])
    assert (got.tolist(), got.dtype) == ([-(2.0**-10)], x.dtype)


def test_a_scale_that_float32_cannot_hold_has_gradients():
    x = np.zeros((1, 1), np.float32)
    gradients = calipers.logsumexp_backward([1], x, x + 2.0**80, scale=2.0**-160)
    assert [part.item() for part in gradients] == [2.0**-79, -(2.0**-79), 1, -(2.0**160)]
    assert gradients[0].dtype == np.float32
    query = torch.zeros(1, 1, requires_grad=True)
    logs = calipers.logsumexp(query, torch.full((1, 1), 2.0**80), scale=2.0**-160)
    assert torch.autograd.grad(logs, query)[0] == 2.0**-79
