"""The search benchmarks run, and each contender's result is right. Their times are not judged."""

from importlib.util import find_spec

import pytest
from support import ROOT, run_python

SMALL_CASES = """
    from benchmarks import farthest, harness, indexes, neighbours, radius, scaling, slow_data
    from benchmarks.distances import Workload

    scan, missing = (neighbours.cloud(kind, 40, 600) for kind in ("scan", "20% NaN"))
    cosine, inner = (Workload((40, 20), (600, 20), metric=m) for m in ("cosine", "inner_product"))
    cases = [
        *(case for work in (scan, cosine) for case in indexes.Served(work, 3, [1]).cases()),
        *(radius.Radius(work, 5).case() for work in (scan, cosine, inner)),
        farthest.Farthest(Workload((2, 600, 3), None, cloud="surface"), 20).case(),
        *slow_data.SlowData(cosine).cases(),
        neighbours.Knn("Nearest", missing, 2).case(),
    ]
    with harness.use_threads(1):
        for case in cases:
            assert case.peers
            for contender in (case.ours, *case.peers):
                contender.prepare()
                result = contender.call()
                assert not case.error or case.error(result) < 1e-4, (case.name, contender.name)
                assert not contender.rehearse or contender.rehearse(0) > 0
        scaling.print_clouds([100, 200])
"""


@pytest.mark.skipif(not find_spec("fpsample"), reason="it needs the bench group of dependencies")
def test_small_cases_of_each_search_suite():
    assert "| 20% NaN |" in run_python(SMALL_CASES, cwd=ROOT).stdout
