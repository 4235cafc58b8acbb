"""Boosted trees of depth 3 as plain arrays, so that predicting needs NumPy alone.

A tree's seven splits are in heap order: the children of split i are 2i + 1 and 2i + 2. A row goes
right where its value exceeds the threshold, so a split that was never made has an infinite one.
"""

from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray, IntArray

DEPTH, SPLITS, LEAVES = 3, 7, 8
ROWS_AT_ONCE = 4_096


@dataclass(frozen=True, eq=False)
class Forest:
    """One factor's trees. Each round has a tree for each class, or one in all for two or none."""

    start: FloatArray
    """(trees,): the scores before the first round."""
    latents: IntArray
    """(rounds, trees, 7): the latent that each split reads."""
    thresholds: FloatArray
    """(rounds, trees, 7), in float32."""
    values: FloatArray
    """(rounds, trees, 8): what each leaf adds to its tree's score."""
    continuous: bool
    feature_importances_: FloatArray

    def predict(self, codes: FloatArray) -> Array:
        """Return each row's class index, or its value if continuous."""
        starts = range(0, len(codes), ROWS_AT_ONCE)
        return np.concatenate([self._predict(codes[at : at + ROWS_AT_ONCE]) for at in starts])

    def _predict(self, codes: FloatArray) -> Array:
        columns = np.ascontiguousarray(codes.T, dtype=np.float32)
        scores = np.repeat(self.start[:, None], len(codes), axis=1)
        for step, values in enumerate(self.values):
            leaves = find_leaves(columns, self.latents[step], self.thresholds[step])
            scores += values.take(flat_index(leaves))
        if self.continuous:
            return scores[0]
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


def flat_index(leaves: IntArray) -> IntArray:
    """Turn (trees, rows) leaves into positions in a flattened (trees, 8) table."""
    index = leaves.astype(np.intp)
    index += LEAVES * np.arange(len(leaves))[:, None]
    return index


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
