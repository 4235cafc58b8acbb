"""What a conditional model predicts of arrays that are no images."""

import numpy as np
from matplotlib.figure import Figure

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.figures.canvas import ACCENT, INK, MEDIUM, SMALL, fitted, page, panel

_MOST_PANELS = 4


def prediction_figure(x: FloatArray, y: FloatArray, guess: FloatArray, drawn: FloatArray) -> Figure:
    """The truth, the baseline's guess and one draw for each row, all as (rows, values).

    Each of y's first values is shown against the value of x that the guess follows most.
    """
    figure = page()
    for column in range(min(y.shape[1], _MOST_PANELS)):
        centred = (x - x.mean(0)) / np.maximum(x.std(0), 1e-12)
        along = int(np.abs(centred.T @ guess[:, column]).argmax())
        axes = panel(figure, 2.6, 2.4, left=3.3 * column)
        for values, label, colour in (
            (y, "truth", INK),
            (drawn, "CVAE's draws", "#56b4e9"),
            (guess, "baseline's guess", ACCENT),
        ):
            axes.scatter(x[:, along], values[:, column], 4, colour, lw=0, alpha=0.7, label=label)
        axes.set_xlabel(f"x[{along}]", fontsize=MEDIUM)
        axes.set_ylabel(f"y[{column}]", fontsize=MEDIUM)
    axes.legend(fontsize=SMALL, markerscale=2.5, frameon=False, loc=(1.02, 0.7))
    return fitted(figure, "Predictions for held-out rows")
