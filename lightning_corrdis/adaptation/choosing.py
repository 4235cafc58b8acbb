"""Choose a last layer's recipe by its groups' accuracy on rows that it did not see."""

from functools import partial

import numpy as np

from lightning_corrdis.adaptation.base import folds
from lightning_corrdis.arrays import BoolArray, FloatArray
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.metrics.last_layer import RECIPES, Recipe, Rows, dfr, on_validation
from lightning_corrdis.streams import Stream

FOLDS, _BLENDED, _TRIED_SUBSAMPLES, _MOST_SPARSE_CLASSES = 5, 4, 3, 4


def last_layer(kind: str, rows: Rows, labels: Labels) -> FloatArray:
    """The layer of one published method or, for `reweight`, a blend of the best few recipes.

    The validation rows judge where each group has enough of them, and else all labelled rows do.
    """
    labelled = rows.groups >= 0
    apart = _enough(rows.held_out & labelled, rows, labels) and not rows.held_out.all()
    judging = rows.held_out & labelled if apart else labelled
    recipes = _recipes(kind, rows, apart)
    if not _enough(judging, rows, labels):  # With fewer, chance would choose.
        return recipes[0](rows)
    if apart and kind not in ("reweight", "dfr"):  # As published: they learn from training rows.
        layers = [recipe(rows.take(~rows.held_out)) for recipe in recipes]
        return max(layers, key=lambda layer: _merit(rows.logits(layer), rows, judging))
    dealt = folds(labels, rows.groups + 1, FOLDS, Stream.BALANCING.rng(rows.seed, 1))
    logits = np.zeros((len(recipes), len(dealt), rows.classes))
    for out in np.unique(dealt)[:, None] == dealt:
        seen, unseen = rows.take(~out), rows.take(out)
        logits[:, out] = [unseen.logits(_quicker(recipe)(seen)) for recipe in recipes]
    merits = np.array([_merit(each, rows, judging) for each in logits])
    best = np.argsort(-merits, kind="stable")[: _BLENDED if kind == "reweight" else 1]
    # Merits are noisy, so a blend does better than the winner. Each gets the same say in it.
    spreads = np.array([np.diff(logits[at][judging]).std() for at in best]).clip(1e-9)
    layers = [
        recipes[at](rows) * spreads.mean() / spread
        for at, spread in zip(best, spreads, strict=True)
    ]
    return np.mean(layers, axis=0)


def _recipes(kind: str, rows: Rows, apart: bool) -> list[Recipe]:
    if kind not in ("reweight", "dfr"):
        return RECIPES[kind]
    sparse = RECIPES["dfr"] if kind == "dfr" or rows.classes <= _MOST_SPARSE_CLASSES else []
    weighted = RECIPES["group_weights"] if kind == "reweight" else []
    if not apart:
        return [*weighted, *sparse]
    return [*weighted, *(partial(on_validation, recipe=recipe) for recipe in (*weighted, *sparse))]


def _quicker(recipe: Recipe) -> Recipe:
    """The same with fewer subsamples, for trying it."""
    if isinstance(recipe, partial) and recipe.func is on_validation:
        return partial(on_validation, recipe=_quicker(recipe.keywords["recipe"]))
    is_dfr = isinstance(recipe, partial) and recipe.func is dfr
    return partial(recipe, subsamples=_TRIED_SUBSAMPLES) if is_dfr else recipe  # type: ignore[call-arg]


def _enough(chosen: BoolArray, rows: Rows, labels: Labels) -> bool:
    """Whether every group has a subject for each fold among these rows. A lone row is a subject."""
    subjects = np.arange(len(labels)) if labels.subjects is None else labels.subjects
    groups = np.unique(rows.groups[rows.groups >= 0])
    counts = [len(np.unique(subjects[chosen & (rows.groups == group)])) for group in groups]
    return min(counts, default=0) >= FOLDS


def _merit(logits: FloatArray, rows: Rows, judging: BoolArray) -> float:
    """The worst group's accuracy plus the groups' mean."""
    groups = np.unique(rows.groups[judging], return_inverse=True)[1]
    accuracy = np.bincount(groups, (logits.argmax(1) == rows.truth)[judging]) / np.bincount(groups)
    return float(accuracy.min() + accuracy.mean())
