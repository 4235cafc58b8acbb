"""The figures of a training run: its data, its losses, and what its model draws."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.figures.canvas import literal, page, room

HOLDS = 0.15
"""The share of a factor's importance from which a latent is named after it."""
UNUSED = 0.05
"""A latent that has less of every factor's importance is called unused."""

_TILE = 0.65  # In inches.
_STAGES = {"train": "training, as weighted", "validation": "validation, unweighted"}
_TERM = re.compile(r"(train|validation)/(?!kl_z\d)(.+)")
_ACROSS, _MOST_CURVES = 4, 16


def image_rows(
    images: FloatArray,
    row_labels: Sequence[str],
    title: str,
    column_labels: Sequence[str] | None = None,
) -> Figure:
    """A grid of images (rows, columns, height, width, channels), labelled at the left and below."""
    rows, columns, height, width, channels = images.shape
    zoom = math.ceil(64 / max(height, width))  # Or the gaps would dwarf a small image.
    pixels = np.nan_to_num(images).clip(0, 1).repeat(zoom, axis=2).repeat(zoom, axis=3)
    tiles = np.pad(pixels, [(0, 0), (0, 0), (2, 2), (2, 2), (0, 0)], constant_values=1)
    picture = tiles.swapaxes(1, 2).reshape(rows * tiles.shape[2], -1, channels)
    left = [literal(label, 48) for label in row_labels]
    below = [literal(label, 24) for label in column_labels or ()]
    upright, aspect = room(below) > _TILE, tiles.shape[2] / tiles.shape[3]
    tall = rows * _TILE * min(aspect, 2) + 0.7 + upright * room(below)
    figure = page(title, columns * _TILE + room(left) + 0.2, tall)
    axes, extent = figure.subplots(), (-0.5, columns - 0.5, rows - 0.5, -0.5)
    axes.imshow(picture, "gray", vmin=0, vmax=1, extent=extent, aspect=aspect, interpolation="none")
    axes.set_yticks(range(rows), left)
    axes.set_xticks(range(len(below)), below, rotation=90 * upright)
    axes.set(frame_on=False, anchor="SW")  # Centred, it could push its labels off the page.
    axes.tick_params(length=0)
    return figure


def reconstruction_figure(
    originals: FloatArray,
    reconstructions: FloatArray,
    title: str,
    captions: Sequence[str] | None = None,
) -> Figure:
    """Images (count, height, width, channels) over their reconstructions, and a caption each."""
    rows = np.stack([originals, reconstructions])
    return image_rows(rows, ["original", "reconstruction"], title, captions)


def traversal_figure(images: FloatArray, row_labels: Sequence[str], title: str) -> Figure:
    """What the decoder draws as each latent moves: (latents, steps, height, width, channels)."""
    steps = images.shape[1]
    ends = ["low", *[""] * (steps - 2), "high"] if steps > 1 else None
    return image_rows(images, row_labels, title, ends)


def latent_labels(importance: FloatArray, names: Sequence[str]) -> list[str]:
    """Name each latent of an importance matrix (latents, factors) by the factors that it holds.

    >>> latent_labels(np.array([[0.3, 0.9], [0.6, 0.1], [0.1, 0], [0, 0]]), ["size", "hue"])
    ['z0: hue + size', 'z1: size', 'z2: a little size', 'z3: unused']
    """
    labels = []
    for latent, shares in enumerate(importance):
        order = np.argsort(-shares, kind="stable")
        held = [names[factor] for factor in order if shares[factor] >= HOLDS]
        if len(held) > 3:
            held[2:] = [f"{len(held) - 2} more"]
        if not held and len(names):
            held = [f"a little {names[order[0]]}" if shares.max() >= UNUSED else "unused"]
        labels.append(f"z{latent}: {' + '.join(held)}" if held else f"z{latent}")
    return labels


def joint_figure(
    table: FloatArray, names: Sequence[str], images: FloatArray, cells: IntArray, title: str
) -> Figure:
    """A pair's probabilities. Cells that never occur are white, so that rare ones differ.

    Args:
        table: Weights (first factor, second factor).
        names: The two factors.
        images: Samples (count, height, width, channels), each headed by its cell.
        cells: The samples' values of the two factors (count, 2).
        title: The heading.
    """
    columns = math.ceil(len(images) / 3)
    figure = page(title, 4.4 + 0.9 * columns, 3.5)
    grid = figure.add_gridspec(3, 1 + columns, width_ratios=[4, *[1] * columns])
    axes, shares = figure.add_subplot(grid[:, 0]), np.ma.masked_equal(table / table.sum(), 0)
    mesh = axes.imshow(shares, vmin=0, origin="lower", aspect="auto", interpolation="nearest")
    figure.colorbar(mesh, label="probability" + " (white: never)" * (not table.all()))
    axes.set(ylabel=literal(names[0]), xlabel=literal(names[1]))
    axes.locator_params(integer=True)
    for place, (image, (y, x)) in enumerate(zip(images, cells, strict=False)):
        sample = figure.add_subplot(grid[place % 3, 1 + place // 3])
        sample.imshow(image.clip(0, 1), "gray", vmin=0, vmax=1, interpolation="nearest")
        sample.set_title(f"x = {x}, y = {y}", fontsize="x-small")
        sample.set_axis_off()
    return figure


def curves_figure(rows: Mapping[int, Mapping[str, float]]) -> Figure:
    """A panel for each term of the loss, from the values that were logged at each step.

    Training and validation never share a panel, since only training weighs its terms.
    """
    terms = {term.groups() for row in rows.values() for term in map(_TERM.fullmatch, row) if term}
    shown = sorted(terms, key=lambda term: (term[0], term[1] != "loss", term[1]))[:_MOST_CURVES]
    down, across = math.ceil(len(shown) / _ACROSS), min(len(shown), _ACROSS)
    figure = page("The loss and its terms during training", 2.8 * across, 2.2 * down + 0.4)
    for place, (stage, term) in enumerate(shown, 1):
        key, axes = f"{stage}/{term}", figure.add_subplot(down, across, place)
        points = np.array([(step, row[key]) for step, row in sorted(rows.items()) if key in row])
        colour = "C0" if stage == "train" else "C1"
        axes.plot(*points.T, marker="." * (len(points) < 30), color=colour)
        axes.set(title=literal(term), xlabel="step", ylabel=_STAGES[stage])
    return figure


def prediction_figure(x: FloatArray, y: FloatArray, guess: FloatArray, drawn: FloatArray) -> Figure:
    """The truth, the baseline's guess and one draw for each row, all as (rows, values).

    Each of y's first values is shown against the value of x that the guess follows most.
    """
    count, centred = min(y.shape[1], _ACROSS), (x - x.mean(0)) / np.maximum(x.std(0), 1e-12)
    figure = page("Predictions for held-out rows", 3 * count + 1.6, 3)
    for column, axes in enumerate(figure.subplots(1, count, squeeze=False).flat):
        along = int(np.abs(centred.T @ guess[:, column]).argmax())
        for label, values in ("truth", y), ("CVAE's draws", drawn), ("baseline's guess", guess):
            axes.scatter(x[:, along], values[:, column], 5, lw=0, alpha=0.7, label=label)
        axes.set(xlabel=f"x[{along}]", ylabel=f"y[{column}]")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=2.5)
    return figure
