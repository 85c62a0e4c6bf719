"""Outcomes as a Markdown table and a chart, and both put into the docs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .rows import Failure, Outcome

HEADER = "| work | cubekd | best peer | ratio | target | |\n| --- | ---: | --- | ---: | ---: | --- |"
_COLOURS = {"met": "#2a7f62", "missed": "#c2452d", "": "#7a869a"}


def _amount(value: float, unit: str) -> str:
    if unit == "B":
        return f"{value / 2**20:.0f} MiB"
    scale, name = (1, "s") if value >= 0.9995 else (1e3, "ms") if value >= 0.9995e-3 else (1e6, "us")
    return f"{value * scale:.3g} {name}"


def table_line(outcome: Outcome) -> str:
    ours = peer = ""
    if figures := outcome.figures:
        ours = _amount(figures.ours, figures.unit)
        peer = f"{figures.best_peer}: {_amount(figures.peers[figures.best_peer], figures.unit)}"
    ratio = "" if outcome.ratio is None else f"{outcome.ratio:.2f}"
    target = (
        ""
        if outcome.target is None
        else f"{outcome.target:.3g}"
        if outcome.target >= 1
        else f"{outcome.target:.2g}"
    )
    cause = " ".join(outcome.failure.replace("|", "/").split())[:200]
    verdict = f"{outcome.verdict}: {cause}" if cause else outcome.verdict
    return f"| {outcome.name} | {ours} | {peer} | {ratio} | {target} | {verdict} |"


def draw_chart(outcomes: Sequence[Outcome], title: str, path: Path) -> None:
    """Bars start at 1 on a logarithmic scale, so that twice as fast and twice as slow look alike."""
    measured = [(outcome, outcome.ratio) for outcome in outcomes if outcome.ratio]
    figure = Figure((9, 1.2 + 0.26 * len(measured)), layout="constrained")
    axes = figure.subplots()
    for place, (outcome, ratio) in enumerate(measured):
        axes.barh(place, ratio - 1, left=1, height=0.65, color=_COLOURS[outcome.verdict])
        label_at = (max(ratio, outcome.target or 1, 1), place)
        axes.annotate(f"{ratio:.2f}", label_at, (5, 0), textcoords="offset points", va="center", fontsize=8)
        if outcome.target:
            axes.plot(outcome.target, place, "|", color="black", markersize=13, markeredgewidth=2)
    axes.axvline(1, color="#999999", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    axes.set_ylim(len(measured) - 0.4, -0.6)
    axes.set_yticks(range(len(measured)), [outcome.name for outcome, _ in measured], fontsize=9)
    axes.set_xlabel("the best peer's cost over cubekd's; a tick marks the target")
    axes.set_title(title, fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    # Text as text, fixed ids and no date keep the file small and its changes readable.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "cubekd"}):
        figure.savefig(path, metadata={"Date": None})


def write_section(page: Path, table: str, parts: Sequence[str]) -> None:
    """Replaces what stands between the table's two markers."""
    start, end = f"<!-- {table} table: written by tests/bench/run -->", f"<!-- end of {table} table -->"
    section = "\n\n".join([start, *parts, end])
    text, count = re.subn(
        f"{re.escape(start)}.*{re.escape(end)}", lambda _: section, page.read_text(), flags=re.S
    )
    if count != 1:
        raise Failure(f"{page} has no place for the {table} table")
    page.write_text(text)
