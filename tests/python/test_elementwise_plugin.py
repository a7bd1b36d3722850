"""Unchanged torch code under enable(), against stock PyTorch."""

import itertools
import operator
import random

import pytest
import torch
from elementwise_reference import DTYPES
from support import outcome, served
from torch.testing import assert_close

import calipers

pytestmark = pytest.mark.filterwarnings("ignore:.*(experimental|imaginary part|was resized)")

TYPES = [getattr(torch, name) for name in DTYPES]
MODES = [None, "trunc", "floor"]


def assert_as_stock(call, *names):
    want = call()
    for _ in ("planned", "cached"):
        with calipers.enabled(), served(*names):
            got = call()
        assert_close(got, want, equal_nan=True)
        assert got.stride() == want.stride()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("default", [torch.float32, torch.float64])
def test_promotion_table(mode, default):
    operands = [torch.ones(shape, dtype=dtype) for dtype in TYPES for shape in ((2,), ())]
    pairs = list(itertools.product([*operands, True, 1, 1.0, 1 + 0j], repeat=2))
    torch.set_default_dtype(default)
    try:
        wanted = [outcome(torch.div, *pair, rounding_mode=mode) for pair in pairs]
        with calipers.enabled():
            for pair, want in zip(pairs, wanted, strict=True):
                if isinstance(want, torch.Tensor):
                    with served("div"):
                        assert_close(torch.div(*pair, rounding_mode=mode), want, msg=str(pair))
                    continue
                got = outcome(torch.div, *pair, rounding_mode=mode)
                if isinstance(got, torch.Tensor):  # Stock lacks the kernel.
                    assert (want, got.dtype) == (NotImplementedError, torch.result_type(*pair))
                else:
                    assert got is want, pair
    finally:
        torch.set_default_dtype(torch.float32)


def strided(generator, shape, dtype):
    order = generator.sample(range(len(shape)), len(shape))
    steps = [generator.choice([1, 1, 1, 2]) for _ in shape]
    sizes = [generator.choice([size, size, size, 1]) for size in shape]
    base = (torch.rand([sizes[d] * steps[d] for d in order]) + 1).to(dtype)
    view = base.permute([order.index(d) for d in range(len(shape))])
    view = view[tuple(slice(None, None, step) for step in steps)]
    return view.expand(shape) if generator.random() < 0.5 else view


def test_strides_are_stocks():
    generator = random.Random(0)
    for _ in range(1000):
        shape = generator.choices([0, 1, 2, 3, 4], [1, 6, 6, 6, 6], k=generator.randrange(6))
        a = strided(generator, shape, generator.choice([torch.float32, torch.int32]))
        b = strided(generator, shape[generator.randrange(2) :], torch.float32)
        for name, call in [
            ("div", lambda a=a, b=b: a / b),
            ("div", lambda a=a: a // 2),
            ("div", lambda a=a, b=b: torch.div(b, a, out=torch.empty(0, dtype=torch.float64))),
            ("acos", lambda a=a: a.acos()),
            ("cast", lambda a=a: a.double()),
            ("cast", lambda a=a: a.to(torch.int8, memory_format=torch.contiguous_format)),
        ]:
            assert_as_stock(call, name)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("div", lambda x: x.div_(3)),
        ("div", lambda x: x.div_(x)),
        ("div", lambda x: x.div_(0.1, rounding_mode="trunc")),
        ("div", lambda x: operator.ifloordiv(x, 0.1)),
        ("div", lambda x: x[:, :2].div_(x[:, 2:])),
        ("div", lambda x: x._lazy_clone().div_(x)),
        ("div", lambda x: torch.floor_divide(x, 0.1, out=torch.empty(4, 3).T)),
        ("div", lambda x: torch.div(2, x, rounding_mode="floor", out=torch.empty(7))),
        ("acos", lambda x: x.acos_()),
        ("acos", lambda x: torch.acos(x, out=torch.empty(0, dtype=torch.float64))),
        ("cast", lambda x: x.view(1, 3, 2, 2).to(torch.half, memory_format=torch.channels_last)),
    ],
)
def test_in_place_and_out(name, call):
    assert_as_stock(lambda: call(torch.linspace(-0.93, 0.87, 12).view(3, 4)), name)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.div(x, 2, rounding_mode="up"),
        lambda x: x.div_(2),
        lambda x: x // x[:3],
        lambda x: x[1:].floor_divide_(x[:-1]),
        lambda x: x[:1].floor_divide_(x),
        lambda x: x[:1].expand(4).floor_divide_(2),
        lambda x: x.floor_divide_(torch.tensor([2, 2, 2, 0])),
        lambda x: x.acos_(),
    ],
)
def test_errors_are_stocks_and_write_nothing(call):
    want = outcome(call, torch.full((4,), 8))
    x = torch.full((4,), 8)
    with calipers.enabled(), pytest.raises(want):
        call(x)
    assert x.tolist() == [8] * 4


