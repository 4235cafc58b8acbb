"""Boosted trees of depth 3 as plain arrays, so that predicting needs NumPy alone.

A tree's seven splits are in heap order: the children of split i are 2i + 1 and 2i + 2. A row goes
right where its value exceeds the threshold, so a split that was never made has an infinite one.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray, IntArray

DEPTH, SPLITS, LEAVES = 3, 7, 8
ROWS_AT_ONCE = 8_192


@dataclass(frozen=True, eq=False)
class Round:
    """The trees of one round of boosting."""

    outputs: IntArray
    """(trees,): the score that each tree adds to."""
    latents: IntArray
    """(trees, 7): the latent that each split reads."""
    thresholds: FloatArray
    """(trees, 7), in float32."""
    values: FloatArray
    """(trees, 8): what each leaf adds."""

    def add_to(self, scores: FloatArray, leaves: IntArray) -> None:
        """Add the values of (trees, rows) leaves to (outputs, rows) scores."""
        values = self.values.astype(scores.dtype)
        for output, table, reached in zip(self.outputs, values, leaves, strict=True):
            scores[output] += table.take(reached)


@dataclass(frozen=True, eq=False)
class Forest:
    """One factor's trees, with a score for each class, or one in all for two classes or none."""

    start: FloatArray
    rounds: list[Round]
    scale: float | None
    """The standard deviation of a continuous factor, which is the unit of its scores."""
    feature_importances_: FloatArray

    def predict(self, codes: FloatArray) -> Array:
        """Return each row's class index, or its value if continuous."""
        starts = range(0, len(codes), ROWS_AT_ONCE)
        return np.concatenate([self._predict(codes[at : at + ROWS_AT_ONCE]) for at in starts])

    def _predict(self, codes: FloatArray) -> Array:
        columns = np.ascontiguousarray(codes.T, dtype=np.float32)
        scores = np.repeat(self.start[:, None], len(codes), axis=1)
        for trees in self.rounds:
            trees.add_to(scores, find_leaves(columns, trees.latents, trees.thresholds))
        if self.scale is not None:
            return scores[0] * self.scale
        return scores.argmax(0) if len(scores) > 1 else (scores[0] >= 0).astype(int)


def find_leaves(columns: Array, latents: IntArray, thresholds: Array) -> IntArray:
    """Return the leaf, from 0 to 7, that each row reaches in each tree.

    Trying all seven splits on every row is several times faster in NumPy than following one path.
    (latents, rows), (trees, 7), (trees, 7) -> (trees, rows).
    """
    right = columns[latents.T] > thresholds.T[..., None]
    first = right[0]
    second = _choose(first, right[1], right[2])
    third = _choose(first, _choose(second, *right[3:5]), _choose(second, *right[5:7]))
    return 4 * first.view(np.uint8) + 2 * second.view(np.uint8) + third.view(np.uint8)


@cache
def leaves_under(split: int) -> range:
    """Return the leaves below a split or, counting on from 7, the leaf itself.

    >>> leaves_under(0), leaves_under(2), leaves_under(7)
    (range(0, 8), range(4, 8), range(0, 1))
    """
    depth = (split + 1).bit_length() - 1
    width = LEAVES >> depth
    first = (split + 1) * width - LEAVES
    return range(first, first + width)


def _choose(condition: Array, if_false: Array, if_true: Array) -> Array:
    """`np.where` for booleans, without its branch on every element."""
    return if_false ^ (condition & (if_false ^ if_true))
