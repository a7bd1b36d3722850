"""Times a case beside its peers, and prints tables of results."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from threadpoolctl import threadpool_limits

import calipers

MIN_SAMPLE_SECONDS = 0.004
# Other libraries' idle threads spin for a while after a call, on the cores that the next one needs.
SETTLE_SECONDS = 0.03
# Cores that have idled are slow for a while.
WARM_UP_SECONDS = 0.002
# A peer this many times slower than another gets one sample only.
HOPELESS = 4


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


@dataclass
class Case:
    name: str
    ours: Contender
    peers: Sequence[Contender]
    floor: float | None = None  # The least acceptable ratio.
    # The error of what a contender's call returns.
    error: Callable[[object], float] | None = None


@dataclass
class Result:
    name: str
    floor: float | None
    seconds: float
    peer: str  # The fastest.
    peer_seconds: float
    errors: list[float] = field(default_factory=list)  # Ours, then that peer's.

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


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


def _sample(contender: Contender, calls: int) -> float:
    call = contender.call
    _await_gpu()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    _await_gpu()
    return (time.perf_counter() - start) / calls


def _warm_up(contender: Contender, settle: float, call_seconds: float) -> None:
    contender.prepare()
    settled = time.perf_counter() + settle
    while time.perf_counter() < settled:
        pass
    if call_seconds < SETTLE_SECONDS:
        _sample(contender, math.ceil(WARM_UP_SECONDS / call_seconds))


def measure(case: Case, budget: float) -> Result:
    """Median times of interleaved samples, taken for about `budget` seconds."""
    contenders = [case.ours, *case.peers]
    settle = SETTLE_SECONDS if any(contender.own_threads for contender in contenders) else 0
    errors, trials = [], []
    for contender in contenders:
        contender.prepare()
        output = contender.call()
        errors.append(case.error(output) if case.error else 0.0)
        del output
        trials.append(_sample(contender, 1))
    calls = [max(1, round(MIN_SAMPLE_SECONDS / trial)) for trial in trials]
    hopeless = [
        index > 0 and trial > HOPELESS * min(trials[1:]) for index, trial in enumerate(trials)
    ]
    samples: list[list[float]] = [[] for _ in contenders]
    gc.collect()
    deadline = time.perf_counter() + budget
    while len(samples[0]) < 3 or time.perf_counter() < deadline:
        for index, contender in enumerate(contenders):
            if hopeless[index] and samples[index]:
                continue
            _warm_up(contender, settle, trials[index])
            samples[index].append(_sample(contender, calls[index]))
    times = [statistics.median(taken) for taken in samples]
    best = min(range(1, len(times)), key=times.__getitem__)
    shown = [errors[0], errors[best]] if case.error else []
    return Result(case.name, case.floor, times[0], contenders[best].name, times[best], shown)


def format_seconds(seconds: float) -> str:
    scale, unit = (1e6, "us") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}".replace("1e+03", "1000")


def _row(cells: Sequence[str]) -> str:
    widths = (58, 9, 9, 12, 7, 9, 15)
    padded = (f"{cell:<{width}}" for cell, width in zip(cells, widths, strict=True))
    return f"| {' | '.join(padded)} |"


def report(cases: Iterable[Case], budget: float) -> list[Result]:
    """Prints a Markdown table, each row as soon as it is measured."""
    header = ("Case", "Calipers", "Peer", "Fastest peer", "Ratio", "Floor", "Error: ours, peer")
    print(_row(header), _row(["---"] * len(header)), sep="\n", flush=True)
    results = []
    for case in cases:
        result = measure(case, budget)
        results.append(result)
        floor = "" if result.floor is None else f"{result.floor:g}x"
        if result.floor is not None and result.ratio < result.floor:
            floor += " MISS"
        times = map(format_seconds, (result.seconds, result.peer_seconds))
        errors = ", ".join(f"{error:.0e}" if error else "0" for error in result.errors)
        print(
            _row((case.name, *times, result.peer, f"{result.ratio:.2f}x", floor, errors)),
            flush=True,
        )
    if results:
        mean = statistics.geometric_mean(result.ratio for result in results)
        print(f"\nGeometric mean of {len(results)} ratios: {mean:.2f}x\n", flush=True)
    return results
