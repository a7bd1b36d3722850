"""Times a case beside its peers."""

import gc
import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import calipers

MIN_SAMPLE_SECONDS = 0.004
MIN_ROUNDS = 3
# Cores that have idled are slow for a while, which shows in calls up to the second length.
WARM_UP_SECONDS = 0.002
SHORT_CALL_SECONDS = 0.03
# A first call that takes this long is no slower than later ones, for all its one-off costs.
LONG_CALL_SECONDS = 0.25
# Threads that are told to spin for ever must not stop the run.
MOST_SPIN_SECONDS = 0.5
# A peer this many times slower than another gets no more samples.
OUTPACED = 2
# A peer that is projected to be this many times slower than another is not run in full.
HOPELESS = 4
# A shorter rehearsal would project its noise.
MIN_REHEARSAL_SECONDS = 0.02
# A case this close to the time of reading its inputs and filling its output has met its floor.
NEAR_MEMORY_TIME = 1.25
# Under this, that time is the overhead of PyTorch's calls, and excuses nothing.
MIN_MEMORY_SECONDS = 50e-6


def _nothing() -> None:
    pass


@dataclass
class Contender:
    name: str
    call: Callable[[], object]
    # Runs untimed before each sample, to switch the plug-in for example.
    prepare: Callable[[], object] = _nothing
    # Whether it runs on other threads than its rivals.
    own_threads: bool = False
    # Projects the time of `call` from a part of its work that takes about the given seconds.
    rehearse: Callable[[float], float] | None = None


@dataclass
class Case:
    name: str
    ours: Contender
    peers: Sequence[Contender]
    floor: float | None = None  # The least acceptable ratio.
    # The error of what a contender's call returns.
    error: Callable[[object], float] | None = None
    # Only reads the inputs and fills a fresh output.
    touch: Callable[[], object] | None = None
    # A bare matrix product of the same size. It is a limit and no peer, as it gives no distances.
    product: Contender | None = None
    product_floor: float | None = None

    @property
    def mixes_threads(self) -> bool:
        contenders = (self.ours, *self.peers, self.product)
        return any(contender and contender.own_threads for contender in contenders)


@dataclass
class Timing:
    name: str
    seconds: float
    error: float | None


@dataclass
class Result:
    name: str
    ours: Timing
    peers: list[Timing]  # The fastest is first. Hopeless ones are left out.
    product: Timing | None
    shortfalls: list[str] = field(default_factory=list)  # Describes each floor that was missed.

    @property
    def ratio(self) -> float:
        return self.ratio_to(self.peers[0])

    def ratio_to(self, other: Timing) -> float:
        return other.seconds / self.ours.seconds


@contextmanager
def use_threads(threads: int) -> Iterator[None]:
    """Limits Calipers and every loaded peer."""
    torch.set_num_threads(threads)
    calipers.set_num_threads(threads)
    with threadpool_limits(threads):
        yield


def _await_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _other_threads_run() -> bool:
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
            state = (task / "stat").read_text().rpartition(")")[2].split()[0]
            if state == "R" and int(task.name) != threading.get_native_id():
                return True
    return False


def _await_idle_threads() -> None:
    """A library's idle threads spin for a while after a call, on cores that the next one needs."""
    deadline = time.perf_counter() + MOST_SPIN_SECONDS
    while _other_threads_run() and time.perf_counter() < deadline:
        pass


def _get_ready(case: Case, contender: Contender) -> None:
    contender.prepare()
    if case.mixes_threads:
        _await_idle_threads()


def _time(call: Callable[[], object], calls: int = 1) -> float:
    _await_gpu()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    _await_gpu()
    return (time.perf_counter() - start) / calls


class _Sampler:
    """Checks a contender's result in a trial, and then gathers its samples."""

    def __init__(self, case: Case, contender: Contender, checked: bool = True):
        self.contender = contender
        self.get_ready = partial(_get_ready, case, contender)
        self.samples: list[float] = []
        outputs = []
        self.get_ready()
        self.trial = _time(lambda: outputs.append(contender.call()))
        self.error = case.error(outputs[0]) if checked and case.error else None
        outputs.clear()
        if self.trial < LONG_CALL_SECONDS:
            self.get_ready()
            self.trial = _time(contender.call)
        if self.trial >= SHORT_CALL_SECONDS:  # It needed no warming up, so it is a fair sample.
            self.samples.append(self.trial)

    @property
    def least(self) -> float:
        return min([self.trial, *self.samples])

    def sample(self) -> None:
        call = self.contender.call
        self.get_ready()
        if self.trial < SHORT_CALL_SECONDS:
            _time(call, math.ceil(WARM_UP_SECONDS / self.trial))
        self.samples.append(_time(call, max(1, round(MIN_SAMPLE_SECONDS / self.trial))))

    def timing(self) -> Timing:
        return Timing(self.contender.name, statistics.median(self.samples), self.error)


def _try_peers(case: Case, our_seconds: float) -> list[_Sampler]:
    """Tries the peers from the most promising on, until the rest are hopeless."""
    projections = []
    least = our_seconds
    for peer in case.peers:
        projected = 0.0
        if peer.rehearse:
            _get_ready(case, peer)
            projected = peer.rehearse(max(least / 2, MIN_REHEARSAL_SECONDS))
            least = min(least, projected)
        projections.append((projected, peer))
    tried: list[_Sampler] = []
    for projected, peer in sorted(projections, key=lambda pair: pair[0]):
        fastest = min((sampler.trial for sampler in tried), default=math.inf)
        if projected <= max(HOPELESS * fastest, SHORT_CALL_SECONDS):
            tried.append(_Sampler(case, peer))
    return tried


def _shortfalls(case: Case, result: Result) -> list[str]:
    fastest = result.peers[0] if result.peers else None
    missed = [
        f"{result.ratio_to(other):.2f}x {other.name}, for {floor:g}x"
        for other, floor in ((fastest, case.floor), (result.product, case.product_floor))
        if other and floor and result.ratio_to(other) < floor
    ]
    if missed and case.touch:
        memory = _Sampler(case, Contender("memory", case.touch, calipers.disable), checked=False)
        for _ in range(MIN_ROUNDS):
            memory.sample()
        seconds = memory.timing().seconds
        if seconds >= MIN_MEMORY_SECONDS and result.ours.seconds <= NEAR_MEMORY_TIME * seconds:
            return []
    return missed


def measure(case: Case, budget: float) -> Result:
    """Median times of interleaved samples, taken for about `budget` seconds."""
    ours = _Sampler(case, case.ours)
    peers = _try_peers(case, ours.trial)
    product = _Sampler(case, case.product, checked=False) if case.product else None
    gc.collect()
    deadline = time.perf_counter() + budget
    while True:
        limit = OUTPACED * min((peer.least for peer in peers), default=0)
        rivals = [peer for peer in peers if not peer.samples or peer.least <= limit]
        due = [ours, *rivals, *([product] if product else [])]
        if time.perf_counter() > deadline:
            due = [sampler for sampler in due if len(sampler.samples) < MIN_ROUNDS]
        if not due:
            break
        for sampler in due:
            sampler.sample()
    timings = sorted((peer.timing() for peer in peers), key=lambda timing: timing.seconds)
    result = Result(case.name, ours.timing(), timings, product.timing() if product else None)
    result.shortfalls = _shortfalls(case, result)
    return result
