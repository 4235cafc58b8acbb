"""Draw a chart at the width of a paper's column.

Lines differ in marker and dashes as well as in colour, so that they read in grey.
"""

import io
import textwrap
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lightning_corrdis.study.report.cohorts import order
from lightning_corrdis.study.report.spread import Spread
from lightning_corrdis.study.report.views import Chart, Line

WIDTH = 3.25
MOST_DOTS = 12
# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "os^DvPX*<>h"
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))
_HEIGHT, _LEGEND_LINE = 2.1, 0.135
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names are users' text.
    "font.size": 8,
    "legend.fontsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3 fonts.
    "svg.hashsalt": "report",
}


def render(chart: Chart, *formats: str) -> dict[str, bytes]:
    """A chart's file in each of svg, pdf and png."""
    files = {}
    with rc_context(_STYLE):
        figure = _figure(chart)
        for suffix in formats:
            undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(suffix)
            figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=300, metadata=undated)
            figure.set_layout_engine("none")
            files[suffix] = buffer.getvalue()
    return files


def _figure(chart: Chart) -> Figure:
    lines = [line for line in chart.lines if line.marks]
    names = [textwrap.fill(line.label, 50, max_lines=3) for line in lines]
    height = _HEIGHT + _LEGEND_LINE * sum(name.count("\n") + 1 for name in names)
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    axes = figure.add_subplot(xlabel=chart.x, ylabel=chart.y.replace(" (", "\n("))
    marks = [mark for line in lines for mark in line.marks]
    ticks = sorted({mark.x for mark in marks if isinstance(mark.x, str)}, key=order)
    for index, line in enumerate(lines):
        shift = (index - (len(lines) - 1) / 2) * min(0.09, 0.5 / len(lines))
        _draw(axes, line, {tick: place + shift for place, tick in enumerate(ticks)})
    if ticks:
        axes.set_xticks(range(len(ticks)), ["∞" if tick == "inf" else tick for tick in ticks])
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    if axes.get_ylim()[0] < 0 <= min(min(mark.y.values) for mark in marks):
        axes.set_ylim(bottom=0)
    handles = [Line2D([], [], **_look(line)) for line in lines]
    place: Any = "outside lower left"
    figure.legend(handles, names, loc=place, frameon=False, handlelength=3, labelspacing=0.25)
    return figure


def _draw(axes: Axes, line: Line, places: dict[str, float]) -> None:
    look = _look(line)
    across = [Spread((places[m.x],)) if isinstance(m.x, str) else m.x for m in line.marks]
    x, y = [spread.mean for spread in across], [mark.y.mean for mark in line.marks]
    margins = [mark.y.margin for mark in line.marks], [spread.margin for spread in across]
    axes.errorbar(x, y, *margins, fmt="none", ecolor=look["color"], elinewidth=0.7, alpha=0.7)
    axes.plot(x, y, **look)
    for left, mark in zip(x, line.marks, strict=True):
        if places and 1 < len(mark.y) <= MOST_DOTS:
            axes.plot([left] * len(mark.y), mark.y.values, ".", c=look["color"], alpha=0.35, ms=3)
        if mark.tag:
            point = left, mark.y.mean
            axes.annotate(mark.tag[:24], point, (3, 3), textcoords="offset points", fontsize=6)


def _look(line: Line) -> dict[str, Any]:
    return {
        "color": _COLOURS[line.style % len(_COLOURS)],
        "marker": _MARKERS[line.style % len(_MARKERS)],
        "linestyle": ":" if line.published else _DASHES[line.style % len(_DASHES)],
        "markerfacecolor": "white" if line.published else None,
        "markersize": 4,
        "linewidth": 1,
    }
