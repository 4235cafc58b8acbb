"""Grids of images: reconstructions, traversals and completions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.figures.canvas import DPI, MEDIUM, SMALL, fitted, literal, page, panel

HOLDS = 0.15
"""The share of a factor's importance from which a latent is named after it."""
UNUSED = 0.05
"""A latent that has less of every factor's importance is called unused."""

_TILE, _GAP = 128, 6  # In dots.


def as_rgb(images: Array, axes: int) -> Array:
    """Images with `axes` leading axes, as bytes with three channels."""
    images = np.asarray(images)
    if images.ndim != axes + 3 or images.shape[-1] not in (1, 3) or not images.size:
        raise CorrdisError(
            f"cannot draw images of shape {images.shape}: give {axes + 3} axes, of which the last "
            "are height, width and 1 or 3 channels"
        )
    pixels = (np.nan_to_num(images).clip(0, 1) * 255).round().astype(np.uint8)
    return np.broadcast_to(pixels, (*images.shape[:-1], 3))


def _mosaic(figure: Figure, images: Array) -> Axes:
    """Draw a grid as one picture, in which image (row, column) is centred on (column, row)."""
    pixels = as_rgb(images, 2)
    rows, columns, *sides, _ = pixels.shape
    # Whole dots for each pixel, so that no viewer blurs them.
    zoom = max(_TILE // max(sides), 1)
    pixels = pixels.repeat(zoom, axis=2).repeat(zoom, axis=3)
    dots_per_inch = DPI * max(max(sides) / _TILE, 1)
    edge = (round(_GAP / 2 * dots_per_inch / DPI),) * 2
    tiles = np.pad(pixels, ((0, 0), (0, 0), edge, edge, (0, 0)), constant_values=255)
    picture = tiles.swapaxes(1, 2).reshape(rows * tiles.shape[2], columns * tiles.shape[3], 3)
    axes = panel(figure, picture.shape[1] / dots_per_inch, picture.shape[0] / dots_per_inch)
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    axes.imshow(picture, extent=extent, origin="upper", aspect="auto", interpolation="none")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return axes


def image_rows(
    images: FloatArray,
    row_labels: Sequence[str],
    title: str,
    column_labels: Sequence[str] | None = None,
) -> Figure:
    """A grid of images (rows, columns, height, width, channels), labelled at the left and below."""
    figure = page()
    axes = _mosaic(figure, images)
    rows, columns = images.shape[:2]
    axes.set_yticks(range(rows), [literal(label, 48) for label in row_labels], fontsize=MEDIUM)
    below = [] if column_labels is None else [literal(label, 24) for label in column_labels]
    axes.set_xticks(range(columns if below else 0), below, fontsize=SMALL)
    if any(len(line) > 10 for label in below for line in label.split("\n")):
        for text in axes.get_xticklabels():
            text.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")
    return fitted(figure, title)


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
