"""Writes measured figures into the manual.

docs/performance.md is their one record. Each table that a run may replace stands there between
`<!-- name -->` and `<!-- end -->`. The chart, and each figure that the README gives as a link with
a suite's name for its title, are made from the summary there.

`python -m benchmarks.record` times nothing, and only makes those two again.
"""

import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import chart
from .harness import Result
from .tables import cells_of, format_ratio, format_table

ROOT = Path(__file__).parents[1]
PAGE, CHART, README = "docs/performance.md", "docs/speed.svg", "README.md"

# These rows of the summary take the cases of a suite that match a pattern.
_PARTS = {"distances, p=2": ("distances", r"p=2(,|$)")}


def speed_ups(suite: str, results: Sequence[Result]) -> dict[str, tuple[int, chart.SpeedUp]]:
    """The number of cases and their speed-up, for the suite and for each part of it."""
    patterns = {suite: ""} | {part: rule for part, (of, rule) in _PARTS.items() if of == suite}
    found = {}
    for name, pattern in patterns.items():
        if ratios := [r.ratio for r in results if r.peers and re.search(pattern, r.name)]:
            found[name] = len(ratios), chart.SpeedUp(statistics.geometric_mean(ratios), min(ratios))
    return found


def record(suite: str, results: Sequence[Result], processor: str, root: Path = ROOT) -> None:
    """Replaces the suite's table, if the page has one, and its rows of the summary."""
    page = (root / PAGE).read_text()
    summary = _summary(page)
    for name, (cases, (mean, least)) in speed_ups(suite, results).items():
        summary[name] |= {
            "Cases": str(cases),
            "Geometric mean": format_ratio(mean),
            "Worst case": format_ratio(least),
            "Processor": processor,
        }
    for name, rows in {"summary": summary.values(), suite: map(cells_of, results)}.items():
        if table := _table(name, page):
            page = page[: table.start()] + format_table(list(rows)) + page[table.end() :]
    (root / PAGE).write_text(page)
    publish(root)


def publish(root: Path = ROOT) -> None:
    """Brings the README's figures and the chart into line with the summary."""
    (root / README).write_text(readme(root))
    recorded = {
        name: chart.SpeedUp(float(row["Geometric mean"][:-1]), float(row["Worst case"][:-1]))
        for name, row in _summary((root / PAGE).read_text()).items()
        if any(name in suites for suites in chart.JOBS.values())
    }
    chart.draw(recorded, root / CHART)


def readme(root: Path = ROOT) -> str:
    """The README, with the summary's figures."""
    summary = _summary((root / PAGE).read_text())
    return re.sub(
        rf'\[[\d.]+x\](\({PAGE}#[\w-]+ "([^"]+)"\))',
        lambda link: f"[{summary[link[2]]['Geometric mean']}]{link[1]}",
        (root / README).read_text(),
    )


def _table(name: str, page: str) -> re.Match[str] | None:
    return re.search(rf"(?<=<!-- {name} -->\n\n).*?(?=\n<!-- end -->)", page, re.DOTALL)


def _summary(page: str) -> Mapping[str, dict[str, str]]:
    table = _table("summary", page)
    if table is None:
        raise ValueError(f"{PAGE} has no table after <!-- summary -->")
    headings, _, *rows = (line[2:-2].split(" | ") for line in table[0].splitlines())
    return {row[0].replace("`", ""): dict(zip(headings, row, strict=True)) for row in rows}


if __name__ == "__main__":
    publish()
