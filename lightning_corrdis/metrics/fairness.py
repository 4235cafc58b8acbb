"""How far the prediction of one factor depends on another (Locatello et al., 2019)."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_sample, continuous_flags, require_columns
from lightning_corrdis.metrics.information import class_indices, contingency
from lightning_corrdis.metrics.interventions import DrawFactors, EncodeFactors, encode
from lightning_corrdis.metrics.trees import Trees

ROWS_PER_VALUE = 100  # Part of the definition: fewer rows would raise the score.
DRAWS = 4


def unfairness(
    trees: Trees,
    sample: DrawFactors,
    represent: EncodeFactors,
    sizes: Sequence[int],
    rng: np.random.Generator,
) -> FloatArray:
    """Return how far setting a sensitive factor moves the predictions of a target factor.

    The sensitive factor of 100 rows is set to each of its `sizes` values in turn. An entry is the
    mean total variation between each value's predictions and the pooled ones. The reference draws
    rows anew for each entry; here four draws serve every target, which halves the noise.
    -> (target, sensitive), zero on the diagonal.
    """
    count = len(trees.continuous)
    if len(sizes) != count:
        raise CorrdisError(
            f"There are {len(sizes)} sizes for the trees of {count} factors. "
            "Fit the trees on every factor, and give each one's number of values."
        )
    return np.mean([_one_draw(trees, sample, represent, sizes, rng) for _ in range(DRAWS)], axis=0)


def demographic_parity(
    trees: Trees, codes: ArrayLike, factors: ArrayLike, *, continuous: Sequence[bool] | None = None
) -> FloatArray:
    """Return how far a target factor's predictions differ between a sensitive factor's groups.

    This is `unfairness` with the rows as observed and each group weighted by its size, so on
    correlated factors it is high even for ideal codes. Continuous factors (by default, those of the
    trees) are put in 20 equal-width bins. -> (target, sensitive), zero on the diagonal.
    """
    codes, factors = as_sample(codes, factors)
    require_columns(factors, len(trees.continuous), "factors")
    flags = continuous_flags(factors, trees.continuous if continuous is None else continuous)
    predicted = _predicted_classes(trees, codes, flags)
    groups = [class_indices(values, flag) for values, flag in zip(factors.T, flags, strict=True)]
    matrix = np.zeros((len(flags), len(flags)))
    for target, column in permutations(range(len(flags)), 2):
        matrix[target, column] = _mean_variation(predicted[target], groups[column])
    return matrix


def _one_draw(
    trees: Trees,
    sample: DrawFactors,
    represent: EncodeFactors,
    sizes: Sequence[int],
    rng: np.random.Generator,
) -> FloatArray:
    count = len(sizes)
    sensitive = np.repeat(np.arange(count), np.multiply(sizes, ROWS_PER_VALUE))
    values = np.concatenate([np.arange(size).repeat(ROWS_PER_VALUE) for size in sizes])
    rows = np.concatenate([np.tile(sample(ROWS_PER_VALUE, rng), (size, 1)) for size in sizes])
    rows[np.arange(len(rows)), sensitive] = values
    codes, matrix = encode(represent, rows), np.zeros((count, count))
    for target, flag in enumerate(trees.continuous):
        # Rows that set the target itself are only predicted where its bins depend on them.
        wanted = (sensitive != target) | flag | (count == 1)
        predicted = class_indices(trees.predict(codes[wanted], target), flag)
        for column in {*range(count)} - {target}:
            chosen = sensitive[wanted] == column
            matrix[target, column] = _mean_variation(predicted[chosen], values[wanted][chosen])
    return matrix


def _predicted_classes(trees: Trees, codes: FloatArray, flags: Sequence[bool]) -> list[IntArray]:
    return [class_indices(trees.predict(codes, factor), flag) for factor, flag in enumerate(flags)]


def _mean_variation(predicted: IntArray, groups: IntArray) -> float:
    """Return Σ_g p(g) TV(p(y | g), p(y)), which is TV(p(y, g), p(y) p(g))."""
    joint = contingency(predicted, groups)
    return float(np.abs(joint - np.outer(joint.sum(1), joint.sum(0))).sum() / 2)
