"""Ways to fit a classifier's last layer so that it does not lean on a shortcut.

A layer is its weights (latents + 1, scores), with the bias as their last row. Two classes have one
score. A group is one combination of the class and the attribute.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.factors.labels import places_in_groups
from lightning_corrdis.metrics.linear import quiet_fitting

SUBSAMPLES, MOST_IN_A_FIT = 20, 4_000
_DRO_ROUNDS, _DRO_RATE = 12, 1.0


@dataclass(frozen=True, eq=False)
class Rows:
    """What a layer learns from.

    Attributes:
        inputs: Standardised codes (rows, latents).
        truth: Each row's class, from 0.
        groups: Its group; -1 where the attribute has no label.
        held_out: Whether it is a validation row, on which no encoder has trained.
        classes: How many there are.
        seed: Seeds any subsamples.
    """

    inputs: FloatArray
    truth: IntArray
    groups: IntArray
    held_out: BoolArray
    classes: int
    seed: int = 0

    def take(self, which: Array) -> "Rows":
        """Some of the rows."""
        columns = ("inputs", "truth", "groups", "held_out")
        return replace(self, **{name: getattr(self, name)[which] for name in columns})

    def logits(self, layer: FloatArray) -> FloatArray:
        """(rows, classes)."""
        return for_each_class(self.inputs @ layer[:-1] + layer[-1])

    def losses(self, layer: FloatArray) -> FloatArray:
        """Each row's cross-entropy."""
        return -log_softmax(self.logits(layer), 1)[np.arange(len(self.truth)), self.truth]


Recipe = Callable[[Rows], FloatArray]


def for_each_class(scores: FloatArray) -> FloatArray:
    """A logit for each class, where two classes have only the second's."""
    return scores if scores.shape[1] > 1 else np.c_[np.zeros(len(scores)), scores]


def balancing(groups: IntArray) -> FloatArray:
    """Weights that sum to 1, and give every group the same total."""
    _, groups, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / (counts[groups] * len(counts))


def logistic(
    rows: Rows, c: float, weights: FloatArray | None = None, sparse: bool = False
) -> FloatArray:
    """scikit-learn's logistic regression. The weights count as their effective number of rows."""
    from sklearn.linear_model import LogisticRegression

    weights = np.ones(len(rows.truth)) if weights is None else weights
    weights = weights * weights.sum() / (weights @ weights)
    present, truth = np.unique(rows.truth, return_inverse=True)
    model, tasks = LogisticRegression(C=c, random_state=0), [truth]
    if sparse:
        # scikit-learn 1.8 renamed the choice of penalty. liblinear takes one class at a time.
        is_old = model.get_params().get("penalty") == "l2"
        l1: dict[str, Any] = {"penalty": "l1"} if is_old else {"l1_ratio": 1}
        model.set_params(solver="liblinear", **l1)
        tasks = [truth == k for k in range(len(present))] if len(present) > 2 else tasks
    # liblinear penalises the bias, which does no harm to centred rows.
    centre, columns = weights @ rows.inputs / weights.sum(), []
    for task in tasks if len(present) > 1 else ():
        with quiet_fitting():
            model.fit(rows.inputs - centre, task, weights)
        columns.append(np.vstack([model.coef_.T, model.intercept_ - model.coef_ @ centre]))
    layer = np.zeros((len(centre) + 1, rows.classes))
    layer[-1] = -30  # For a class that these rows lack.
    layer[:, present] = for_each_class(np.hstack(columns)) if columns else 0
    return layer if rows.classes > 2 else np.diff(layer)


def group_weights(rows: Rows, c: float) -> FloatArray:
    """Every group has the same total weight."""
    return logistic(rows, c, balancing(rows.groups))


