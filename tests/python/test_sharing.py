"""The array pool shares a machine, and the process exits cleanly."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
from support import run_python

import calipers

CORES = os.sched_getaffinity(0)
several_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")


@pytest.fixture
def default_threads(monkeypatch):
    """Sets OMP_NUM_THREADS, and has it read again."""

    def read(value):
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        calipers.set_num_threads(0)
        return calipers.get_num_threads()

    yield read
    monkeypatch.undo()
    calipers.set_num_threads(0)


@several_cores
def test_omp_num_threads_limits_the_default(default_threads):
    for value, threads in {"1": 1, " 1 ": 1, "1,2": 1, "2,1": 2}.items():
        assert default_threads(value) == threads
    for value in ("", "junk", "0", "-1", "1x", "1.5", ",1", "100000", "9" * 30):
        assert default_threads(value) == len(CORES)
    default_threads("1")
    calipers.set_num_threads(3)
    assert calipers.get_num_threads() == 3


def test_omp_num_threads_is_read_on_import_and_threadpoolctl_may_come_later():
    run_python(
        """
        import calipers, threadpoolctl
        assert calipers.get_num_threads() == 1
        with threadpoolctl.threadpool_limits(2):
            assert calipers.get_num_threads() == 2
        """,
        OMP_NUM_THREADS=1,
    )


@several_cores
def test_a_limit_of_threadpoolctl_ends_without_a_trace(default_threads):
    def on_one_core():
        os.sched_setaffinity(0, [min(CORES)])
        return calipers.get_num_threads()

    default_threads("")
    (pool,) = threadpoolctl.ThreadpoolController().select(user_api="calipers").info()
    assert (pool["num_threads"], pool["version"]) == (len(CORES), calipers.__version__)
    with threadpoolctl.threadpool_limits(1):
        assert calipers.get_num_threads() == 1
    assert calipers.get_num_threads() == len(CORES)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(on_one_core).result() == 1


@several_cores
def test_the_pool_follows_an_affinity_set_after_import():
    run_python(
        """
        import os, numpy, calipers
        x, cores = numpy.ones((600, 64)), os.sched_getaffinity(0)
        one, before = {min(cores)}, set(os.listdir("/proc/self/task"))
        def helpers_after_a_call():
            assert (calipers.cdist(x, 2 * x, 1) == 64).all()
            return [int(task) for task in set(os.listdir("/proc/self/task")) - before]

        calipers.pdist(x[:2])
        os.sched_setaffinity(0, one)
        assert not helpers_after_a_call()
        os.sched_setaffinity(0, cores)
        assert calipers.get_num_threads() == len(cores)
        assert helpers_after_a_call()
        os.sched_setaffinity(0, one)
        calipers.set_num_threads(2)
        assert all(os.sched_getaffinity(task) == one for task in helpers_after_a_call())
        """,
        OMP_NUM_THREADS="",
    )


@pytest.mark.parametrize(
    "setup",
    [
        "import numpy; x = numpy.ones((300, 64)); calls = [calipers.cdist, calipers.acos]",
        "import torch; x = torch.ones(300, 64); calipers.enable(); "
        "calls = [calipers.cdist, torch.pdist, torch.acos]",
    ],
    ids=["arrays", "tensors"],
)
def test_exit_beside_computing_daemon_threads(setup):
    result = run_python(f"""
        import threading, calipers
        {setup}
        started = threading.Semaphore(0)
        def work(call):
            call(x)
            started.release()
            while True:
                call(x)
        for call in calls:
            threading.Thread(target=work, args=[call], daemon=True).start()
        for call in calls:
            started.acquire()
    """)
    assert "terminate" not in result.stderr and "leaked" not in result.stderr
