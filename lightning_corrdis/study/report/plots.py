"""Draw a view: means with their deviations, single runs where they are few, and the paper's."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lightning_corrdis.study.report.views import Line, View, ticks

MAX_PANELS = 24
MAX_DOTS = 12
_COLUMNS = 3
_COLORS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^v<>"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names are users' text.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def plot(view: View) -> Figure:
    """The first `MAX_PANELS` panels of a view, over one legend."""
    panels = view.panels[:MAX_PANELS]
    drawn = [[line for line in panel.lines if line.plotted] for panel in panels]
    labels = list(dict.fromkeys(line.label for lines in drawn for line in lines))
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    rows = math.ceil(len(panels) / columns)
    wide = max(map(len, labels)) > 24
    with rc_context(_STYLE):
        height = 2.6 * rows + 0.3 + 0.3 * min(len(labels), 12) * wide
        figure = Figure(figsize=(max(3.3 * columns, 5), height), layout="constrained")
        for index, (panel, lines) in enumerate(zip(panels, drawn, strict=True)):
            axes = figure.add_subplot(rows, columns, index + 1)
            _draw(axes, lines, labels)
            axes.set_title(textwrap.fill(panel.title, 42, max_lines=4))
            axes.set(xlabel=view.axis, ylabel=view.quantity if index % columns == 0 else "")
        if view.quantity != "score":
            top = max(axes.get_ylim()[1] for axes in figure.axes)
            for axes in figure.axes:
                axes.set_ylim(top=top)
        handles = [Line2D([], [], **_look(index)) for index in range(min(len(labels), 12))]
        names = [textwrap.fill(label, 50 * columns + 20, max_lines=2) for label in labels[:12]]
        if any(line.published for lines in drawn for line in lines):
            handles.append(Line2D([], [], color="grey", ls=":", marker="D", mfc="none"))
            names.append("published")
        place: Any = "outside lower center"
        figure.legend(handles, names, loc=place, ncols=1 if wide else 5, frameon=False)
    return figure


def _draw(axes: Axes, lines: list[Line], labels: list[str]) -> None:
    places = {tick: index for index, tick in enumerate(ticks(lines))}
    for index, line in enumerate(lines):
        look = _look(labels.index(line.label))
        shift = (index - (len(lines) - 1) / 2) * min(0.08, 0.5 / len(lines))
        x = np.array([places[tick] for tick in line.cells]) + shift
        cells = list(line.cells.values())
        axes.errorbar(x, [c.mean for c in cells], [c.sd for c in cells], capsize=2, lw=1.2, **look)
        dots = [
            (a, v)
            for a, c in zip(x, cells, strict=True)
            if 1 < len(c) <= MAX_DOTS
            for v in c.values
        ]
        if dots:
            axes.plot(*zip(*dots, strict=True), ".", color=look["color"], alpha=0.35, ms=5)
        theirs = [(places[t] + shift, v) for t, v in line.published.items() if t in places]
        if theirs:
            axes.plot(*zip(*theirs, strict=True), ":D", color=look["color"], mfc="none", ms=5, lw=1)
    axes.set_xticks(list(places.values()), ["∞" if tick == "inf" else tick for tick in places])
    axes.set_xlim(-0.5, len(places) - 0.5)
    axes.set_ylim(
        bottom=min(0, *(value for line in lines for c in line.cells.values() for value in c.values))
    )


def _look(index: int) -> dict[str, Any]:
    turn, color = divmod(index, len(_COLORS))
    return {"color": _COLORS[color], "marker": _MARKERS[turn % len(_MARKERS)], "markersize": 4}