def dfr(rows: Rows, c: float, sparse: bool = True, subsamples: int = SUBSAMPLES) -> FloatArray:
    """The mean layer over subsamples of equal groups (Kirichenko et al., 2023)."""
    rng, counts = np.random.default_rng(rows.seed), np.unique(rows.groups, return_counts=True)[1]
    size = min(counts.min(), max(MOST_IN_A_FIT // len(counts), 1))
    draws = (rng.random(len(rows.groups)) for _ in range(subsamples if size < counts.max() else 1))
    parts = (rows.take(places_in_groups(rows.groups, keys) < size) for keys in draws)
    return np.mean([logistic(part, c, balancing(part.truth), sparse) for part in parts], axis=0)


def group_dro(rows: Rows, c: float) -> FloatArray:
    """Each round raises the weight of the groups with most loss (Sagawa et al., 2020).

    A last layer is convex, so each round is a whole fit and not a step. Rounds are averaged.
    """
    groups, even = np.unique(rows.groups, return_inverse=True)[1], balancing(rows.groups)
    shares, layers = np.zeros(groups.max() + 1), []
    for _ in range(_DRO_ROUNDS):
        layers.append(logistic(rows, c, even * np.exp(shares - shares.max())[groups]))
        shares += _DRO_RATE * np.bincount(groups, rows.losses(layers[-1])) / np.bincount(groups)
    return np.mean(layers[_DRO_ROUNDS // 2 :], axis=0)


def jtt(rows: Rows, c: float, weight: float) -> FloatArray:
    """Fit again, with a weak first layer's errors counted many times (Liu et al., 2021)."""
    first = logistic(rows, 1 / len(rows.truth) / rows.inputs.shape[1] * 100, balancing(rows.truth))
    is_wrong = rows.logits(first).argmax(1) != rows.truth
    return logistic(rows, c, balancing(rows.truth) * np.where(is_wrong, weight, 1))


def afr(rows: Rows, gamma: float, pull: float) -> FloatArray:
    """Refit on rows that a first layer did not see, the more as it errs (Qiu et al., 2023)."""
    from scipy.optimize import minimize

    keys = np.random.default_rng(rows.seed).random(len(rows.truth))
    later = places_in_groups(rows.truth, keys) % 2 == 1
    first, rows = logistic(rows.take(~later), 0.01), rows.take(later)
    weights = np.exp(-gamma * np.exp(-rows.losses(first))) * balancing(rows.truth)
    weights, inputs = weights / weights.sum(), np.c_[rows.inputs, np.ones(len(rows.truth))]

    def loss(change: FloatArray) -> tuple[float, FloatArray]:
        layer = first + change.reshape(first.shape)
        errors = np.exp(log_softmax(rows.logits(layer), 1)) - np.eye(rows.classes)[rows.truth]
        slope = inputs.T @ (weights[:, None] * errors[:, -first.shape[1] :])
        return weights @ rows.losses(
            layer
        ) + pull * change @ change, slope.ravel() + 2 * pull * change

    found = minimize(loss, np.zeros(first.size), jac=True, method="L-BFGS-B")
    return first + found.x.reshape(first.shape)


def on_validation(rows: Rows, recipe: Recipe) -> FloatArray:
    """A recipe on the validation rows alone, since a tuned encoder has memorised the others."""
    return recipe(rows.take(rows.held_out))


_STRONG = (0.03, 0.003, 0.3, 0.0003, 3.0)
RECIPES: dict[str, list[Recipe]] = {
    "group_weights": [partial(group_weights, c=c) for c in _STRONG],
    "dfr": [partial(dfr, c=c) for c in (0.3, 1, 0.1, 0.03)],
    "group_dro": [partial(group_dro, c=c) for c in _STRONG[:4]],
    "jtt": [partial(jtt, c=c, weight=weight) for c in _STRONG[:4] for weight in (10, 5, 30)],
    "afr": [partial(afr, gamma=gamma, pull=pull) for gamma in (4, 8, 2) for pull in (0.1, 1, 0.01)],
}
"""The settings of each method, with the default first."""
WITHOUT_GROUPS = ("jtt", "afr")
"""These learn from the class alone. Rows with an attribute only choose their settings."""
