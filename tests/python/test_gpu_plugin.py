"""Unchanged torch code on CUDA tensors."""

import pytest
import torch
from distance_reference import assert_exact, exact_cdist, exact_pdist, gradients, points
from support import served
from torch.testing import assert_close

import calipers

pytestmark = pytest.mark.gpu


def served_counts():
    return {name: count["served"] for name, count in calipers.stats().items()}


@pytest.fixture
def plugin():
    with calipers.enabled(devices=("cpu", "cuda")):
        yield


def test_a_gpu_is_rerouted_only_on_request():
    x = 30000 + torch.arange(30.0, device="cuda")[:, None]
    with calipers.enabled(devices="cuda"), served("cdist", "pdist"):
        assert "cdist" in calipers.enabled_operators("cuda")
        assert torch.cdist(x, x)[0, :5].tolist() == [0, 1, 2, 3, 4]
        assert_exact(torch.pdist(x), exact_pdist(x))
    before = served_counts()
    with calipers.enabled():
        (torch.cdist(x, x).sum() / torch.pdist(x)).acos().half()
    assert served_counts() == before


@pytest.mark.parametrize("p", [1, 2, 3])
def test_gradients_and_transforms(p, plugin):
    x, y, incoming = (points(*shape).cuda() for shape in ((40, 5), (30, 5), (40, 30)))
    with served("cdist", "cdist_backward"):
        got = gradients(lambda x, y: torch.cdist(x, y, p), (x + 1000, y + 1000), incoming)
        mapped = torch.vmap(lambda x: torch.cdist(x, y, p))(x.reshape(2, 20, 5))
    wide = (x + 1000).double(), (y + 1000).double()
    want = gradients(lambda x, y: exact_cdist(x, y, p), wide, incoming)
    assert_close([part.double() for part in got], want, rtol=0, atol=1e-4)
    assert_exact(mapped.reshape(40, 30), exact_cdist(x, y, p))


def test_a_compiled_function_is_exact(plugin):
    x = 30000 + torch.arange(30.0, device="cuda")[:, None]
    with served("cdist"):
        found = torch.compile(lambda x: torch.cdist(x, x + 1), backend="aot_eager")(x)
    assert found[0, :3].tolist() == [1, 2, 3]


def elementwise(a, b):
    quotient = (a / b).div_(3)
    torch.div(a, b, rounding_mode="trunc", out=(truncated := torch.empty_like(a)))
    return [quotient, truncated, a // 0.3, 2 / b, a.long() // 2, a.tanh().acos(), a.half(), a.cpu()]


def test_the_other_operators_are_rerouted_on_request():
    a, b = points(50, 7).cuda(), points(7).cuda()
    want = elementwise(a, b)
    with calipers.enabled(devices=("cpu", "cuda")):
        before = served_counts()
        got = elementwise(a, b)
        assert all(served_counts()[name] > before[name] for name in ("div", "cast", "acos"))
        with served("acos_backward"):
            gradients(torch.acos, [a.tanh()], a)
        with pytest.raises(RuntimeError, match="same device"):
            a / b.cpu()
    assert_close(got, want)
    before = served_counts()
    assert_close(elementwise(a, b), want, rtol=0, atol=0)
    assert served_counts() == before


def test_each_device_has_its_own_switch():
    x = points(30, 3)
    for device, other in (("cpu", "cuda"), ("cuda", "cpu")):
        with calipers.enabled(devices=device):
            with served("cdist"):
                torch.cdist(x.to(device), x.to(device))
            before = served_counts()
            ones = torch.ones((), device=other)
            gradients(
                lambda x: torch.cdist(x, x[:3]).sum() + torch.pdist(x).sum(), [x.to(other)], ones
            )
            assert served_counts() == before


@pytest.mark.parametrize("ours", [False, True])
def test_autocast_gives_the_dtypes_of_stock(ours):
    x = points(30, 3).cuda().tanh().half()
    module = calipers if ours else torch
    with calipers.enabled(devices="cuda"), torch.autocast("cuda"), served("cdist", "pdist", "acos"):
        results = module.cdist(x, x), module.pdist(x), module.acos(x)
    assert [result.dtype for result in results] == [torch.float32] * 3


def test_a_wrong_number_for_a_scale_is_refused():
    x = points(3, 2).cuda()
    with pytest.raises(RuntimeError, match="lengthscale is -1, but must be positive"):
        calipers.kernel_matmul(x, x, x, lengthscale=[1, -1])
