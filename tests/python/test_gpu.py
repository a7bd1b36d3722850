"""What only CUDA tensors show: streams, graphs, memory, mixed devices and sizes past 2^31."""

import math
from functools import partial

import pytest
import torch
from distance_reference import assert_exact, exact_cdist, points
from support import served
from torch.testing import assert_close

import calipers

pytestmark = pytest.mark.gpu
assert_same = partial(assert_close, rtol=0, atol=0, equal_nan=True)


def every_operator(x, y):
    dist = calipers.cdist(x, y, 1.5)
    condensed = calipers.pdist(y)
    found = calipers.knn(x, y, 3)
    cosines = calipers.div(calipers.cdist(x, y, metric="cosine"), 2)
    return [
        *calipers.cdist_backward(dist, x, y, 1.5, dist),
        calipers.pdist_backward(condensed, y, 2, condensed),
        *calipers.knn_backward(found.distances, x, y, 2, found.indices),
        calipers.chamfer(x, y),
        calipers.farthest_points(y + x[0], 5),
        calipers.logsumexp(x, y, scale=0.1),
        calipers.kernel_matmul(x[:, :3], y[:, :3], y[:, 3:]),
        calipers.acos_backward(calipers.acos(cosines), cosines),
        calipers.cast(dist, torch.bfloat16),
    ]


@pytest.fixture
def sets():
    return points(70, 33).cuda(), points(1100, 33).cuda()


def test_work_waits_on_the_current_stream(sets):
    x, y = sets
    want = every_operator(x, y)
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # A launch on another stream would see the zeros.
        got = every_operator(late.copy_(x), y)
    torch.cuda.synchronize()
    assert_same(got, want)


def test_every_operator_can_be_captured_in_a_graph(sets):
    x, y = sets
    want = every_operator(x, y)
    static, graph = torch.zeros_like(x), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = every_operator(static, y)
    static.copy_(x)
    graph.replay()
    assert_same(got, want)


def test_backward_takes_a_small_workspace_from_pytorch():
    x, y = points(8192, 64).cuda(), points(8191, 64).cuda()
    dist = calipers.cdist(x, y, 1)
    torch.cuda.reset_peak_memory_stats()
    grads = calipers.cdist_backward(dist, x, y, 1, dist)
    assert 0 < torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < dist.nbytes / 8
    assert all(grad.isfinite().all() for grad in grads)


def test_tensors_on_the_last_gpu_stay_there(sets):
    last = torch.device("cuda", torch.cuda.device_count() - 1)
    got = every_operator(*(a.to(last) for a in sets))
    assert_same(got, [result.to(last) for result in every_operator(*sets)])
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8, torch.int64])
@pytest.mark.parametrize("mode", [None, "trunc", "floor"])
@pytest.mark.parametrize("wrap", [int, torch.tensor])
def test_a_cpu_scalar_may_be_either_operand(dtype, mode, wrap):
    divide = partial(calipers.div, rounding_mode=mode)
    x = torch.arange(-99, 100, 2).to(dtype)
    for scalar in map(wrap, (7, -3)):  # The second must not meet the first's cached plan.
        assert_same(divide(x.cuda(), scalar), divide(x, scalar).cuda())
        assert_same(divide(scalar, x.cuda()), divide(scalar, x).cuda())


def test_an_integer_zero_divisor():
    x = torch.tensor([7, 0, -7]).cuda()
    assert calipers.div(x + 1, x, rounding_mode="floor").tolist() == [1, 0, 0]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        calipers.div(x, 0, rounding_mode="floor")


@pytest.mark.parametrize(
    "call",
    [
        calipers.div,
        calipers.cdist,
        calipers.chamfer,
        calipers.acos_backward,
        lambda x, y: calipers.knn(x, y, 1),
        lambda x, y: calipers.acos(x, out=y),
        lambda x, y: calipers.cdist(x, out=y),
    ],
)
def test_other_mixtures_of_devices_are_refused(call):
    x = points(3, 3)
    for operands in ((x, x.cuda()), (x.cuda(), x)):
        with pytest.raises(RuntimeError, match=r"is on \S+, but \w+ is on"):
            call(*operands)


def require_memory(gibibytes):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < gibibytes << 30:
        pytest.skip(f"needs {gibibytes} GiB on the GPU")


@pytest.mark.parametrize("columns", [3, 5])
def test_batches_of_2_31_pairs(columns):
    require_memory(18)
    x = points(32, 8192, columns).cuda()
    with served("cdist", "cdist_backward"):
        dist = calipers.cdist(x)
        grad = torch.zeros_like(dist)
        grad[-1, -1, 0] = 1
        got, _ = calipers.cdist_backward(grad, x, None, 2, dist)
    assert_exact(dist[:, ::1170], exact_cdist(x[:, ::1170], x))
    assert_exact(dist[:, -1:], exact_cdist(x[:, -1:], x))
    want = torch.zeros_like(x)
    want[-1, -1] = (x[-1, -1] - x[-1, 0]) / dist[-1, -1, 0]
    want[-1, 0] = -want[-1, -1]
    assert_close(got, want)


@pytest.mark.parametrize("columns", [3, 5])
def test_pdist_of_65537_rows(columns):
    require_memory(9)
    n = 65537
    x = points(n, columns).cuda()
    with served("pdist"):
        dist = calipers.pdist(x, math.inf)
    for row in [*range(0, n - 1, 4999), n - 2]:
        start = row * (2 * n - row - 1) // 2
        want = exact_cdist(x[row, None], x[row + 1 :], math.inf)[0]
        assert_exact(dist[start : start + len(want)], want)


def test_more_than_2_31_elements():
    require_memory(5)
    x = torch.zeros(2**31 + 9, dtype=torch.int8, device="cuda")
    x[-3:] = torch.tensor([100, -100, 7])
    assert calipers.div(x, 3, rounding_mode="floor")[-4:].tolist() == [0, 33, -34, 2]
