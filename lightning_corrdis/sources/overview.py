"""What `corrdis data show` gives: a source in a few lines, and a contact sheet of its images."""

import heapq
import itertools
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.factors.joint import cramers_v
from lightning_corrdis.factors.splits import TRAINING, describe_split
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import aligned, short, some, wrapped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHEET_ENDING = "-sheet.png"

_MOST_ROWS, _MOST_STRIPS, _COLUMNS = 100_000, 64, 10
_PAIRED_ROWS = 10**8
"""The most rows times pairs of factors, so that hundreds of factors take seconds."""
_MARGIN, _TITLE, _PITCH = 2.0, 0.5, 1.25
"""The room for the factors' names and for the title, and a strip's height, in images' widths."""
_INCHES, _DPI = 0.85, 150


def describe(source: Source) -> str:
    """A source's size, split, factors and strongest correlations, and how it was understood."""
    kind = "vectors" if len(source.shape) == 1 else "images"
    lines = [f"{source.name}: {len(source):,} {kind} of {' x '.join(map(str, source.shape))}"]
    if source.split is not None:
        lines.append(describe_split(source.split))
    rows = _sample(source)
    labels = source.labels(rows)
    if labels.subjects is not None:
        lines.append(f"{len(rows):,} rows are of {len({*labels.subjects}):,} subjects.")
    factors = [
        (short(name), _values(classes, values))
        for name, classes, values in zip(labels.names, labels.classes, labels.values.T, strict=True)
    ]
    blocks = [
        map(wrapped, lines),
        aligned(factors, left=2) or ["No labels: only the unsupervised scores apply."],
        [] if isinstance(source, GridSource) else _pairs(source, rows),
        map(wrapped, source.notes),
    ]
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def contact_sheet(source: Source) -> "Figure":
    """A strip of a prepared source's images for each factor, from its first value to its last."""
    from matplotlib.figure import Figure

    strips = _strips(source)
    height = _TITLE + _PITCH * len(strips)
    figure = Figure(figsize=(_INCHES * (_MARGIN + _COLUMNS), _INCHES * height), dpi=_DPI)
    axes = figure.add_axes((0, 0, 1, 1))
    down, across = 0.47 * np.array(source.shape[1:]) / max(source.shape[1:])

    def write(x: float, y: float, text: str, size: int, align: str = "center") -> None:
        axes.text(x, y, wrapped(short(text)), size=size, ha=align, va="center", parse_math=False)

    write(_COLUMNS / 2, -_TITLE / 2, source.name, 11)
    for line, (title, rows, captions) in enumerate(strips):
        y = _PITCH * line + 0.47
        write(-0.15, y, title, 8, "right")
        images = source.images(rows).cpu()[:, : 3 if source.shape[0] > 2 else 1]
        if not source.in_unit_range and len(images):
            images = (images - images.min()) / (images.max() - images.min()).clamp(min=1e-12)
        images = images.clamp(0, 1).expand(-1, 3, -1, -1).permute(0, 2, 3, 1)
        for x, image, caption in zip(itertools.count(0.47), images.numpy(), captions):
            axes.imshow(image, extent=(x - across, x + across, y + down, y - down), aspect="auto")
            write(x, y + 0.6, caption[:14], 7)
    axes.set(xlim=(-_MARGIN, _COLUMNS), ylim=(height - _TITLE, -_TITLE))
    axes.set_axis_off()
    return figure


def is_sheet(path: Path) -> bool:
    """Whether a file is one of our contact sheets, by its maker and its width."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            ours = image.width == round(_INCHES * _DPI * (_MARGIN + _COLUMNS))
            return ours and image.info.get("Software", "").startswith("Matplotlib")
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _sample(source: Source) -> IntArray:
    return Stream.SHUFFLE.rng().choice(len(source), min(len(source), _MOST_ROWS), replace=False)


def _values(classes: tuple[str, ...] | None, values: FloatArray) -> str:
    known = values[~np.isnan(values)]
    share = f" ({len(known):,} of {len(values):,} rows)" * (len(known) < len(values))
    if classes is not None:
        return f"{len(classes):,} classes: {some([*map(short, classes)], 5)}{share}"
    return f"continuous: {known.min():.4g} to {known.max():.4g}{share}" if len(known) else share


def _pairs(source: Source, rows: IntArray) -> list[str]:
    """Cramér's V suits any two factors, and ranks them. Pearson's r needs values in an order."""
    if not (pairs := list(itertools.combinations(range(len(source.space)), 2))):
        return []
    title = "Most correlated"
    if source.split is not None and TRAINING in source.split[rows]:
        rows, title = rows[source.split[rows] == TRAINING], f"{title} in training"
    rows = rows[: _PAIRED_ROWS // len(pairs)]
    r, columns = source.labels(rows).pearson(), source.factors(rows).T.copy()
    strength = {(i, j): cramers_v(columns[i], columns[j]) for i, j in pairs}
    table = [(title, "Cramér's V", "Pearson's r")]
    for pair in heapq.nlargest(3, pairs, key=strength.__getitem__):
        names = ", ".join(short(source.space.names[i]) for i in pair)
        signed = "no order" if np.isnan(r[pair]) else f"{r[pair]:+z.2f}"
        table.append((names, f"{strength[pair]:.2f}", signed))
    return aligned(table)


def _strips(source: Source) -> list[tuple[str, IntArray, list[str]]]:
    """Each strip's title, rows and captions. In a grid only the strip's own factor changes."""
    pool = _sample(source)
    if not source.space:
        lines = np.split(pool[: 4 * _COLUMNS], range(_COLUMNS, 4 * _COLUMNS, _COLUMNS))
        return [("", rows, [f"row {row}" for row in rows]) for rows in lines if len(rows)]
    strips, values = [], source.labels(pool).values
    for i, name in enumerate(source.space.names[:_MOST_STRIPS]):
        rows = _sweep(source, i) if isinstance(source, GridSource) else pool[_spread(values[:, i])]
        labels = source.labels(rows)
        classes = labels.classes[i]
        captions = [classes[int(v)] if classes else f"{v:.4g}" for v in labels.values[:, i]]
        strips.append((name, rows, captions))
    return strips


def _sweep(source: GridSource, factor: int) -> IntArray:
    sizes = np.array(source.space.sizes)
    # Unequal places in their ranges, or the floor, wall and object would share one colour.
    held = (sizes * ((0.9 + 0.37 * np.arange(len(sizes))) % 1)).astype(int)
    factors = np.tile(held, (min(sizes[factor], _COLUMNS), 1))
    factors[:, factor] = np.linspace(0, sizes[factor] - 1, len(factors)).round()
    return source.space.rows(factors)


def _spread(values: FloatArray) -> IntArray:
    """Places in `values` that span its range; several for each value where there are few."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > _COLUMNS:
        distinct = distinct[np.linspace(0, len(distinct) - 1, _COLUMNS).round().astype(int)]
    places = [np.flatnonzero(values == value)[: _COLUMNS // len(distinct)] for value in distinct]
    return np.concatenate([np.zeros(0, int), *places])
