"""The linear probe that people fit to a frozen encoder."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_floats, as_sample, require_columns
from lightning_corrdis.metrics.linear import quiet_fitting
from lightning_corrdis.metrics.readout.frame import Frame

_ITERATIONS = 300


@dataclass(frozen=True, eq=False)
class Probe:
    """A linear model of one factor. `fit_probe` makes it.

    Attributes:
        frame: Centres and scales the codes.
        weights: (dimensions, scores). Two classes, and a quantity, have one score.
        bias: (scores).
        classes: The value that each class stands for; `None` for a quantity.
    """

    frame: Frame
    weights: FloatArray
    bias: FloatArray
    classes: Array | None

    def scores(self, codes: ArrayLike) -> FloatArray:
        """The logits (rows, scores), or the predicted quantity (rows, 1)."""
        codes = as_floats(codes, "codes")
        require_columns(codes, len(self.frame.centre), "codes")
        return self.frame(codes) @ self.weights + self.bias

    def predict(self, codes: ArrayLike) -> Array:
        """The factor's value (rows)."""
        scores = self.scores(codes)
        if self.classes is None:
            return scores[:, 0]
        return self.classes[scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0) * 1]


def fit_probe(codes: ArrayLike, factor: ArrayLike, continuous: bool = False) -> Probe:
    """Fit logistic regression with scikit-learn's default penalty, or ridge to a quantity.

    (rows, latents), (rows). Each row weighs the same, so the probe takes any shortcut they offer.

    >>> fit_probe([[0.0], [1.0], [4.0], [5.0]], [3, 3, 7, 7]).predict([[-1.0], [6.0]]).tolist()
    [3, 7]
    """
    from sklearn.linear_model import LogisticRegression, RidgeCV

    codes, values = as_sample(codes, np.reshape(factor, (-1, 1)))
    if np.ptp(values.astype(float)) == 0:
        raise CorrdisError("a probe needs a factor that varies: give rows with other values")
    frame = Frame.of(codes)
    if continuous:
        ridge = RidgeCV(len(codes) * np.logspace(-4, 2, 13)).fit(frame(codes), values[:, 0])
        return Probe(frame, ridge.coef_[:, None], np.array([ridge.intercept_]), None)
    classes, indices = np.unique(values[:, 0], return_inverse=True)
    with quiet_fitting():
        model = LogisticRegression(max_iter=_ITERATIONS).fit(frame(codes), indices)
    return Probe(frame, model.coef_.T, model.intercept_, classes)
