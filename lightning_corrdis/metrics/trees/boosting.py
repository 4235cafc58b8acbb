"""scikit-learn's default gradient boosting (Friedman, 2001), with XGBoost finding the splits.

XGBoost's own boosting weighs rows by the loss's curvature and penalises leaves, so its importances
measure something else. Here it only fits the residuals; scores and leaf values are kept outside.
"""

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.metrics.trees.cuts import SplitFinder, Splits
from lightning_corrdis.metrics.trees.forest import LEAVES, Forest, Round, leaves_under

ROUNDS, RATE = 100, 0.1
SETTLED = 0.005  # Once a round adds less than this share to the gain, a tree stands for two.
FITTED = 5e-4  # A class gets no tree while its squared error is under this share of its first.
WORTH_SHARING = 0.01  # Ties are sought at splits that gain this share of an average class's gain.
LARGEST_STEP = 1e30  # A hundred of them still fit in float32.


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
