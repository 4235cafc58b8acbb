"""One figure of a study: the leak at each σ, and what the latents do at both ends."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.figures.canvas import literal, page

Traversals = Mapping[str, FloatArray]
"""By factor, the images (steps, height, width, channels) that its latent decodes to."""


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
    first, second = (literal(name) for name in pair)
    figure = page(f"Does correlating {pair[0]} with {pair[1]} tangle their latents?", 10.5, 3.4)
    left, middle, right = figure.subfigures(1, 3, width_ratios=[1, 1.45, 1])
    axes, places = middle.subplots(), range(len(leaks))
    axes.plot(places, [np.median(seeds) for seeds in leaks.values()], "C0", label="median")
    dots = [(place, leak) for place, seeds in enumerate(leaks.values()) for leak in seeds]
    axes.scatter(*zip(*dots, strict=True), 22, "C0", alpha=0.6, lw=0, label="one model")
    names = [f"σ = {sigma}".replace("inf", "∞") for sigma in leaks]
    ticks = [
        f"{name}\n{said}".replace(", ", "\n") for name, said in zip(names, verdicts, strict=True)
    ]
    axes.set_xticks(places, ticks, fontsize="small")
    axes.set(
        ylim=(0, None), xlim=(-0.4, len(leaks) - 0.6), ylabel=f"Leak between {first}\nand {second}"
    )
    axes.set_xlabel("← more correlated          less correlated →")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    for panel, name, rows in zip((left, right), (names[0], names[-1]), ends, strict=True):
        if rows:
            _draw_traversals(
                panel, name, {factor: rows[factor] for factor in pair if factor in rows}
            )
    return figure


def _draw_traversals(panel: Any, name: str, rows: Traversals) -> None:
    panel.suptitle(f"Trained at {name}".replace("∞", "∞ (independent)"), fontweight="bold")
    for axes, (factor, images) in zip(
        panel.subplots(len(rows), squeeze=False).flat, rows.items(), strict=True
    ):
        tiles = np.pad(images.clip(0, 1), [(0, 0), (0, 0), (0, 1), (0, 0)], constant_values=1)
        axes.imshow(np.hstack(list(tiles)), "gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(f"Raising the latent of {literal(factor)} →", fontsize="medium")
        axes.set_axis_off()
