"""XGBoost's tree builder as a least-squares split finder, on bins chosen for one factor."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.trees.forest import DEPTH, LEAVES, SPLITS, find_leaves, leaves_under

QUANTILE_CUTS, WIDTH_CUTS, TAIL_CUTS = 128, 32, 32
LEAST_GAP = 1e-7  # scikit-learn does not split between values that are closer.
# With unit hessians and no penalty, XGBoost's gain is the fall in squared error.
PARAMETERS = {"max_depth": DEPTH, "lambda": 0, "eta": 1, "base_score": 0, "nthread": 1}


@dataclass(frozen=True, eq=False)
class Splits:
    """One tree for each row of residuals, laid out as in `forest.Round`."""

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
