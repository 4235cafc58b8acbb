"""How well linear models read the factors from the codes: SAP, explicitness, InfoE, MCC and R²."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.metrics import checks
from lightning_corrdis.metrics.checks import standardized
from lightning_corrdis.metrics.information import bin_like, factor_classes, gaps

SHUFFLES, MOST_SHUFFLED = 20, 1_500
"""A probe's baseline is a mean over so many shuffles, or fewer if they pass so many columns."""


def sap_matrix(
    train_codes: ArrayLike,
    train_factors: ArrayLike,
    test_codes: ArrayLike,
    test_factors: ArrayLike,
    *,
    continuous: Sequence[bool] | None = None,
) -> FloatArray:
    """Return how well each latent alone predicts each factor.

    The test accuracy of `LinearSVC(C=0.01, class_weight="balanced")`, or for a continuous factor
    the R² of a line on the training rows (Kumar et al., 2018). The penalty makes it depend on the
    latents' units and offsets. -> (latents, factors).
    """
    train, test, targets = _checked_parts(
        train_codes, train_factors, test_codes, test_factors, continuous
    )
    columns = [
        [_r_squared(latent, known) for latent in train.T]
        if flag
        else _svm_accuracies(train, known, test, unseen)
        for known, unseen, flag in targets
    ]
    return np.array(columns).T


def sap(matrix: ArrayLike) -> float:
    """Return the separated attribute predictability of a `sap_matrix`; NaN with one latent.

    The gap between each factor's two most predictive latents, averaged (Kumar et al., 2018).

    >>> sap([[1.0, 0.25], [0.5, 0.25]])
    0.25
    """
    return float(gaps(checks.as_floats(matrix, "the SAP matrix")).mean())


def explicitness(
    train_codes: ArrayLike,
    train_factors: ArrayLike,
    test_codes: ArrayLike,
    test_factors: ArrayLike,
    *,
    continuous: Sequence[bool] | None = None,
) -> FloatArray:
    """Return how well logistic regression on all latents, standardised, tells each factor.

    The test ROC AUC of each class against the rest, averaged over the classes that occur in both
    sets of rows (Ridgeway and Mozer, 2018). A continuous factor's classes are 20 equal-width bins;
    a constant factor gets NaN. -> (factors,).
    """
    train, test, targets = _checked_parts(
        train_codes, train_factors, test_codes, test_factors, continuous
    )
    train, test = standardized(train, train), standardized(test, train)
    areas = []
    for known, unseen, flag in targets:
        if flag:
            known, unseen = bin_like(known, known), bin_like(unseen, known)
        classes, probabilities = logistic_probabilities(train, known, test)
        scored = [
            _roc_auc(probability, members)
            for label, probability in zip(classes, probabilities.T, strict=True)
            if 0 < (members := unseen == label).sum() < len(unseen)
        ]
        areas.append(np.mean(scored) if scored and len(classes) > 1 else math.nan)
    return np.array(areas)


def info_explicitness(
    codes: ArrayLike,
    factors: ArrayLike,
    *,
    continuous: Sequence[bool] | None = None,
    quantized: bool = False,
) -> FloatArray:
    """Return InfoE: the share of log(classes) that a logistic regression on all latents saves.

    It has no penalty and weighs the classes equally. A constant factor gets NaN. -> (factors,).
    """
    codes, factors = checks.as_sample(codes, factors)
    inputs: FloatArray
    if quantized:
        inputs = np.hstack([z[:, None] == np.unique(z) for z in codes.T]).astype(np.float64)
    else:
        inputs = standardized(codes, codes)
    saved = []
    for label in factor_classes(factors, continuous):
        classes, chances = logistic_probabilities(
            inputs, label, inputs, C=np.inf, class_weight="balanced"
        )
        right = chances[np.arange(len(label)), classes.searchsorted(label)]
        loss = -np.log(right.clip(min=np.finfo(np.float64).eps)).mean()
        saved.append(1 - loss / math.log(len(classes)) if len(classes) > 1 else math.nan)
    return np.array(saved)


