"""Draws the speed-ups of the README's jobs."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from .tables import format_ratio

# For each job, its suites and what the chart calls them.
JOBS = {
    "A PyTorch loss": {
        "distances": "any p, against stock",
        "distances, p=2": "p = 2, against stock",
    },
    "Embedding search": {
        "neighbours": "knn, against Faiss",
        "index": "a built index, against Faiss and trees",
    },
    "Point clouds": {
        "clouds": "knn and Chamfer, against trees and Faiss",
        "radius": "radius search, against the same",
        "farthest": "farthest points, against fpsample",
    },
    "Optimal transport and kernels": {"reductions": "against KeOps and torch in blocks"},
    "scikit-learn and SciPy": {
        "sklearn": "estimators, against scikit-learn",
        "kdtree": "trees, against SciPy",
    },
}
_BAR, _MARK = "#2b7a9b", "#e08a1e"


class SpeedUp(NamedTuple):
    mean: float
    least: float


def draw(suites: Mapping[str, SpeedUp], path: Path) -> None:
    """A bar for each suite's mean, and a mark for its worst case. Suites of no job come last."""
    known = {suite for job in JOBS.values() for suite in job}
    jobs = JOBS | {"Other suites": {suite: suite for suite in suites if suite not in known}}
    rows: list[tuple[str, SpeedUp | None]] = []
    for job, labels in jobs.items():
        if bars := [(label, suites[suite]) for suite, label in labels.items() if suite in suites]:
            rows += [(job, None), *bars]
    drawn = {row: speed_up for row, (_, speed_up) in enumerate(rows) if speed_up}
    means, leasts = zip(*drawn.values(), strict=True)

    figure = Figure((8, 0.9 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    patches = axes.barh(list(drawn), means, 0.7, color=_BAR, label="geometric mean")
    axes.bar_label(patches, list(map(format_ratio, means)), padding=4, fontweight="bold")
    marks = axes.scatter(leasts, list(drawn), color=_MARK, edgecolor="white", label="worst case")
    axes.axvline(1, color="0.3", linestyle=":", linewidth=1, zorder=marks.zorder)
    axes.set_yticks(range(len(rows)), [label for label, _ in rows])
    for row, tick in enumerate(axes.get_yticklabels()):
        tick.set_fontweight("normal" if row in drawn else "bold")
    axes.set(xlim=(0, 1.12 * max(means)), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("Times as fast as the fastest peer (dotted: as fast)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(handles=[patches, marks], loc="outside upper right", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
