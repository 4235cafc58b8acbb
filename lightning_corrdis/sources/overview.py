"""Describe a source in words: its size, its factors, and how they depend on one another."""

import heapq
import itertools

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.factors.dependence import cramers_v
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.splits import TRAINING, describe_split
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.streams import Stream

SAMPLE = 100_000
"""The most rows whose labels are looked at."""

_PAIRED_ROWS = 10**8
"""The most rows times pairs of factors, so that hundreds of factors take seconds."""

_CLASSES_SHOWN, _PAIRS_SHOWN = 10, 5


def sample_rows(source: Source) -> IntArray:
    """Every row, or `SAMPLE` of them, in a shuffled order that is the same each time."""
    return Stream.SHUFFLE.rng().choice(len(source), min(len(source), SAMPLE), replace=False)


def describe(source: Source) -> str:
    """A few lines on a source."""
    kind = {1: "grey images", 3: "colour images"}.get(source.shape[0], "images")
    size = f"{kind} of {' x '.join(map(str, source.shape))}"
    if len(source.shape) == 1:
        size = f"vectors of {source.shape[0]:,} features"
    lines = [source.name, f"{len(source):,} {size}"]
    if source.split is not None:
        lines.append(describe_split(source.split))
    elif not isinstance(source, GridSource):
        lines.append("The data have no split of their own, so training holds out a share.")
    if not source.space:
        lines += ["", "No labels: only the unsupervised scores apply."]
    else:
        lines += ["", *_label_lines(source)]
    return "\n".join([*lines, "", *source.notes]).rstrip()


def _label_lines(source: Source) -> list[str]:
    rows = sample_rows(source)
    lines = [*_factor_lines(source.labels(rows)), ""]
    if isinstance(source, GridSource):
        lines.append("Every combination occurs once, so no two factors are correlated.")
    elif len(source.space) > 1:
        lines += _pair_lines(source, rows)
    return lines if lines[-1] else lines[:-1]


def printable(text: str, width: int = 40) -> str:
    r"""A user's text on one short line, with no control characters.

    >>> printable("two\nlines", 6)
    'two l…'
    """
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= width else text[: width - 1] + "…"


def _factor_lines(labels: Labels) -> list[str]:
    table = [("Factor", "Classes", "Values")]
    for name, classes, values in zip(labels.names, labels.classes, labels.values.T, strict=True):
        count = "continuous" if classes is None else str(len(classes))
        known = values[~np.isnan(values)]
        labelled = f" (in {len(known):,} of {len(values):,} rows)" * (len(known) < len(values))
        table.append((printable(name), count, _values(classes, known) + labelled))
    return _aligned(table)


def _values(classes: tuple[str, ...] | None, values: FloatArray) -> str:
    if classes is None:
        return f"{values.min():.4g} to {values.max():.4g}" if len(values) else ""
    if len(classes) > _CLASSES_SHOWN:
        classes = (*classes[: _CLASSES_SHOWN - 2], "…", classes[-1])
    return ", ".join(map(printable, classes))


def _pair_lines(source: Source, rows: IntArray) -> list[str]:
    """Cramér's V suits any two factors, and ranks them. Pearson's r needs values in an order."""
    pairs = list(itertools.combinations(range(len(source.space)), 2))
    if source.split is not None and TRAINING in source.split[rows]:
        rows = rows[source.split[rows] == TRAINING]
    rows = rows[: _PAIRED_ROWS // len(pairs)]
    labels, columns = source.labels(rows), source.factors(rows).T.copy()
    strength = {(i, j): cramers_v(columns[i], columns[j]) for i, j in pairs}
    r = labels.pearson()
    table = [("Pair", "Cramér's V", "Pearson's r")]
    for pair in heapq.nlargest(_PAIRS_SHOWN, pairs, key=strength.__getitem__):
        names = ", ".join(printable(labels.names[i]) for i in pair)
        signed = "no order" if np.isnan(r[pair]) else f"{r[pair]:+z.2f}"
        table.append((names, f"{strength[pair]:.2f}", signed))
    part = "training " * (source.split is not None and TRAINING in source.split[rows])
    basis = (
        f", in {'a sample of ' * (source.split is None)}{len(rows):,} {part}rows"
        if len(rows) < len(source)
        else ""
    )
    return [f"Strongest correlations{basis}", *_aligned(table)]


def _aligned(table: list[tuple[str, str, str]]) -> list[str]:
    first, second = (max(len(line[column]) for line in table) for column in (0, 1))
    return [f"{a:<{first}}  {b:>{second}}  {c}" for a, b, c in table]
