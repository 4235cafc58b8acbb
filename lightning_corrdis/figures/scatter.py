"""Scatter plots: two latents coloured by a pair of factors, and a conditional model's guesses."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.figures.canvas import (
    ACCENT,
    INK,
    MEDIUM,
    MUTED,
    SMALL,
    colour_bar,
    fitted,
    literal,
    page,
    panel,
)
from lightning_corrdis.streams import Stream

MOST_POINTS, MOST_UNSEEN = 3_000, 250
_MOST_NAMED_CLASSES = 20
_MOST_PANELS = 4
_SIDE = 2.4

Classes = Sequence[str] | None


def latent_scatter(
    codes: FloatArray,
    latents: Sequence[int | str],
    factors: Array,
    names: Sequence[str],
    title: str,
    unseen: tuple[FloatArray, Array] | None = None,
    *,
    classes: Sequence[Classes] = (None, None),
    ordered: Sequence[bool] = (True, True),
) -> Figure:
    """Two panels of the same points, of which at most `MOST_POINTS` are drawn.

    Args:
        codes: The two latents' values (rows, 2).
        latents: Their numbers, or their names.
        factors: The two factors' values (rows, 2).
        names: The two factors.
        title: The heading.
        unseen: The codes and factors of rows unlike any in training, which are outlined.
        classes: For each factor, the text of its class indices; `None` shows the values.
        ordered: For each factor, whether its colours run along a scale.
    """
    figure, left = page(), 0.0
    across, up = (literal(z if isinstance(z, str) else f"z{z}") for z in latents)
    layers = [_thinned(codes, factors, MOST_POINTS)]
    if unseen is not None and len(unseen[0]):
        layers.append(_thinned(*unseen, MOST_UNSEEN))
    dot = float(np.clip(9_000 / len(layers[0][0]), 3, 16))
    for column, name in enumerate(names):
        axes = panel(figure, _SIDE, _SIDE, left)
        values = np.concatenate([layer[1][:, column] for layer in layers])
        colours = _colours(values, classes[column], ordered[column], column)
        for (points, labels), size, outline in zip(layers, (dot, 14), (0, 0.5), strict=False):
            x, y = points.T
            fill = colours.to_rgba(labels[:, column])
            axes.scatter(x, y, size, fill, linewidths=outline, edgecolors=INK, rasterized=True)
        axes.locator_params(nbins=5)
        axes.set_xlabel(across, fontsize=MEDIUM)
        axes.set_ylabel(up, fontsize=MEDIUM)
        bar, texts = colour_bar(axes, colours, name), classes[column]
        if texts is not None:
            most = 8 if ordered[column] else _MOST_NAMED_CLASSES
            ticks = range(0, len(texts), math.ceil(len(texts) / most))
            bar.set_ticks(ticks, labels=[literal(texts[tick], 20) for tick in ticks])
        elif not (values % 1).any():
            bar.set_ticks(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        longest = max(len(literal(text, 20)) for text in texts) if texts else 4
        left += _SIDE + 1.35 + 0.07 * longest
    if len(layers) > 1:
        _legend(figure)
    return fitted(figure, title)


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


def _thinned(codes: FloatArray, factors: Array, most: int) -> tuple[FloatArray, Array]:
    """Some of the labelled rows, shuffled so that no class is drawn over the others."""
    rows = Stream.SHUFFLE.rng().permutation(np.flatnonzero(np.isfinite(factors).all(axis=1)))[:most]
    return codes[rows], factors[rows]


def _colours(values: Array, classes: Classes, ordered: bool, column: int) -> ScalarMappable:
    scale = colormaps[("viridis", "plasma")[column]]
    if classes is None:
        return ScalarMappable(Normalize(values.min(), values.max()), scale)
    count = len(classes)
    if ordered or count > _MOST_NAMED_CLASSES:
        palette = scale(np.linspace(0, 0.92, count))
    else:
        palette = colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))
    return ScalarMappable(Normalize(-0.5, count - 0.5), ListedColormap(palette))


def _legend(figure: Figure) -> None:
    plain = Line2D([], [], ls="", marker="o", ms=2.5, mew=0, color=MUTED)
    outlined = Line2D([], [], ls="", marker="o", ms=4, mew=0.6, mec=INK, color="#bbbbbb")
    figure.axes[0].legend(
        [plain, outlined],
        ["as in training", "unseen combinations"],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        borderaxespad=0,
        handletextpad=0,
        columnspacing=0.8,
        frameon=False,
        fontsize=SMALL,
    )
