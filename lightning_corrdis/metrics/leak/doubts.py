"""What would decide an undecided pair, and what could explain a leak away."""

import math

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.metrics.leak.intervals import LARGEST
from lightning_corrdis.metrics.leak.pair_leak import ENTANGLED_ABOVE, SEPARATE_BELOW, PairLeak

MOST_WRONG = 0.3
"""Nearer one half, labels say so little that any leak could be put down to them."""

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


def wrong_labels_to_explain(target: IntArray, source: IntArray, leak: float) -> float | None:
    """The share of a two-valued factor's labels that, flipped at random, would give this leak.

    A latent that holds the true factor alone then seems to move with `source`, because a label
    that disagrees with `source` is likelier to be a wrong one. `None` if no share could.

    Args:
        target: The two-valued factor (rows), as 0 and 1.
        source: The other factor (rows), as groups from 0.
        leak: Of `source` into the target's latent.
    """
    seen = _counts(target, source)
    counts = seen[:, seen.sum(0) > 0] + 0.5
    given, joint = counts[1] / counts.sum(0), counts / counts.sum()
    independent = np.outer(joint.sum(1), joint.sum(0))
    # Wrong labels alone put their share of each group on its rarer side, which bounds them.
    slack = 2 * np.sqrt(given * (1 - given) / counts.sum(0))
    most = min(float(np.min(np.minimum(given, 1 - given) + slack)), MOST_WRONG)
    for share in np.arange(0.001, most, 0.001):
        true = ((given - share) / (1 - 2 * share)).clip(0, 1)
        means = np.stack([true * share / (1 - given), true * (1 - share) / given]).clip(0, 1)
        by_target = means @ joint.sum(0)
        moved = np.sum(independent * (means - by_target[:, None]) ** 2)
        if moved >= leak**2 * joint.sum(1).prod() * np.ptp(by_target) ** 2:
            return round(float(share), 3)
    return None


def _counts(first: IntArray, second: IntArray) -> IntArray:
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=math.prod(shape)).reshape(shape)