def latent_correlations(codes: ArrayLike, factors: ArrayLike) -> FloatArray:
    """Return Pearson's r (latents, factors), and 0 where either is constant."""
    codes, factors = checks.as_sample(codes, factors)
    values = factors.astype(np.float64)
    return standardized(codes, codes).T @ standardized(values, values) / len(codes)


def mcc(correlations: ArrayLike) -> float:
    """Return the mean |r| of the best one-to-one matching of latents to factors.

    The mean correlation coefficient (Khemakhem et al., 2020). (latents, factors) -> a number.

    >>> mcc([[0.25, -1.0], [0.5, 0.75]])
    0.75
    """
    from scipy.optimize import linear_sum_assignment

    sizes = np.abs(checks.as_floats(correlations, "the correlations"))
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

    train, test, targets = _checked_parts(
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


def logistic_probabilities(
    train: FloatArray, labels: Array, test: FloatArray, **options: Any
) -> tuple[Array, FloatArray]:
    """Fit a `LogisticRegression`; return its classes and their test probabilities."""
    from sklearn.linear_model import LogisticRegression

    classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) == 1:
        return classes, np.ones((len(test), 1))
    with quiet_fitting():  # Stopping after 100 iterations is part of the reference's definition.
        return classes, LogisticRegression(**options).fit(train, indices).predict_proba(test)


@contextmanager
def quiet_fitting() -> Iterator[None]:
    """Hide scikit-learn's remarks on choices of ours, about which a user can do nothing."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Setting penalty=None|The number of unique classes")
        warnings.filterwarnings("ignore", "('C'|The solver 'liblinear') was deprecated")
        yield


def _checked_parts(
    train_codes: ArrayLike,
    train_factors: ArrayLike,
    test_codes: ArrayLike,
    test_factors: ArrayLike,
    continuous: Sequence[bool] | None,
    limit_classes: bool = True,
) -> tuple[FloatArray, FloatArray, list[tuple[Array, Array, bool]]]:
    """Return both sets of codes, and each factor's training values, test values and flag."""
    train, known = checks.as_sample(train_codes, train_factors)
    test, unseen = checks.as_sample(test_codes, test_factors)
    checks.require_columns(test, train.shape[1], "test codes")
    checks.require_columns(unseen, known.shape[1], "test factors")
    flags = checks.continuous_flags(known, continuous) if limit_classes else [True] * known.shape[1]
    checks.warn_if_few_rows(len(train))
    return train, test, list(zip(known.T, unseen.T, flags, strict=True))


def _r_squared(latent: FloatArray, values: Array) -> float:
    if latent.var() <= 1e-12 or values.min() == values.max():
        return 0.0
    return float(np.corrcoef(latent, values)[0, 1] ** 2)


def _svm_accuracies(
    train: FloatArray, known: Array, test: FloatArray, unseen: Array
) -> list[float]:
    from sklearn.svm import LinearSVC

    classes, indices = np.unique(known, return_inverse=True)
    if len(classes) == 1:
        return [float(np.mean(unseen == classes[0]))] * train.shape[1]
    svm = LinearSVC(C=0.01, class_weight="balanced", dual=False)
    guesses = (
        svm.fit(train[:, [latent]], indices).predict(test[:, [latent]])
        for latent in range(train.shape[1])
    )
    return [float(np.mean(classes[guess] == unseen)) for guess in guesses]


def _roc_auc(scores: FloatArray, members: Array) -> float:
    """Return the chance that a member outscores a non-member, with ties as halves."""
    inside, outside = scores[members], np.sort(scores[~members])
    beaten = outside.searchsorted(inside, "left") + outside.searchsorted(inside, "right")
    return float(beaten.mean() / (2 * len(outside)))
