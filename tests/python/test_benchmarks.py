"""The benchmarks run, check each contender's result and record figures. No time is judged."""

import shutil
from importlib import import_module
from importlib.util import find_spec

import pytest
from support import ROOT, run_python

SMALL_CASES = """
    from benchmarks import farthest, harness, indexes, neighbours, radius, scaling, slow_data
    from benchmarks import interfaces, reductions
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
        for through in (interfaces.TORCH, interfaces.NUMPY, interfaces.FROM_C):
            for case in (
                neighbours.Knn("Nearest", scan, 2).case(through),
                neighbours.chamfer_case(scan, through),
                *indexes.Served(scan, 3, []).cases(through),
                radius.Radius(scan, 5).case(through),
                farthest.Farthest(scan, 20).case(through),
                *(reductions.Sum(name, scan, 2).case(through) for name in ("logsumexp", "laplace")),
            ):
                assert case.error(case.ours.call()) < 1e-4, (case.name, through.name)
"""


@pytest.mark.skipif(not find_spec("fpsample"), reason="it needs the bench group of dependencies")
def test_small_cases_of_each_search_suite():
    assert "| 20% NaN |" in run_python(SMALL_CASES, cwd=ROOT).stdout


def test_small_cases_of_the_suites_of_scikit_learn_and_scipy():
    program = """
        from benchmarks import estimators as suite

        data = suite.Data.of(3, 200, 60)
        makers = suite.classifier, suite.regressor, suite.neighbour_graph, suite.radius_graph
        cases = [make(data) for make in makers]
        cases += [suite.classifier(data, "distance"), suite.density(data, 1)]
        for case in (*cases, *suite.tree_searches(data)):
            print(max(case.error(contender.call()) for contender in (case.ours, *case.peers)))
    """
    errors = list(map(float, run_python(program, cwd=ROOT).stdout.split()))
    assert len(errors) == 9 and all(error < 1e-10 for error in errors)


def test_recording_a_suite_renews_its_figures_everywhere_and_no_others(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    record, harness = (import_module(f"benchmarks.{name}") for name in ("record", "harness"))
    assert record.readme() == (ROOT / "README.md").read_text()
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    ours = harness.Timing("Calipers", 1, None)
    results = [
        harness.Result(name, ours, [harness.Timing("Other", seconds, None)], None, ["a floor"])
        for name, seconds in (("a, p=2", 100), ("b, p=2.5", 900))
    ]
    record.record("distances", results, "Some CPU", tmp_path)

    page, readme, chart = (
        (tmp_path / name).read_text() for name in (record.PAGE, record.README, record.CHART)
    )
    before = (ROOT / record.PAGE).read_text()
    assert [line for line in page.splitlines() if line not in before][:2] == [
        "| `distances` | stock PyTorch | 2 | 300x | 100x | Some CPU |",
        "| `distances`, p=2 | stock PyTorch | 1 | 100x | 100x | Some CPU |",
    ]
    assert "| b, p=2.5 | 1 s | 900 s | Other | 900.00x |\n\n<!-- end -->" in page
    assert (
        page.partition("## A gradient penalty")[2] == before.partition("## A gradient penalty")[2]
    )
    assert "floor" not in page
    assert '[300x](docs/performance.md#summary "distances")' in readme
    assert ">300x<" in chart
