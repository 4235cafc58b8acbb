"""Figures that show images: reconstructions, traversals, and samples of a joint distribution."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.figures.canvas import (
    DPI,
    INK,
    MEDIUM,
    SMALL,
    colour_bar,
    fitted,
    literal,
    page,
    panel,
)

HOLDS = 0.15
"""The share of a factor's importance from which a latent is named after it."""
UNUSED = 0.05
"""A latent that has less of every factor's importance is called unused."""

_TILE, _GAP = 128, 6  # In dots.
_HEIGHT = 2.5  # Of a joint distribution, in inches.
_MOST_VECTOR_CELLS = 400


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


def joint_figure(
    table: FloatArray, names: Sequence[str], images: FloatArray, cells: IntArray, title: str
) -> Figure:
    """A pair's probabilities. Cells that never occur are hatched, so that rare ones differ.

    Args:
        table: Weights (first factor, second factor).
        names: The two factors.
        images: Samples (count, height, width, channels), each numbered like its cell.
        cells: The samples' values of the two factors (count, 2).
        title: The heading.
    """
    rows, columns = table.shape
    width = _HEIGHT * float(np.clip(columns / rows, 0.8, 1.6))
    figure = page()
    axes = panel(figure, width, _HEIGHT)
    mesh = axes.pcolormesh(
        np.arange(columns + 1) - 0.5,
        np.arange(rows + 1) - 0.5,
        np.ma.masked_equal(table / table.sum(), 0),
        cmap="Blues",
        # Below zero, so that the rarest cell is still blue.
        vmin=-0.12 * table.max() / table.sum(),
        rasterized=table.size > _MOST_VECTOR_CELLS,
    )
    colour_bar(axes, mesh, "probability").ax.set_ylim(bottom=0)
    if not table.all():
        never = Rectangle((0, 0), 1, 1, fc="white", ec="#bbbbbb", hatch="////", lw=0.5, zorder=0)
        axes.add_artist(never).set_transform(axes.transAxes)
        look = {"bbox_to_anchor": (1, 1), "borderaxespad": 0, "frameon": False, "fontsize": SMALL}
        axes.legend([never], ["never occurs"], loc="lower right", **look)
    for axis, name in (axes.yaxis, names[0]), (axes.xaxis, names[1]):
        axis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        axis.set_label_text(literal(name), fontsize=MEDIUM)
    if len(images):
        _samples(figure, axes, images, cells)
    return fitted(figure, title)


def _as_rgb(images: Array, axes: int) -> Array:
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
    pixels = _as_rgb(images, 2)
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


def _samples(figure: Figure, axes: Axes, images: FloatArray, cells: IntArray) -> None:
    """Draw the images in a block to the right, and number them and their cells alike."""
    rows = min(3, math.ceil(math.sqrt(len(images))))
    columns = math.ceil(len(images) / rows)
    step = _HEIGHT / max(rows, 2)
    block = panel(figure, columns * step, _HEIGHT, left=axes.get_position().x1 + 0.95)
    block.set_axis_off()
    # Numbered from the top left to the bottom right, as the block is read.
    order = np.lexsort((cells[:, 1], -cells[:, 0]))
    numbers: dict[tuple[int, int], list[str]] = {}
    for place, (image, cell) in enumerate(
        zip(_as_rgb(images, 1)[order], cells[order], strict=True)
    ):
        y, x = divmod(place, columns)
        down, across = 0.92 * np.array(image.shape[:2]) / max(image.shape[:2])
        extent = (x + 0.04, x + 0.04 + across, y + 0.04 + down, y + 0.04)
        block.imshow(image, extent=extent, origin="upper", aspect="auto", interpolation="nearest")
        _badge(block, x + 0.15, y + 0.15, str(place + 1))
        numbers.setdefault((cell[1], cell[0]), []).append(str(place + 1))
    block.set(xlim=(0, columns), ylim=(_HEIGHT / step - 0.04, 0.04))
    for (x, y), texts in numbers.items():
        _badge(axes, x, y, ",".join(texts))


def _badge(axes: Axes, x: float, y: float, text: str) -> None:
    shape = "circle,pad=0.18" if len(text) == 1 else "round,pad=0.18"
    box = {"boxstyle": shape, "facecolor": "white", "edgecolor": INK, "linewidth": 0.5}
    axes.text(x, y, text, ha="center", va="center_baseline", fontsize=7, color=INK, bbox=box)
