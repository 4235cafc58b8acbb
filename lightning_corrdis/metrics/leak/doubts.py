"""What would decide an undecided pair."""

import math

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.metrics.leak.intervals import LARGEST
from lightning_corrdis.metrics.leak.pair_leak import ENTANGLED_ABOVE, SEPARATE_BELOW, PairLeak

_SCARCE = 0.5
"""A combination is scarce with under this share of the rows that independence would give it."""


def rows_to_decide(found: PairLeak) -> int | None:
    """About how many rows like these would decide, were the estimate to stay where it is."""
    if found.high >= LARGEST or math.isnan(found.leak):
        return None
    shrinking = []
    if found.leak < SEPARATE_BELOW:
        shrinking.append((found.high - found.leak) / (SEPARATE_BELOW - found.leak))
    if found.leak > ENTANGLED_ABOVE:
        shrinking.append((found.leak - found.low) / (found.leak - ENTANGLED_ABOVE))
    rows = found.rows * max(min(shrinking) ** 2, 2)
    unit = 10 ** math.floor(math.log10(rows))
    return math.ceil(rows / unit) * unit


def scarce_combinations(first: IntArray, second: IntArray) -> list[tuple[int, int, int]]:
    """The combinations of two columns of groups that lack most rows, with the rows that they have.

    >>> scarce_combinations(np.repeat([0, 1], 50), np.repeat([0, 1], [48, 52]))
    [(1, 0, 0), (0, 1, 2)]
    """
    counts = _counts(first, second)
    expected = np.outer(counts.sum(1), counts.sum(0)) / len(first)
    cells = np.argwhere(counts < _SCARCE * expected).tolist()
    cells.sort(key=lambda cell: (counts[*cell] + 1) / expected[*cell])
    return [(row, column, int(counts[row, column])) for row, column in cells]


def _counts(first: IntArray, second: IntArray) -> IntArray:
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=math.prod(shape)).reshape(shape)
