"""A contact sheet: a strip of images for each factor, from its first value to its last."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.overview import printable, sample_rows

COLUMNS, MAX_STRIPS = 10, 64
_UNLABELLED_STRIPS = 4
_MARGIN, _TITLE, _PITCH = 2.0, 0.5, 1.25
"""The room for the factors' names and for the title, and a strip's height, in images' widths."""


@dataclass(frozen=True)
class Strip:
    """One line of the sheet: its title, its images' rows, and a caption for each."""

    title: str
    rows: IntArray
    captions: list[str]


def strips(source: Source) -> list[Strip]:
    """Choose the images. In a grid only the strip's own factor changes."""
    pool = sample_rows(source)
    if not source.space:
        starts = range(0, min(len(pool), _UNLABELLED_STRIPS * COLUMNS), COLUMNS)
        lines = [pool[start : start + COLUMNS] for start in starts]
        return [Strip("", rows, [f"row {row}" for row in rows]) for rows in lines]
    values = source.labels(pool).values
    chosen = []
    for factor, name in enumerate(source.space.names[:MAX_STRIPS]):
        if isinstance(source, GridSource):
            rows = _sweep(source, factor)
        else:
            rows = pool[_spread(values[:, factor])]
        labels = source.labels(rows)
        classes = labels.classes[factor]
        captions = [classes[int(v)] if classes else f"{v:.4g}" for v in labels.values[:, factor]]
        chosen.append(Strip(name, rows, captions))
    return chosen


def contact_sheet(source: Source) -> Figure:
    """The labelled sheet of a prepared source."""
    lines = strips(source)
    width, height = _MARGIN + COLUMNS, _TITLE + _PITCH * len(lines)
    figure = Figure(figsize=(0.85 * width, 0.85 * height), dpi=150)
    axes = figure.add_axes((0, 0, 1, 1))
    down, across = 0.47 * np.array(source.shape[1:]) / max(source.shape[1:])

    def write(x: float, y: float, text: str, size: int, align: str = "center") -> None:
        axes.text(x, y, text, size=size, ha=align, va="center", parse_math=False)

    write(COLUMNS / 2, -_TITLE / 2, printable(source.name, 90), 11)
    for top, strip in zip(_PITCH * np.arange(len(lines)), lines, strict=True):
        write(-0.15, top + 0.47, printable(strip.title, 22), 9, "right")
        images = source.images(strip.rows).cpu()[:, : 3 if source.shape[0] > 2 else 1]
        if not source.in_unit_range and len(images):
            images = (images - images.min()) / (images.max() - images.min()).clamp(min=1e-12)
        pixels = (
            (255 * images.clamp(0, 1))
            .round()
            .byte()
            .expand(-1, 3, -1, -1)
            .permute(0, 2, 3, 1)
            .numpy()
        )
        for left, (image, caption) in enumerate(zip(pixels, strip.captions, strict=True)):
            x, y = left + 0.47, top + 0.47
            axes.imshow(image, extent=(x - across, x + across, y + down, y - down), aspect="auto")
            write(x, top + 1.07, printable(caption, 14), 7)
    axes.set(xlim=(-_MARGIN, COLUMNS), ylim=(height - _TITLE, -_TITLE))
    axes.set_axis_off()
    return figure


def _sweep(source: GridSource, factor: int) -> IntArray:
    """Rows in which one factor runs through its values and the others keep theirs."""
    sizes = np.array(source.space.sizes)
    # Unequal places in their ranges, or the floor, wall and object would share one colour.
    held = (sizes * ((0.9 + 0.37 * np.arange(len(sizes))) % 1)).astype(int)
    values = np.linspace(0, sizes[factor] - 1, min(sizes[factor], COLUMNS)).round()
    factors = np.tile(held, (len(values), 1))
    factors[:, factor] = values
    return source.space.rows(factors)


def _spread(values: FloatArray) -> IntArray:
    """Places in `values` that span its range; several for each value where there are few."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > COLUMNS:
        distinct = distinct[np.linspace(0, len(distinct) - 1, COLUMNS).round().astype(int)]
    places = [np.flatnonzero(values == value)[: COLUMNS // len(distinct)] for value in distinct]
    return np.concatenate(places) if places else np.zeros(0, int)
