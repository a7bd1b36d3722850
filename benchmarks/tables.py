"""Prints results as Markdown, in the form that docs/performance.md holds them."""

import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence

from .harness import Case, Result, measure

# Rounding to 16 bits stays under this error, so a larger one is cancellation or a fault.
WRONG = 0.01


def format_seconds(seconds: float) -> str:
    scale, unit = (1e6, "us") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}".replace("1e+03", "1000")


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def format_ratio(ratio: float) -> str:
    """Two digits, which is more than the runs of a shared machine agree on."""
    return f"{ratio:.{2 if ratio < 0.995 else 1 if ratio < 9.95 else 0}f}x"


def format_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Each row maps headings to cells. A column without any cell is left out."""
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    body = ([row[heading] for heading in headings] for row in rows)
    lines = headings, ["---"] * len(headings), *body
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    print(format_table(rows))


def cells_of(result: Result) -> dict[str, str]:
    peer, product = result.peers[0] if result.peers else None, result.product
    errors = (timing.error for timing in (result.ours, peer) if timing)
    return {
        "Case": result.name,
        "Calipers": format_seconds(result.ours.seconds),
        "Peer": format_seconds(peer.seconds) if peer else "",
        "Fastest peer": peer.name if peer else "",
        "Ratio": f"{result.ratio:.2f}x" if peer else "",
        "To a bare product": f"{result.ratio_to(product):.2f}x" if product else "",
        "Error: ours, peer" if peer else "Error": ", ".join(
            f"{error:.0e}" if error else "0" for error in errors if error is not None
        ),
    }


def print_summary(results: Sequence[Result]) -> None:
    if ratios := [result.ratio for result in results if result.peers]:
        mean = statistics.geometric_mean(ratios)
        print(f"Geometric mean of {len(ratios)} ratios: {mean:.2f}x. Least: {min(ratios):.2f}x.\n")
    under = [
        f"{result.name} ({' and '.join(result.shortfalls)})"
        for result in results
        if result.shortfalls
    ]
    if under:
        # A floor is the least ratio that a case should reach: a developer's aim, and no figure.
        note = f"Under their floor, {len(under)} of {len(results)}: {'; '.join(under)}.\n"
        print(note, file=sys.stderr)
    wrong = [
        f"{timing.name} on {result.name} ({timing.error:.0e})"
        for result in results
        for timing in (result.ours, *result.peers)
        if timing.error is not None and not timing.error <= WRONG  # NaN is wrong too.
    ]
    if wrong:
        print(f"Errors over {WRONG:g}: {'; '.join(wrong)}.\n")


def print_results(results: Sequence[Result]) -> None:
    if results:
        print_table([cells_of(result) for result in results])
        print_summary(results)
    sys.stdout.flush()


def report(cases: Iterable[Case], budget: float) -> list[Result]:
    """Measures the cases, and prints their table and its summary."""
    results = []
    for case in cases:
        show_progress(case.name)
        results.append(measure(case, budget))
    show_progress("")
    print_results(results)
    return results
