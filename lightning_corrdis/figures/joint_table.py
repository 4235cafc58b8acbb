"""The joint distribution of a pair of factors, with images from some of its cells."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.figures.canvas import (
    INK,
    MEDIUM,
    SMALL,
    colour_bar,
    fitted,
    literal,
    page,
    panel,
)
from lightning_corrdis.figures.images import as_rgb

_HEIGHT = 2.5
_MOST_VECTOR_CELLS = 400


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
        _hatch_background(axes)
    for axis, name in (axes.yaxis, names[0]), (axes.xaxis, names[1]):
        axis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        axis.set_label_text(literal(name), fontsize=MEDIUM)
    if len(images):
        _samples(figure, axes, images, cells)
    return fitted(figure, title)


def _hatch_background(axes: Axes) -> None:
    never = Patch(facecolor="white", edgecolor="#bbbbbb", hatch="////", linewidth=0.5)
    background = Rectangle((0, 0), 1, 1, zorder=0)
    background.update_from(never)
    background.set_transform(axes.transAxes)
    axes.add_artist(background)
    axes.legend(
        [never],
        ["never occurs"],
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        frameon=False,
        fontsize=SMALL,
    )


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
    for place, (image, cell) in enumerate(zip(as_rgb(images, 1)[order], cells[order], strict=True)):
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
