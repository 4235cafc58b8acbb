"""scikit-learn's default gradient boosting (Friedman, 2001), with XGBoost finding the splits.

XGBoost's own boosting weighs rows by the loss's curvature and penalises leaves, so its importances
measure something else. Here it only fits the residuals; scores and leaf values are kept outside,
as plain arrays, so that predicting needs NumPy alone.

A tree's seven splits are in heap order: the children of split i are 2i + 1 and 2i + 2. A row goes
right where its value exceeds the threshold, so a split that was never made has an infinite one.
"""

import json
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray, IntArray

DEPTH, SPLITS, LEAVES = 3, 7, 8
ROUNDS, RATE = 100, 0.1
SETTLED = 0.005  # Once a round adds less than this share to the gain, a tree stands for two.
FITTED = 5e-4  # A class gets no tree while its squared error is under this share of its first.
WORTH_SHARING = 0.01  # Ties are sought at splits that gain this share of an average class's gain.
LARGEST_STEP = 1e30  # A hundred of them still fit in float32.
QUANTILE_CUTS, WIDTH_CUTS, TAIL_CUTS = 128, 32, 32
LEAST_GAP = 1e-7  # scikit-learn does not split between values that are closer.
# With unit hessians and no penalty, XGBoost's gain is the fall in squared error.
PARAMETERS = {"max_depth": DEPTH, "lambda": 0, "eta": 1, "base_score": 0, "nthread": 1}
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


def boost(codes: FloatArray, targets: Array, continuous: bool) -> Forest:
    """Fit one factor that is not constant: class indices with none missing, or real values."""
    # XGBoost gives a tie to the first latent, so put them in an order of their own.
    order = np.lexsort([codes.min(0), codes.max(0)])
    columns = np.ascontiguousarray(codes.T[order], dtype=np.float32)
    truth, start = _encode(targets, continuous)
    outputs = len(truth)
    finder = SplitFinder(columns, None if continuous else targets)
    rate = RATE * (outputs - 1) / outputs if outputs > 1 else RATE

    scores = np.repeat(start.astype(np.float32)[:, None], len(codes), axis=1)
    tolerance = FITTED * len(codes) * truth.var(1)
    gains = np.zeros(len(columns))
    rounds = []
    remaining, stride = ROUNDS, 1
    while remaining:
        expected = scores if continuous else _probabilities(scores)
        residuals = truth - expected
        unfitted = np.flatnonzero(np.einsum("ij,ij->i", residuals, residuals) > tolerance)
        if not unfitted.size:
            break
        splits = finder.grow(residuals[unfitted])
        gains += stride * _credit(splits, columns, WORTH_SHARING * gains.sum() / outputs)
        steps = stride * rate * _newton_steps(splits, None if continuous else expected[unfitted])
        rounds.append(Round(unfitted, order[splits.latents], splits.thresholds, steps))
        rounds[-1].add_to(scores, splits.leaves)
        remaining -= stride
        stride = 2 if splits.gains.sum() < SETTLED * gains.sum() and remaining > 1 else 1

    importances = gains[np.argsort(order)] / (gains.sum() or 1.0)
    if continuous:
        scale = targets.std()
        return Forest(targets.mean(keepdims=True) / scale, rounds, scale, importances)
    return Forest(start, rounds, None, importances)


@dataclass(frozen=True, eq=False)
class Splits:
    """One tree for each row of residuals, laid out as in a `Round`."""

    latents: IntArray
    thresholds: FloatArray
    gains: FloatArray
    """(trees, 7): the squared error that each split removes."""
    sums: FloatArray
    """(trees, 8): the sum of the residuals in each leaf."""
    leaves: IntArray
    """(trees, rows): the leaf of each training row."""


class SplitFinder:
    """Grows regression trees on (latents, rows) float32 `columns`."""

    def __init__(self, columns: FloatArray, labels: IntArray | None) -> None:
        import xgboost

        cuts = [choose_cuts(column, labels) for column in columns]
        bins = max(2, 1 + max(map(len, cuts)))
        self._cuts = np.array([np.pad(c, (0, bins - len(c)), constant_values=np.inf) for c in cuts])
        self._binned = np.array(
            [c.searchsorted(column) for c, column in zip(cuts, columns, strict=True)],
            dtype=np.min_scalar_type(bins - 1),
        )
        # With no more values than bins, XGBoost's own binning keeps ours.
        self._data = xgboost.QuantileDMatrix(self._binned.T, max_bin=bins, nthread=1)

    def grow(self, residuals: FloatArray) -> Splits:
        """Fit one tree to each row of the (trees, rows) residuals."""
        latents = np.zeros((len(residuals), SPLITS), dtype=int)
        last_left = np.full(latents.shape, self._cuts.shape[1] - 1, dtype=self._binned.dtype)
        gains, sums = np.zeros(latents.shape), np.zeros((len(residuals), LEAVES))
        for index, tree in enumerate(self._build(residuals)):
            places = {0: 0}
            for node, left in enumerate(tree["left_children"]):
                place, condition = places[node], tree["split_conditions"][node]
                if left < 0:
                    # A leaf's "condition" is its value: minus the mean of its residuals.
                    sums[index, leaves_under(place)[0]] = -condition * tree["sum_hessian"][node]
                    continue
                places[left], places[tree["right_children"][node]] = 2 * place + 1, 2 * place + 2
                latents[index, place] = tree["split_indices"][node]
                last_left[index, place] = math.ceil(condition) - 1
                gains[index, place] = tree["loss_changes"][node]
        leaves = find_leaves(self._binned, latents, last_left)
        return Splits(latents, self._cuts[latents, last_left], gains, sums, leaves)

    def _build(self, residuals: FloatArray) -> list[dict[str, Any]]:
        """Return the trees in XGBoost's JSON model format, whose nodes follow their parents."""
        import xgboost

        # A new booster costs no more than slicing the last round out of an old one.
        shape = {"max_bin": self._cuts.shape[1], "num_target": len(residuals)}
        booster = xgboost.Booster(PARAMETERS | shape, [self._data])
        booster.boost(self._data, 0, grad=residuals.T, hess=np.ones_like(residuals).T)
        model = json.loads(booster.save_raw("json"))
        return model["learner"]["gradient_booster"]["model"]["trees"]


