"""CALIPERS_LOG and torch.profiler."""

import re

import pytest
import torch
from support import run_python

import calipers

CALLS = """
    import numpy, torch, calipers
    points = numpy.random.default_rng(0).standard_normal((500, 128), "float32")
    calipers.cdist(points[:300], points[300:])
    points[0] = points[-1]
    calipers.cdist(points[:300], points[300:])
    points[:] = 1
    calipers.cdist(points[:300], points[300:])
    calipers.enable()
    x = torch.ones(2, 3)
    x / x[0], x / x[0]
    torch.ones(2, dtype=torch.cfloat).acos()
    meta = torch.empty(2, 3, device="meta")
    with calipers.enabled("pdist"):
        torch.pdist(meta)
    try:
        x / torch.ones(4)
    except RuntimeError:
        pass
"""


def test_the_log_has_a_line_for_each_call():
    log = run_python(CALLS, CALIPERS_LOG=1).stderr
    log = re.sub(r"[\d.]+ us", "TIME", log.replace(calipers.get_instruction_set(), "ISA"))
    cdist = "cdist x=float32(300, 128) y=float32(200, 128) out=float32(300, 200) -> ISA"
    wanted = [
        f"{cdist}, product 60000, TIME",
        f"{cdist}, product 60000, repaired 1, TIME",
        f"{cdist}, direct 60000, refused 60000, ",
        *["div a=float32(2, 3) b=float32(3,) out=float32(2, 3) -> ISA, TIME"] * 2,
        "acos ComplexFloat[2] -> PyTorch, it is complex",
        "pdist Float[2, 3] on meta -> PyTorch, the points are not plain float tensors",
        "div Float[2, 3] Float[4] -> PyTorch, div: the shapes of a (2, 3) and b (4,) do not",
    ]
    lines = [line for line in log.splitlines() if "compiling the adapter" not in line]
    assert len(lines) == len(wanted), log
    for line, start in zip(lines, wanted, strict=True):
        assert line.startswith(f"calipers: {start}")


@pytest.mark.parametrize("value", ["", "0"])
def test_the_log_can_be_off(value):
    assert (
        run_python("import calipers; calipers.pdist([[1], [2]])", CALIPERS_LOG=value).stderr == ""
    )


def test_the_profiler_names_each_operator_once(plugin):
    x = torch.rand(5, 3, requires_grad=True)
    data = x.detach()
    with torch.profiler.profile(record_shapes=True) as profile:
        for result in (torch.cdist(x, x), torch.pdist(x), x.acos(), calipers.knn(x, x, 2)[0]):
            result.backward(torch.ones_like(result))
        calipers.chamfer(data, data, point_reduction=None)
        calipers.radius(x, x, 1).distances.sum().backward()
        calipers.farthest_points(data, 2), calipers.Index(data)
        (data / data).double()
        calipers.logsumexp(x, data, scale=torch.ones(1)).sum().backward()
    names = [event.name for event in profile.events() if event.name.startswith("calipers::")]
    # The tangent kernel is a part of a derivative's rule, and no operator.
    operators = calipers.stats().keys() - {"cdist_tangent"}
    assert sorted(name.removeprefix("calipers::").lstrip("_") for name in names) == sorted(
        operators
    )
