"""Predict one factor from some latents: fitted by scikit-learn, applied by NumPy alone."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.streams import Stream

HIDDEN_UNITS = 100
MOST_TUNING_ROWS = 400
MOST_POINTS = 1_000


@dataclass(frozen=True, eq=False)
class Linear:
    """Least squares: x·w + b.

    >>> Linear.fit(np.array([[0.0], [1.0], [2.0]]), np.array([1, 3, 5]))(np.array([[4.0]])).round(6)
    array([9.])
    """

    name: ClassVar[str] = "linear"
    weights: FloatArray
    bias: FloatArray

    @classmethod
    def fit(cls, inputs: FloatArray, targets: FloatArray) -> "Linear":
        """Fit to inputs (rows, latents) and targets (rows)."""
        from sklearn.linear_model import LinearRegression

        model = LinearRegression().fit(inputs, targets)
        return cls(model.coef_, np.asarray(model.intercept_))

    def __call__(self, inputs: FloatArray) -> FloatArray:
        return inputs @ self.weights + self.bias


@dataclass(frozen=True, eq=False)
class Network:
    """A perceptron with one hidden layer. It predicts one of `values`, or without them a number."""

    name: ClassVar[str] = "mlp"
    hidden_weights: FloatArray
    hidden_bias: FloatArray
    weights: FloatArray
    bias: FloatArray
    values: FloatArray

    @classmethod
    def fit(cls, inputs: FloatArray, targets: FloatArray, continuous: bool, seed: int) -> "Network":
        """Fit a classifier, or a regressor to a continuous factor."""
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        # A hundred labels are one step an epoch: at the default rate, training ends far too soon.
        model = (MLPRegressor if continuous else MLPClassifier)(
            hidden_layer_sizes=HIDDEN_UNITS,
            learning_rate_init=0.01,
            max_iter=500,
            random_state=seed % 2**32,
        )
        if continuous:
            values, offset, scale = np.empty(0), targets.mean(), targets.std()
            _fit_quietly(model, inputs, (targets - offset) / scale)
        else:
            (values, classes), offset, scale = np.unique(targets, return_inverse=True), 0, 1
            _fit_quietly(model, inputs, classes)
        weights, bias = model.coefs_[1] * scale, model.intercepts_[1] * scale + offset
        return cls(model.coefs_[0], model.intercepts_[0], weights, bias, values)

    def __call__(self, inputs: FloatArray) -> FloatArray:
        hidden = np.maximum(inputs @ self.hidden_weights + self.hidden_bias, 0)
        outputs = hidden @ self.weights + self.bias
        if not len(self.values):
            return outputs[:, 0]
        if len(self.values) == 2:
            return np.where(outputs[:, 0] > 0, self.values[1], self.values[0])
        return self.values[outputs.argmax(1)]


@dataclass(frozen=True, eq=False)
class Process:
    """The mean of a Gaussian process: b + Σ wᵢ exp(-|(x - pᵢ) / l|² / 2) over its points p."""

    name: ClassVar[str] = "gp"
    points: FloatArray
    length_scales: FloatArray
    weights: FloatArray
    bias: FloatArray

    @classmethod
    def fit(cls, inputs: FloatArray, targets: FloatArray, seed: int) -> "Process":
        """Fit constant x RBF + white noise to standardised inputs, in time linear in the rows.

        The kernel is tuned on `MOST_TUNING_ROWS` rows, and the mean then uses them all: exactly up
        to `MOST_POINTS` rows, and past that through so many points (Nyström's approximation).
        """
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
        from sklearn.kernel_approximation import Nystroem
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.linear_model import Ridge

        offset, scale, width = targets.mean(), targets.std(), inputs.shape[1]
        normal = (targets - offset) / scale
        # Rows lie about √width apart. From shorter scales the likelihood is flat, and stays there.
        shape = RBF(np.full(width, np.sqrt(width)), (1e-2, 1e3))
        kernel = ConstantKernel(1, (1e-2, 1e3)) * shape + WhiteKernel(0.1, (1e-5, 10))
        some = Stream.SHUFFLE.rng(seed).permutation(len(inputs))[:MOST_TUNING_ROWS]
        tuned = _fit_quietly(GaussianProcessRegressor(kernel), inputs[some], normal[some]).kernel_
        lengths = np.atleast_1d(tuned.k1.k2.length_scale)
        noise = tuned.k2.noise_level / tuned.k1.k1.constant_value

        points = inputs / lengths
        if len(inputs) <= MOST_POINTS:
            weights = KernelRidge(noise, kernel="rbf", gamma=0.5).fit(points, normal).dual_coef_
        else:
            basis = Nystroem(gamma=0.5, n_components=MOST_POINTS, random_state=seed % 2**32)
            ridge = Ridge(noise, fit_intercept=False, copy_X=False)
            ridge.fit(basis.fit_transform(points), normal)
            points, weights = basis.components_, basis.normalization_.T @ ridge.coef_
        return cls(points * lengths, lengths, weights * scale, np.asarray(offset))

    def __call__(self, inputs: FloatArray) -> FloatArray:
        rows, points = inputs / self.length_scales, self.points / self.length_scales
        exponent = rows @ points.T - (rows**2).sum(1)[:, None] / 2 - (points**2).sum(1) / 2
        return np.exp(np.minimum(exponent, 0)) @ self.weights + self.bias


Predictor = Linear | Network | Process


def _fit_quietly(model: Any, inputs: FloatArray, targets: Array) -> Any:
    """A length scale at its bound is an ignored latent, and the epochs are capped on purpose."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(inputs, targets)
