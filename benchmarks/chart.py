"""Draws each case's ratio to its fastest peer."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .harness import Result


def draw(suites: Mapping[str, Sequence[Result]], machine: str, path: Path) -> None:
    heights = [len(results) + 1 for results in suites.values()]
    figure = Figure((9, 1 + 0.22 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(suites), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (title, results) in zip(panels, suites.items(), strict=True):
        rows = range(len(results))
        bars = panel.barh(rows, [result.ratio - 1 for result in results], left=1, color="#2b7a9b")
        panel.bar_label(bars, [f" {result.ratio:.1f}x" for result in results], fontsize=8)
        panel.set_yticks(rows, [result.name for result in results], fontsize=8)
        panel.set(xscale="log", ylim=(len(results) - 0.4, -0.6))
        panel.set_title(title, loc="left", fontsize=10, fontweight="bold")
        panel.xaxis.set_major_formatter("{x:g}x")
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel(f"Times as fast as the fastest peer\n{machine}", fontsize=9)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
