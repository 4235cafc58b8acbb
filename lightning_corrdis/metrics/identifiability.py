"""Whether the code gives the factors up to their order and units (MCC), or a linear map (R²)."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.metrics.checks import as_floats, as_sample
from lightning_corrdis.metrics.linear import checked_parts, standardized

SHUFFLES, MOST_SHUFFLED = 20, 1_500
"""The baseline is a mean over so many shuffles, or fewer if they would pass so many columns."""


def latent_correlations(codes: ArrayLike, factors: ArrayLike) -> FloatArray:
    """Return Pearson's r (latents, factors), and 0 where either is constant."""
    codes, factors = as_sample(codes, factors)
    values = factors.astype(np.float64)
    return standardized(codes, codes).T @ standardized(values, values) / len(codes)


def mcc(correlations: ArrayLike) -> float:
    """Return the mean |r| of the best one-to-one matching of latents to factors.

    The mean correlation coefficient (Khemakhem et al., 2020). (latents, factors) -> a number.

    >>> mcc([[0.25, -1.0], [0.5, 0.75]])
    0.75
    """
    from scipy.optimize import linear_sum_assignment

    sizes = np.abs(as_floats(correlations, "the correlations"))
    return float(sizes[linear_sum_assignment(sizes, maximize=True)].mean())


def probe_r2(
    train_codes: ArrayLike,
    train_factors: ArrayLike,
    test_codes: ArrayLike,
    test_factors: ArrayLike,
    rng: np.random.Generator,
    *,
    ordered: Sequence[bool] | None = None,
) -> FloatArray:
    """Return the test R² of a linear probe, and of one that is fitted to shuffled labels.

    The probe is a ridge regression on standardised latents. Its penalty, latents² / rows, is next
    to nothing for a narrow code and keeps a wide one from fitting noise. A factor that is not
    `ordered` is predicted as one column for each class. A constant one gets NaN. -> (2, factors).
    """
    from scipy.linalg import solve

    train, test, targets = checked_parts(
        train_codes, train_factors, test_codes, test_factors, None, limit_classes=False
    )
    train, test = standardized(train, train), standardized(test, train)
    values = [target[:2] for target in targets]
    flags = [True] * len(targets) if ordered is None else ordered
    known, unseen = (
        [
            parts[part][:, None] if flag else parts[part][:, None] == np.unique(parts[0])
            for parts, flag in zip(values, flags, strict=True)
        ]
        for part in (0, 1)
    )
    truth = np.hstack(known, dtype=np.float64)
    centre = truth.mean(0)
    shuffles = int(np.clip(MOST_SHUFFLED // truth.shape[1], 1, SHUFFLES))
    truth -= centre
    aims = np.hstack([truth, *(rng.permutation(truth) for _ in range(shuffles))])
    rows, latents = train.shape
    wide = latents > rows
    gram = train @ train.T if wide else train.T @ train
    gram[np.diag_indices_from(gram)] += latents**2 / rows
    solved = solve(gram, aims if wide else train.T @ aims, assume_a="pos", overwrite_a=True)
    weights = train.T @ solved if wide else solved
    guesses = np.stack(np.hsplit(test @ weights, 1 + shuffles)) + centre
    ends = np.cumsum([columns.shape[1] for columns in unseen])[:-1]
    scores = [
        1 - ((guess - actual) ** 2).mean(1).sum(1) / actual.var(0, dtype=np.float64).sum()
        if (actual != actual[0]).any() and (fitted != fitted[0]).any()
        else [math.nan] * len(guesses)
        for guess, actual, fitted in zip(np.split(guesses, ends, 2), unseen, known, strict=True)
    ]
    fits = np.array(scores).T
    return np.stack([fits[0], fits[1:].mean(0)])
