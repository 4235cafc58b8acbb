"""Confidence intervals for the length of a noisy vector, and for the ratio of two lengths."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.schema import LARGEST

_RATIOS = np.concatenate([np.linspace(0, 1, 1001)[:-1], np.geomspace(1, LARGEST, 1000)])
_TAIL = 0.025


@dataclass(frozen=True)
class Length:
    """The squared length of an estimated vector θ with covariance Σ.

    Attributes:
        raw: |θ|², which noise inflates.
        bias: tr Σ, by how much.
        spread: tr Σ².
        along: θᵀΣθ.
    """

    raw: float
    bias: float
    spread: float
    along: float

    @classmethod
    def of(cls, vector: FloatArray, covariance: FloatArray) -> "Length":
        """From the estimate and its covariance."""
        raw, along = float(vector @ vector), float(vector @ covariance @ vector)
        return cls(raw, float(covariance.trace()), float(np.sum(covariance**2)), along)

    def __add__(self, other: "Length") -> "Length":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Length(*(one + two for one, two in pairs))

    @property
    def square(self) -> float:
        """The true squared length, without bias but never below 0."""
        return max(self.raw - self.bias, 0.0)

    def root_given(self, square: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The mean and deviation of the normal whose square has the moments of `raw`.

        This is exact for a vector of one entry, and close for any other.
        """
        expected = square + self.bias
        variance = 4 * square * self.along / (self.raw or 1) + 2 * self.spread
        centre = np.sqrt(np.maximum(expected**2 - variance / 2, 0))
        return np.sqrt(centre), np.sqrt(np.maximum(expected - centre, 0))


def ratio_interval(
    top: Length,
    bottom: float,
    error: float = 0.0,
    correlation: float = 0.0,
    tries: int = 1,
    freedom: float = 1e6,
) -> tuple[float, float, float]:
    """The estimate of √top / bottom and its 95% interval: every ratio that a test accepts.

    Args:
        top: The numerator, squared.
        bottom: The denominator.
        error: Its standard error.
        correlation: Between the errors of the two.
        tries: Among how many ratios this may be picked as the largest. It lowers the low end.
        freedom: About how many rows the numerator rests on. Few lower the low end too.

    >>> [round(end, 2) for end in ratio_interval(Length(1.0, 0.01, 0.0001, 0.01), 2.0)]
    [0.5, 0.39, 0.6]
    """
    mean, deviation = top.root_given((_RATIOS * bottom) ** 2)
    passed_on = _RATIOS * error
    deviation = np.sqrt(deviation**2 + passed_on**2 - 2 * correlation * deviation * passed_on)
    # A length cannot be negative, so at a true 0 both tails of the noise fall on the high side.
    excess = np.sqrt(max(top.raw, top.bias)) - mean
    too_low = excess > -stdtrit(freedom, _TAIL / 2 / tries) * deviation + 1e-9
    too_high = excess < ndtri(_TAIL) * deviation - 1e-9
    estimate = min(float(np.sqrt(top.square) / bottom), LARGEST)
    low = _RATIOS[max(too_low.argmin() - 1, 0)] if not too_low.all() else estimate
    high = _RATIOS[min(len(_RATIOS) - too_high[::-1].argmin(), len(_RATIOS) - 1)]
    if too_high.all():
        high = estimate
    return estimate, min(float(low), estimate), max(float(high), estimate)
