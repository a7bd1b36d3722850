"""Bars for long calls. A call that would last for minutes is stopped through its bar's file."""

import io
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import run_python

import calipers

pytestmark = pytest.mark.cpu_kernels

POINTS = np.random.default_rng(0).normal(size=(100000, 16)).astype(np.float32)


class Enough(Exception):
    pass


class Screen(io.StringIO):
    """Stops the call once it has shown a percentage."""

    def __init__(self, last=101):
        super().__init__()
        self.last = last

    def percentages(self):
        return [int(number) for number in re.findall(r"(\d+)%", self.getvalue())]

    def write(self, text):
        super().write(text)
        if "%" in text and self.percentages()[-1] >= self.last:
            raise Enough


def search(kind=np.asarray, queries=10000):
    return calipers.knn(kind(POINTS[:queries]), kind(POINTS), 2, metric="canberra")


def until_shown(screen):
    """Searches for more and more queries, so that no machine is too fast for a bar."""
    queries = 100
    while not screen.getvalue():
        queries *= 2
        found = search(queries=queries)
    return found


@pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor], ids=["numpy", "torch"])
def test_a_bar_advances_and_its_errors_stop_the_call(kind):
    search(kind, 1)
    screen = Screen(last=1)
    with calipers.progress(delay=0, file=screen), pytest.raises(Enough):
        search(kind, 100000)
    assert "calipers.knn" in screen.getvalue()
    assert 1 <= screen.percentages()[-1] < 50


def test_a_bar_vanishes_when_its_call_ends_and_changes_nothing():
    screen = Screen()
    with calipers.progress(delay=0, file=screen):
        found = until_shown(screen)
        assert screen.getvalue().rstrip("\r").rpartition("\r")[2].isspace()
    assert screen.percentages() == sorted(screen.percentages())
    shown = screen.getvalue()
    np.testing.assert_array_equal(found, search(queries=len(found.indices)))
    assert screen.getvalue() == shown


def test_a_call_shows_nothing_within_the_delay():
    inner, outer = Screen(), Screen()
    with calipers.progress(delay=0, file=outer):
        calipers.pdist(POINTS[:9])
        assert not outer.getvalue()
        queries = len(until_shown(outer).indices)
        shown = outer.getvalue()
        with calipers.progress(delay=1000, file=inner):
            search(queries=2 * queries)
        assert (inner.getvalue(), outer.getvalue()) == ("", shown)


def test_by_default_a_bar_comes_after_a_second():
    screen = Screen(last=0)
    with calipers.progress(file=screen), pytest.raises(Enough):
        calipers.logsumexp(np.tile(POINTS, (10, 1)), POINTS, p=1.7)
    assert re.search(r"calipers.logsumexp: +\d+%.*00:0[1-9]<", screen.getvalue())


def test_other_threads_get_bars():
    threads = set()

    class Watched(Screen):
        def write(self, text):
            threads.add(threading.get_ident())
            super().write(text)

    with calipers.progress(delay=0, file=Watched(last=1)), ThreadPoolExecutor(1) as pool:
        assert type(pool.submit(search, queries=100000).exception()) is Enough
    assert threads - {threading.get_ident()}


def test_ctrl_c_stops_the_call_and_closes_the_bar():
    class Interrupting(Screen):
        def write(self, text):
            if not self.getvalue():
                signal.setitimer(signal.ITIMER_REAL, 0.03)
            super().write(text)

    screen, previous = Interrupting(), signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with calipers.progress(delay=0, file=screen):
            with pytest.raises(KeyboardInterrupt):
                search(queries=100000)
            assert not calipers._progress._bars_of_threads
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_a_program_may_exit_while_a_daemon_thread_shows_a_bar():
    result = run_python("""
        import threading, time, numpy as np, calipers

        def work():
            points = np.random.rand(300000, 16)
            with calipers.progress(delay=0):
                calipers.knn(points, k=2, metric="canberra")

        threading.Thread(target=work, daemon=True).start()
        while not calipers._progress._bars_of_threads:
            time.sleep(0.01)
    """)
    assert "calipers.knn" in result.stderr


@pytest.mark.parametrize(
    ("delay", "error"), [(-1, ValueError), (np.nan, ValueError), ("1", TypeError)]
)
def test_a_bad_delay(delay, error):
    with pytest.raises(error, match="progress: delay is"), calipers.progress(delay=delay):
        pass
