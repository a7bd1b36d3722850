"""PyTorch's own OpInfo samples and error inputs, with the plug-in off and on.

Importing them changes PyTorch's global state, so this folder runs in a process of its own. Each
difference that `expected` lets through is in docs/differences.md.
"""

import math
from contextlib import nullcontext

import pytest
import torch
from distance_reference import assert_gradient
from elementwise_reference import DTYPES
from support import outcome, served
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db

import calipers

pytestmark = pytest.mark.filterwarnings("ignore:.*(experimental|imaginary part|was resized)")

CASTS = "to bool byte char short int long half bfloat16 float double cfloat cdouble"
# The name in calipers.stats() of each OpInfo.
COUNTERS = {
    "cdist": "cdist",
    "nn.functional.pdist": "pdist",
    "acos": "acos",
    **dict.fromkeys(["div", "true_divide", "floor_divide"], "div"),
    **dict.fromkeys(CASTS.split(), "cast"),
}
OPS = [op for op in op_db if op.name in COUNTERS]
DISTANCES = ("cdist", "pdist")
HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32, torch.float64)


def is_fractional(dtype):
    return dtype.is_floating_point or dtype.is_complex


def cases(admits=lambda op, dtype: True):
    return [
        pytest.param(op, dtype, id=f"{op.full_name}-{name}")
        for op in OPS
        for name in DTYPES
        if admits(op, dtype := getattr(torch, name))
    ]


def call(function, sample, **options):
    return function(sample.input, *sample.args, **sample.kwargs, **options)


def converted(sample, change):
    """The sample with `change` made to each tensor."""
    return sample.transform(lambda x: change(x) if isinstance(x, torch.Tensor) else x)


def reference_samples(op, dtype):
    if op.supports_dtype(dtype, "cpu") or COUNTERS[op.name] not in ("div", "acos"):
        return list(op.reference_inputs("cpu", dtype))
    # PyTorch cannot make samples in some of the dtypes that it has no arithmetic for.
    like = torch.float32 if is_fractional(dtype) else torch.uint8
    return [converted(sample, lambda x: x.to(dtype)) for sample in op.sample_inputs("cpu", like)]


def is_ours(op, sample, result):
    """Whether our kernel must be the one that made this result."""
    match COUNTERS[op.name]:
        case "cast":
            return result.dtype != sample.input.dtype
        case "acos":
            return not result.is_complex()
        case "cdist" | "pdist":
            return sample.input.dtype in FLOATS
    return True


def expected(op, sample, dtype):
    """Stock's outcome; or, where it lacks the dtype or rounds early, its result in a wider one."""
    stock = outcome(call, op.op, sample)
    rounds = op.name == "floor_divide" or sample.kwargs.get("rounding_mode")
    if dtype in HALVES and (rounds or COUNTERS[op.name] in DISTANCES):
        wide = call(op.op, converted(sample, torch.Tensor.float))
    elif dtype in (torch.uint16, torch.uint32, torch.uint64) and rounds:
        wide = call(op.op, converted(sample, torch.Tensor.long))
    else:
        return stock
    return wide.to(dtype) if stock is NotImplementedError else stock.copy_(wide)


def assert_alike(op, sample, got, want):
    assert (got.dtype, got.shape, got.stride()) == (want.dtype, want.shape, want.stride())
    x = sample.input
    to_integer = not (is_fractional(want.dtype) or want.dtype == torch.bool)
    if COUNTERS[op.name] == "cast" and is_fractional(x.dtype) and to_integer:
        defined = (x.real if x.is_complex() else x).double().abs() < 2**31
        got = got.where(defined, want)
    if not torch.equal(got, want):
        assert_close(got, want, equal_nan=True)


@pytest.mark.parametrize(("op", "dtype"), cases())
def test_values_strides_dtypes_and_errors(op, dtype):
    samples = reference_samples(op, dtype)
    assert samples
    for sample in samples:
        want = expected(op, sample, dtype)
        ours = isinstance(want, torch.Tensor) and is_ours(op, sample, want)
        with calipers.enabled(), served(COUNTERS[op.name]) if ours else nullcontext():
            got = outcome(call, op.op, sample)
        if isinstance(want, type):
            assert got is want, sample
        else:
            assert_alike(op, sample, got, want)


