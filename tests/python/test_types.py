"""mypy follows a user's program. It also fails on any `type: ignore` that it does not need."""

import sys
from importlib.util import find_spec

import pytest
from support import ROOT, run

CALLS = """
def use(x: Kind) -> None:
    assert_type(calipers.cdist(x, x, metric="euclidean"), Kind)
    assert_type(calipers.pdist(x), Kind)
    assert_type(calipers.div(x, 2), Kind)
    distances, indices = calipers.knn(x, x, 5)
    assert_type(distances, Kind)
    assert_type(calipers.knn(x, k=5, exclude_self=True), calipers.Neighbours[Kind])
    assert_type(calipers.knn_backward(distances, x, x, 2, indices), tuple[Kind, Kind])
    assert_type(calipers.cdist_backward(x, x, None, 2, x), tuple[Kind, None])
    assert_type(calipers.radius(x, x, 0.5).offsets, Kind)
    assert_type(calipers.radius(x, r=0.5, count_only=True), Kind)
    assert_type(calipers.chamfer(x, x, metric="manhattan"), Kind)
    assert_type(calipers.chamfer(x, x, point_reduction=None).x_indices, Kind)
    assert_type(calipers.farthest_points(x, 3), Kind)
    assert_type(calipers.kernel_matmul(x, None, x, kernel="laplace", lengthscale=[1, 2]), Kind)
    assert_type(calipers.logsumexp(x, x, scale=2), Kind)
    index = calipers.Index([[1, 2]], metric="cosine")
    assert_type(index.knn(x, 1, mask=[True]).indices, Kind)
    assert_type(index.radius(x, 1, max_neighbours=2), calipers.NeighbourLists[Kind])
    assert_type(index.radius(x, 1, count_only=True), Kind)

    calipers.cdist(x, x, metric="euclidian")  # type: ignore[call-overload]
    calipers.knn(x, k=5, metric="cosin")  # type: ignore[call-overload]
    calipers.knn(x, k=5, exlude_self=True)  # type: ignore[call-overload]
    calipers.knn(x, x)  # type: ignore[call-overload]
    calipers.kernel_matmul(x, x, x, kernel="gauss")  # type: ignore[call-overload]
    calipers.Index(x, metric="l3")  # type: ignore[arg-type]
    calipers.enable(["cdist", "div"], devices="cpu")
    calipers.enable("cdsit")  # type: ignore[arg-type]
    calipers.knearest(x)  # type: ignore[attr-defined]
    calipers.scipy.cdsit(x, x)  # type: ignore[attr-defined]
    calipers.sklearn.NearestNeighbours()  # type: ignore[attr-defined]
"""
ARRAYS = """
from typing import Any, assert_type
from numpy.typing import NDArray
import calipers

Kind = NDArray[Any]
assert_type(calipers.knn([[1, 2]], k=1).indices, Kind)
"""
TENSORS = """
from typing import assert_type
from torch import Tensor as Kind
import calipers
"""

pytestmark = pytest.mark.skipif(not find_spec("mypy"), reason="it needs the lint dependencies")


def assert_passes(folder, programs, *options):
    for number, program in enumerate(programs):
        (folder / f"program_{number}.py").write_text(program + CALLS)
    result = run(sys.executable, "-m", "mypy", *options, *folder.glob("*.py"), cwd=ROOT)
    assert f"no issues found in {len(programs)} source file" in result.stdout


def test_a_users_program(tmp_path):
    # With the project's settings it shares the lint's cache. PyTorch's types are slow to read.
    assert_passes(tmp_path, [ARRAYS, TENSORS])


def test_arrays_keep_their_types_where_torch_is_missing(tmp_path):
    settings = tmp_path / "mypy.ini"
    settings.write_text(
        "[mypy]\nstrict = True\nfollow_imports = silent\nmypy_path = python\n"
        f"cache_dir = {tmp_path}\n[mypy-torch.*]\nfollow_imports = skip"
    )
    assert_passes(tmp_path, [ARRAYS], "--config-file", settings)