def choose_cuts(column: FloatArray, labels: IntArray | None) -> FloatArray:
    """Return the sorted thresholds, each between two neighbouring values, that a latent may take.

    Quantiles alone miss where an exact search goes: into the gaps between clusters (hence equal
    widths), after a few outlying rows (the tails), and to the first and last row of a class.
    """
    values, rows = np.sort(column), len(column)
    places = np.flatnonzero(np.diff(values) > LEAST_GAP) + 1
    if len(places) > QUANTILE_CUTS + WIDTH_CUTS + 2 * TAIL_CUTS:
        tail = np.geomspace(1, rows / 8, TAIL_CUTS).round()
        widths = values.searchsorted(np.linspace(values[0], values[-1], WIDTH_CUTS))
        wanted = [np.linspace(0, rows, QUANTILE_CUTS), widths, tail, rows - tail]
        if labels is not None:
            least, most = np.full((2, labels.max() + 1), [[np.inf], [-np.inf]], dtype=np.float32)
            np.minimum.at(least, labels, column)
            np.maximum.at(most, labels, column)
            wanted += [values.searchsorted(least, "left"), values.searchsorted(most, "right")]
        nearest = places.searchsorted(np.concatenate(wanted)).clip(max=len(places) - 1)
        places = places[np.unique(nearest)]
    below, above = values[places - 1], values[places]
    middle = below / 2 + above / 2
    # Between neighbours in float32 the middle may round up, and would send both to the left.
    return np.where(middle < above, middle, below)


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


def _encode(targets: Array, continuous: bool) -> tuple[FloatArray, FloatArray]:
    """Return what the trees aim at, (outputs, rows), and the best constant scores, (outputs,)."""
    if continuous:
        return ((targets - targets.mean()) / targets.std()).astype(np.float32)[None], np.zeros(1)
    start = np.log(np.bincount(targets) / len(targets))
    truth = (targets == np.arange(len(start))[:, None]).astype(np.float32)
    return (truth, start) if len(start) > 2 else (truth[1:], start[1:] - start[:1])


def _probabilities(scores: FloatArray) -> FloatArray:
    """Return the softmax over the outputs, or the sigmoid of a single one."""
    if len(scores) == 1:
        return _probabilities(np.concatenate([np.zeros_like(scores), scores]))[1:]
    powers = scores - scores.max(0)
    np.exp(powers, out=powers)
    powers /= powers.sum(0)
    return powers


def _newton_steps(splits: Splits, probabilities: FloatArray | None) -> FloatArray:
    """Return Σ r / Σ p (1 - p) in each leaf, or the mean residual without probabilities."""
    weights = (
        [None] * len(splits.leaves)
        if probabilities is None
        else (p * (1 - p) for p in probabilities)
    )
    curvature = np.array(
        [np.bincount(leaves, w, LEAVES) for leaves, w in zip(splits.leaves, weights, strict=True)]
    )
    steps = splits.sums / np.where(curvature > 0, curvature, np.inf)
    return steps.clip(-LARGEST_STEP, LARGEST_STEP)


def _credit(splits: Splits, columns: FloatArray, worth_sharing: float) -> FloatArray:
    """Return each latent's gain in one round.

    Where several latents part a node's rows in the same way, scikit-learn picks one at random.
    Sharing the gain between them gives its expected importances, with none of its noise.
    """
    large = splits.gains > worth_sharing
    gains = np.zeros(len(columns))
    np.add.at(gains, splits.latents[~large], splits.gains[~large])
    for tree, split in np.argwhere(large).tolist():
        left, right = (_rows_under(2 * split + side, splits.leaves[tree]) for side in (1, 2))
        # A few rows rule out nearly every latent, at a fraction of the cost of all.
        tied = np.flatnonzero(_separates(columns, left[:32], right[:32]))
        if len(tied) > 1:
            tied = tied[_separates(columns[tied], left, right)]
        gains[tied] += splits.gains[tree, split] / len(tied)
    return gains


def _rows_under(node: int, leaves: IntArray) -> IntArray:
    under = leaves_under(node)
    return np.flatnonzero((leaves >= under.start) & (leaves < under.stop))


def _separates(columns: FloatArray, left: IntArray, right: IntArray) -> Array:
    """Return whether one threshold on each latent would part these two sets of rows."""
    one, other = columns.take(left, axis=1), columns.take(right, axis=1)
    return (one.max(1) < other.min(1)) | (other.max(1) < one.min(1))
