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

_STAGES = {
    "train": (INK, "training, as weighted"),
    "validation": (ACCENT, "validation, unweighted"),
}
_DRAWN = re.compile(r"(train|validation)/(?!kl_z\d)(.+)")
_ACROSS, _MOST_PANELS = 4, 8


def curves_figure(rows: Mapping[int, Mapping[str, float]]) -> Figure:
    """A panel for each term of the loss, from the values that were logged at each step.

    Training and validation never share a panel, since only training weighs its terms.
    """
    curves: dict[str, dict[str, list[tuple[int, float]]]] = {stage: {} for stage in _STAGES}
    for step, values in sorted(rows.items()):
        for key, value in values.items():
            if drawn := _DRAWN.fullmatch(key):
                curves[drawn[1]].setdefault(drawn[2], []).append((step, value))
    figure, first_row = page(), 0
    for stage, (colour, label) in _STAGES.items():
        terms = sorted(curves[stage], key=lambda term: (term != "loss", term != "reconstruction"))
        for index, term in enumerate(terms[:_MOST_PANELS]):
            row, column = divmod(index, _ACROSS)
            axes = panel(figure, 2.2, 1.5, 2.85 * column, -2.25 * (first_row + row))
            points = curves[stage][term]
            axes.plot(*np.array(points).T, marker="." * (len(points) < 30), lw=1, color=colour)
            axes.set_title(literal(term), fontsize=MEDIUM)
            axes.set_xlabel("step", fontsize=SMALL)
            axes.set_ylabel("" if column else label, fontsize=SMALL)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        first_row += -(-len(terms[:_MOST_PANELS]) // _ACROSS)
    return fitted(figure, "The loss and its terms during training")
