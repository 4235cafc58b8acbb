"""How well linear models read the factors from the codes: SAP's matrix and explicitness."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.metrics.checks import (
    as_sample,
    continuous_flags,
    require_columns,
    warn_if_few_rows,
)
from lightning_corrdis.metrics.information import bin_like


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
    train, test, targets = checked_parts(
        train_codes, train_factors, test_codes, test_factors, continuous
    )
    columns = [
        [_r_squared(latent, known) for latent in train.T]
        if flag
        else _svm_accuracies(train, known, test, unseen)
        for known, unseen, flag in targets
    ]
    return np.array(columns).T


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
    train, test, targets = checked_parts(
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


def standardized(codes: FloatArray, training: FloatArray) -> FloatArray:
    """Return codes in the mean and deviation of `training`; 0 for a latent that is constant."""
    scale = np.where(np.ptp(training, axis=0) > 0, training.std(0), np.inf)
    return (codes - training.mean(0)) / scale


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


def checked_parts(
    train_codes: ArrayLike,
    train_factors: ArrayLike,
    test_codes: ArrayLike,
    test_factors: ArrayLike,
    continuous: Sequence[bool] | None,
    limit_classes: bool = True,
) -> tuple[FloatArray, FloatArray, list[tuple[Array, Array, bool]]]:
    """Return both sets of codes, and each factor's training values, test values and flag."""
    train, known = as_sample(train_codes, train_factors)
    test, unseen = as_sample(test_codes, test_factors)
    require_columns(test, train.shape[1], "test codes")
    require_columns(unseen, known.shape[1], "test factors")
    flags = continuous_flags(known, continuous) if limit_classes else [True] * known.shape[1]
    warn_if_few_rows(len(train))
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