@pytest.mark.parametrize(
    ("op", "dtype"), cases(lambda op, dtype: op.supports_out and op.supports_dtype(dtype, "cpu"))
)
def test_out_and_in_place(op, dtype):
    def results(sample, kind):
        shape = call(op.op, sample).shape
        for out in (torch.empty(0, dtype=kind), torch.empty(*shape, 2, dtype=kind)[..., 0]):
            yield outcome(call, op.op, sample, out=out)
        yield outcome(call, op.inplace_variant, converted(sample, torch.clone))

    for sample in op.sample_inputs("cpu", dtype):
        want = expected(op, sample, dtype)
        stock = list(results(sample, want.dtype))
        with calipers.enabled():
            ours = list(results(sample, want.dtype))
            with served(COUNTERS[op.name]) if is_ours(op, sample, want) else nullcontext():
                call(op.op, sample, out=torch.empty_like(want))
        for got, like in zip(ours, stock, strict=True):
            if isinstance(like, type):
                assert got is like, sample
            else:
                assert_alike(op, sample, got, like.copy_(want))


def gradients(op, sample):
    sample = converted(sample, lambda x: x.detach().requires_grad_(x.requires_grad))
    inputs = [x for x in (sample.input, *sample.args) if getattr(x, "requires_grad", False)]
    result = call(op.op, sample)
    grad = (torch.arange(result.numel()) % 7 - 3).view(result.shape).to(result.dtype)
    return torch.autograd.grad(result, inputs, grad, materialize_grads=True)


def steepest_slope(x, y=None, p=2, _mode=None):
    """Of any distance by any coordinate. The promise is for p >= 1, where that is at most 1."""
    if not 0 < p < 1:
        return 1
    sizes = (x.unsqueeze(-2) - (x if y is None else y).unsqueeze(-3)).detach().abs()
    slopes = (torch.linalg.vector_norm(sizes, p, -1, keepdim=True) / sizes) ** (1 - p)
    return max(slopes[sizes > 0].tolist(), default=1)


def feeding(op, sample, exact):
    """The pairs of each point, times the largest incoming gradient and the steepest slope."""
    points, wide = max(math.prod(exact.shape[:-1]), 1), converted(sample, torch.Tensor.double)
    return 3 * call(steepest_slope, wide) * call(op.op, wide).numel() / points


def is_differentiable(op, dtype):
    listed = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    return listed or (dtype in HALVES and COUNTERS[op.name] in DISTANCES)


@pytest.mark.parametrize(("op", "dtype"), cases(is_differentiable))
def test_gradients(op, dtype):
    name = COUNTERS[op.name]
    own_backward = name in (*DISTANCES, "acos") and dtype in FLOATS
    with served(f"{name}_backward") if own_backward else nullcontext():
        for sample in op.sample_inputs("cpu", dtype, requires_grad=True):
            # Stock's own gradients of these cancel, so it computes in float64.
            wide = (
                converted(sample, lambda x: x.double().requires_grad_()) if own_backward else sample
            )
            want = gradients(op, wide)
            with calipers.enabled():
                got = gradients(op, sample)
            for x, exact in zip(got, want, strict=True):
                assert x.dtype == (dtype if own_backward else exact.dtype)
                if name in DISTANCES and dtype in HALVES:
                    # The promise is relative to what feeds an element, as its terms may cancel.
                    assert_gradient(x, exact, feeding=feeding(op, sample, exact))
                else:
                    assert_close(x, exact.to(x.dtype), equal_nan=True)


def test_error_inputs():
    """PyTorch has few. The other tests meet most errors, in the dtypes that stock refuses."""
    listed = [op for op in op_db if op.name in (*COUNTERS, "__rdiv__") and op.error_inputs_func]
    errors = [(op, error) for op in listed for error in op.error_inputs("cpu")]
    assert errors
    for op, error in errors:
        with calipers.enabled(), pytest.raises(error.error_type, match=error.error_regex):
            call(op.op, error.sample_input)
