"""scikit-learn's default gradient boosting (Friedman, 2001), with XGBoost finding the splits.

XGBoost's own boosting weighs rows by the loss's curvature and penalises leaves, so its importances
measure something else. Here it only fits the residuals; scores and leaf values are kept outside.
"""

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.metrics.forest import LEAVES, Forest, flat_index, leaves_under
from lightning_corrdis.metrics.splits import Round, SplitFinder

ROUNDS, RATE = 100, 0.1
FITTED = 1e-5
"""Stop once the squared residuals are this share of the gain so far: no importance can move."""
WORTH_SHARING = 0.005
"""Look for ties at the splits that gain this share of what an average class has gained so far."""
LARGEST_STEP = 1e30  # A hundred of them still fit in float32.


def boost(codes: FloatArray, targets: Array, continuous: bool) -> Forest:
    """Fit one factor that is not constant: class indices with none missing, or real values."""
    # XGBoost gives a tie to the first latent, so put them in an order of their own.
    order = np.lexsort([codes.min(0), codes.max(0)])
    columns = np.ascontiguousarray(codes.T[order], dtype=np.float32)
    truth, start = _encode(targets, continuous)
    trees = len(truth)
    finder = SplitFinder(columns, None if continuous else targets, trees)
    rate = RATE * (trees - 1) / trees if trees > 1 else RATE

    scores = np.repeat(start.astype(np.float32)[:, None], len(codes), axis=1)
    gains = np.zeros(len(columns))
    latents, thresholds, values = [], [], []
    for _ in range(ROUNDS):
        expected = scores if continuous else _probabilities(scores)
        residuals = truth - expected
        if np.einsum("ij,ij->", residuals, residuals) < FITTED * gains.sum():
            break
        grown = finder.grow(residuals)
        gains += _credit(grown, columns, WORTH_SHARING * gains.sum() / trees)

        index = flat_index(grown.leaves)
        weights = None if continuous else (expected * (1 - expected)).ravel()
        curvature = np.bincount(index.ravel(), weights, trees * LEAVES).reshape(trees, LEAVES)
        newton = grown.sums / np.where(curvature > 0, curvature, np.inf)
        steps = (rate * newton).clip(-LARGEST_STEP, LARGEST_STEP)
        scores += steps.astype(np.float32).take(index)
        latents.append(order[grown.latents])
        thresholds.append(grown.thresholds)
        values.append(steps)

    offset, scale = (targets.mean(), targets.std()) if continuous else (0.0, 1.0)
    return Forest(
        start + offset,
        np.array(latents),
        np.array(thresholds),
        np.array(values) * scale,
        continuous,
        gains[np.argsort(order)] / (gains.sum() or 1.0),
    )


def _encode(targets: Array, continuous: bool) -> tuple[FloatArray, FloatArray]:
    """Return what the trees aim at, (trees, rows), and the best constant scores, (trees,)."""
    if continuous:
        return ((targets - targets.mean()) / targets.std()).astype(np.float32)[None], np.zeros(1)
    start = np.log(np.bincount(targets) / len(targets))
    truth = (targets == np.arange(len(start))[:, None]).astype(np.float32)
    return (truth, start) if len(start) > 2 else (truth[1:], start[1:] - start[:1])


def _probabilities(scores: FloatArray) -> FloatArray:
    """Return the softmax over the trees, or the sigmoid of a single one."""
    if len(scores) == 1:
        return _probabilities(np.concatenate([np.zeros_like(scores), scores]))[1:]
    powers = scores - scores.max(0)
    np.exp(powers, out=powers)
    powers /= powers.sum(0)
    return powers


def _credit(grown: Round, columns: FloatArray, worth_sharing: float) -> FloatArray:
    """Return each latent's gain in one round.

    Where several latents part a node's rows in the same way, scikit-learn picks one at random.
    Sharing the gain between them gives its expected importances, with none of its noise.
    """
    large = grown.gains > worth_sharing
    gains = np.zeros(len(columns))
    np.add.at(gains, grown.latents[~large], grown.gains[~large])
    for tree, split in np.argwhere(large).tolist():
        left, right = (_rows_under(2 * split + side, grown.leaves[tree]) for side in (1, 2))
        # A few rows rule out nearly every latent, at a fraction of the cost of all.
        tied = np.flatnonzero(_separates(columns, left[:32], right[:32]))
        if len(tied) > 1:
            tied = tied[_separates(columns[tied], left, right)]
        gains[tied] += grown.gains[tree, split] / len(tied)
    return gains


def _rows_under(node: int, leaves: IntArray) -> IntArray:
    under = leaves_under(node)
    return np.flatnonzero((leaves >= under.start) & (leaves < under.stop))


def _separates(columns: FloatArray, left: IntArray, right: IntArray) -> Array:
    """Return whether one threshold on each latent would part these two sets of rows."""
    one, other = columns.take(left, axis=1), columns.take(right, axis=1)
    return (one.max(1) < other.min(1)) | (other.max(1) < one.min(1))
