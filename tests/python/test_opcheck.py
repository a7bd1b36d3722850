"""torch.library.opcheck on each of our operators: schema, autograd, fake tensors and tracing."""

import pytest
import torch
from distance_reference import points

import calipers

MINKOWSKI, COSINE = 0, 2
FLOOR = 2


def leaf(*shape, **options):
    return points(*shape, **options).requires_grad_()


def arguments():
    x, y = points(2, 5, 3), points(4, 3)
    lengths, indices = torch.tensor([5, 2]), torch.tensor([1, 3]).expand(2, 5, 2)
    turned = points(3, 4).T
    both, number = [False, False], [False, True]
    return {
        "cdist": [(leaf(2, 5, 3), leaf(4, 3), MINKOWSKI, 2), (leaf(5, 3), None, COSINE, 2)],
        "cdist_into": [(x, y, MINKOWSKI, 1, torch.zeros(2, 5, 4))],
        "pdist": [(leaf(2, 5, 3), MINKOWSKI, 3)],
        "pdist_into": [(x, MINKOWSKI, 2, torch.zeros(2, 10))],
        "cdist_backward": [
            (leaf(2, 5, 4), x, y, MINKOWSKI, 2, torch.cdist(x, y), [True, True]),
            (points(2, 5, 4), x, y, MINKOWSKI, 2, torch.cdist(x, y), [False, True]),
        ],
        "pdist_backward": [(leaf(6), y, MINKOWSKI, 2, torch.pdist(y))],
        "_difference_products": [
            (*(leaf(*shape, dtype=torch.float64) for shape in shapes * 2), 1e-7)
            for shapes in ([(2, 9, 3), (8, 3)], [(1, 3), (4, 3)])
        ],
        "knn": [
            (leaf(2, 5, 3), leaf(4, 3), None, None, MINKOWSKI, 2, 3, False),
            (x, x, lengths, lengths, COSINE, 2, 2, True),
            (y[1:3], y, None, None, MINKOWSKI, 2, 2, True, 1),
        ],
        "chamfer": [(leaf(2, 5, 3), leaf(4, 3), None, None, MINKOWSKI, 2)],
        "knn_backward": [(leaf(2, 5, 2), x, y, MINKOWSKI, 2, indices, [True, True])],
        "div": [
            (leaf(2, 5, 3), leaf(3), 0, both),
            (turned, torch.tensor(0.1, dtype=torch.float64, device="cpu"), FLOOR, number),
            (lengths.to(torch.uint16), lengths.to(torch.uint16), FLOOR, both),
        ],
        "div_into": [(y, turned, 0, both, torch.zeros(4, 3))],
        "cast": [(leaf(4, 3), torch.float64, False), (turned[::2], torch.int8, True)],
        "cast_into": [(y, False, torch.zeros(4, 3).half())],
        "acos": [((turned / 9).requires_grad_(),), (lengths // 5,)],
        "acos_into": [(y / 9, torch.zeros(4, 3))],
        "acos_backward": [(leaf(4, 3), (turned / 9).requires_grad_())],
        "acos_backward_into": [(y, y / 9, torch.zeros(4, 3))],
    }


CPU_ONLY = ["radius", "radius_offsets", "radius_backward", "farthest_points"]
CPU_ONLY += ["reduce", "reduce_backward"]
INDEXED = ["_indexed_knn", "_indexed_radius", "_indexed_radius_offsets"]


def cpu_arguments():
    x, y, mask = leaf(2, 5, 3), points(4, 3), torch.tensor([True, False, True, True])
    index = torch.ops.calipers._index(y, MINKOWSKI, 2)
    search = (x, y, None, None, MINKOWSKI, 2)
    lists = torch.arange(11), torch.arange(10) % 4
    sums = (
        x,
        leaf(4, 3),
        leaf(4, 2),
        torch.ones(3, requires_grad=True),
        None,
        torch.tensor(3),
        0,
        0,
        2,
    )
    return {
        "reduce": sums,
        "reduce_backward": (leaf(2, 5, 2), points(2, 5, 2), *sums, [True] * 4),
        "radius": (x, leaf(4, 3), torch.tensor([5, 2]), None, MINKOWSKI, 2, 2.5, None, False),
        "radius_offsets": (*search, 2.5, 2, False, None, mask),
        "radius_backward": (leaf(10), x, y, MINKOWSKI, 2, *lists, [True, False]),
        "farthest_points": (x, torch.tensor([5, 2]), COSINE, 2, 3, 1),
        "_indexed_knn": (*search, 2, False, None, mask, index),
        "_indexed_radius": (*search, 2.5, 2, False, None, mask, index),
        "_indexed_radius_offsets": (*search, 2.5, None, False, None, None, index),
    }


@pytest.fixture(scope="module", autouse=True)
def _load_the_adapter():
    calipers.acos(torch.zeros(1))


def test_every_operator_is_checked():
    names = torch._C._dispatch_get_all_op_names()
    ours = {name.removeprefix("calipers::") for name in names if name.startswith("calipers::")}
    assert {name for name in ours if not name.startswith("_")} <= {*arguments(), *CPU_ONLY}


def check(name, sample):
    verdicts = torch.library.opcheck(getattr(torch.ops.calipers, name).default, sample)
    assert set(verdicts.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", arguments())
def test_opcheck(name, device):
    for sample in arguments()[name]:
        check(name, sample)


@pytest.mark.parametrize("name", CPU_ONLY + INDEXED)
def test_opcheck_on_the_cpu(name):
    check(name, cpu_arguments()[name])