def test_what_is_not_served_goes_to_stock():
    z = torch.tensor([0.5 + 1j, 0.25j])
    calls = [
        lambda: (torch.eye(3).to_sparse() / 2).double().to_dense(),
        lambda: z.conj().to(torch.complex128),
        lambda: z.conj().imag.double() / z.conj().imag,
        lambda: torch.ones([1] * 17) / 2,
        lambda: z.acos(),
        lambda: z.to("meta", torch.complex128),
    ]
    wanted = [call() for call in calls]
    before = calipers.stats()
    with calipers.enabled():
        assert_close([call() for call in calls], wanted)
    for name in ("div", "cast", "acos"):
        assert calipers.stats()[name]["fell_back"] > before[name]["fell_back"]


def test_a_cached_plan_checks_its_new_data(plugin):
    x = torch.arange(1, 10)
    unaligned = torch.frombuffer(bytearray(b"\0" + x.numpy().tobytes()), dtype=x.dtype, offset=1)
    for divisor in (2, 3, 2):
        want = [value // divisor for value in range(1, 10)]
        assert (x // divisor).tolist() == (unaligned // divisor).tolist() == want
    x[:4].clone().floor_divide_(x[:4])
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:4].floor_divide_(x[1:5])
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        x[:4].floor_divide_(x[:4] - 1)
    assert x.tolist() == list(range(1, 10))


def test_enable_can_be_limited():
    x = torch.rand(3)
    before = calipers.stats()
    with calipers.enabled(["div"]), served("div"):
        (x / x).double().acos()
    assert all(calipers.stats()[name] == before[name] for name in ("cast", "acos"))


def test_where_stock_is_wrong(plugin):
    lowest = torch.full((3,), -(2**63))
    with served("div", "cast"):
        assert torch.equal(torch.div(lowest, -1, rounding_mode="trunc"), lowest)
        assert (torch.full((67,), 274.0).bfloat16() // 3 == 91).all()
        assert torch.tensor(1 + 2.0**-11 + 2.0**-40, dtype=torch.float64).half() > 1
    for scalar in (200, torch.tensor(200)):
        with pytest.raises(RuntimeError, match="200 overflows int8"):
            torch.ones(2, dtype=torch.int8) // scalar


def test_transformer_trains_alike_under_autocast():
    def losses():
        torch.manual_seed(0)
        model = torch.nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True)
        optimizer = torch.optim.Adam(model.parameters(), 3e-3)
        x, y = torch.randn(2, 8, 16, 32)
        for _ in range(12):
            with torch.autocast("cpu", torch.bfloat16):
                loss = torch.nn.functional.mse_loss(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()

    want = list(losses())
    with calipers.enabled(), served("div"):
        casts = calipers.stats()["cast"]["served"]
        got = list(losses())
    assert calipers.stats()["cast"]["served"] > casts
    assert got[-1] < got[0]
    assert got == pytest.approx(want, rel=1e-3)
