"""How the losses moved during training."""

import re
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lightning_corrdis.figures.canvas import (
    ACCENT,
    INK,
    MEDIUM,
    SMALL,
    fitted,
    literal,
    page,
    panel,
)

_COLOURS = {"train": INK, "validation": ACCENT}
_DRAWN = re.compile(r"(train|validation)/(?!kl_z\d)(.+)")
_ACROSS, _MOST_PANELS = 3, 12


def curves_figure(rows: Mapping[int, Mapping[str, float]]) -> Figure:
    """A panel for each term of the loss, from the values that were logged at each step."""
    curves: dict[str, dict[str, list[tuple[int, float]]]] = {"loss": {}}
    for step, values in sorted(rows.items()):
        for key, value in values.items():
            if drawn := _DRAWN.fullmatch(key):
                curves.setdefault(drawn[2], {}).setdefault(drawn[1], []).append((step, value))
    figure = page()
    shown = [(term, stages) for term, stages in curves.items() if stages][:_MOST_PANELS]
    for index, (term, stages) in enumerate(shown):
        row, column = divmod(index, _ACROSS)
        axes = panel(figure, 2.2, 1.5, 2.85 * column, -2.25 * row)
        for stage, points in stages.items():
            marker = "." if len(points) < 30 else ""
            axes.plot(*np.array(points).T, marker=marker, lw=1, color=_COLOURS[stage], label=stage)
        axes.set_title(literal(term), fontsize=MEDIUM)
        axes.set_xlabel("step", fontsize=SMALL)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        axes.legend(fontsize=SMALL, frameon=False)
    return fitted(figure, "The loss and its terms during training")
