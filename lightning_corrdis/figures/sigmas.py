"""One figure of a study: the leak at each σ, and what the latents do at both ends."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.figures.canvas import literal, page

Traversals = Sequence[tuple[int, FloatArray]]
"""For each factor of a pair, its latent and the images (steps, height, width, channels) of that."""


def sigma_figure(
    pair: Sequence[str],
    leaks: Mapping[str, FloatArray],
    verdicts: Sequence[str],
    ends: Sequence[Traversals],
) -> Figure:
    """The leak of each seed by σ, between the traversals of the smallest σ and of the largest.

    Args:
        pair: The two factors.
        leaks: The seeds' leaks by σ, from the smallest.
        verdicts: What to say of each σ.
        ends: The traversals at the first and the last σ; empty where there are no images.
    """
    figure = page(f"Does correlating {pair[0]} with {pair[1]} tangle them?", 11, 3.2)
    left, middle, right = figure.subfigures(1, 3, squeeze=False, width_ratios=[1, 1.25, 1]).flat
    names = [f"σ = {sigma}".replace("inf", "∞") for sigma in leaks]
    ticks = [f"{name}, {said}" for name, said in zip(names, verdicts, strict=True)]
    _draw_leaks(middle.subplots(), [*leaks.values()], [tick.replace(", ", "\n") for tick in ticks])
    for panel, name, rows in zip((left, right), (names[0], names[-1]), ends, strict=True):
        if not rows:
            continue
        share = "one latent for both" if rows[0][0] == rows[1][0] else "a latent for each"
        panel.suptitle(f"\n{name}: {share}", fontweight="bold")
        for axes, factor, (latent, images) in zip(panel.subplots(2), pair, rows, strict=True):
            tiles = np.pad(images.clip(0, 1), [(0, 0), (0, 0), (0, 1), (0, 0)], constant_values=1)
            axes.imshow(np.hstack(list(tiles)), "gray", vmin=0, vmax=1, interpolation="nearest")
            axes.set_title(f"Moving z{latent}, the latent of {literal(factor)}", fontsize="medium")
            axes.set_axis_off()
    return figure


def _draw_leaks(axes: Axes, leaks: list[FloatArray], ticks: list[str]) -> None:
    axes.plot([np.median(seeds) for seeds in leaks], "C0", label="median")
    places = np.arange(len(leaks)).repeat([*map(len, leaks)])
    axes.scatter(places, np.concatenate(leaks), 22, "C0", alpha=0.6, lw=0, label="one model")
    axes.set_xticks(range(len(ticks)), ticks, fontsize="small")
    axes.set(xlim=(-0.4, len(leaks) - 0.6), xlabel="← more correlated          less correlated →")
    axes.set(ylim=(0, None), ylabel="Leak (0 is separate)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
