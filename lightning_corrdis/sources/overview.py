"""Describe a source in words: its size, its factors, and how they depend on one another."""

import itertools

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.dependence import cramers_v, pearson_matrix
from lightning_corrdis.labels import Labels
from lightning_corrdis.sources.base import GridSource, Source

SAMPLE = 100_000
"""The most rows whose labels are looked at."""

_CLASSES_SHOWN, _PAIRS_SHOWN = 10, 5


def sample_rows(source: Source) -> IntArray:
    """Every row, or `SAMPLE` of them, in a shuffled order that is the same each time."""
    return np.random.default_rng(0).choice(len(source), min(len(source), SAMPLE), replace=False)


def describe(source: Source) -> str:
    """A few lines on a source."""
    channels, side, _ = source.shape
    kind = "grey" if channels == 1 else "colour"
    lines = [source.name, f"{len(source):,} {kind} images of {channels} x {side} x {side}", ""]
    if not source.space:
        return "\n".join([*lines, "No labels: only the unsupervised scores apply."])
    rows = sample_rows(source)
    labels = source.labels(rows)
    lines += [*_factor_lines(labels), ""]
    if isinstance(source, GridSource):
        lines.append("Every combination occurs once, so no two factors are correlated.")
    elif len(source.space) > 1:
        basis = f", in a sample of {len(rows):,} rows" if len(rows) < len(source) else ""
        lines += [f"Strongest correlations{basis}", *_pair_lines(labels, source.factors(rows))]
    return "\n".join(lines).rstrip()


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
        table.append((printable(name), count, _values(classes, values)))
    return _aligned(table)


def _values(classes: tuple[str, ...] | None, values: FloatArray) -> str:
    missing = np.isnan(values)
    note = f" ({100 * missing.mean():.2g}% unlabelled)" if missing.any() else ""
    if classes is None:
        return f"{np.nanmin(values):.4g} to {np.nanmax(values):.4g}{note}"
    if len(classes) > _CLASSES_SHOWN:
        classes = (*classes[: _CLASSES_SHOWN - 2], "…", classes[-1])
    return ", ".join(map(printable, classes)) + note


def _pair_lines(labels: Labels, factors: IntArray) -> list[str]:
    """Cramér's V suits any two factors, and ranks them. Pearson's r needs values in an order."""
    known = ~np.isnan(labels.values)
    found = []
    for first, second in itertools.combinations(range(len(labels.names)), 2):
        both = np.flatnonzero(known[:, first] & known[:, second])
        if len(both) > 1:
            strength = cramers_v(factors[both, first], factors[both, second])
            found.append((strength, first, second))
    table = [("Pair", "Cramér's V", "Pearson's r")]
    for strength, *pair in sorted(found, key=lambda entry: -entry[0])[:_PAIRS_SHOWN]:
        r = pearson_matrix(labels.values[:, pair][known[:, pair].all(axis=1)])[0, 1]
        ordered = all(labels.ordered[i] or len(labels.classes[i] or ()) == 2 for i in pair)
        names = ", ".join(printable(labels.names[i]) for i in pair)
        table.append((names, f"{strength:.2f}", f"{r:+z.2f}" if ordered else "no order"))
    return _aligned(table)


def _aligned(table: list[tuple[str, str, str]]) -> list[str]:
    first, second = (max(len(line[column]) for line in table) for column in (0, 1))
    return [f"{a:<{first}}  {b:>{second}}  {c}" for a, b, c in table]
