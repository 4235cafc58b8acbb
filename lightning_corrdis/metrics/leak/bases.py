"""The functions of one factor that a latent may follow."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from lightning_corrdis.arrays import Array, FloatArray, IntArray

_FEWEST_KNOTS, _MOST_KNOTS = 6, 24
_ROWS_PER_CLASS = 15
"""Ordered classes with fewer rows each, and more of them than knots, are read as a quantity."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of a factor that are centred and orthonormal over its rows.

    So the variance of any sum of them is the sum of its squared coefficients, whatever the other
    factors do. That is what undoes the correlation.

    Attributes:
        values: The factor's distinct values, sorted.
        levels: For each row, the position of its value among them.
        table: The functions (values, functions).
        smooth: Whether they are splines. If not, they span every function of the classes.
    """

    values: FloatArray
    levels: IntArray
    table: FloatArray
    smooth: bool

    @classmethod
    def of(cls, factor: Array, continuous: bool, ordered: bool) -> "Basis":
        """The basis for one factor's values (rows)."""
        values, levels, counts = np.unique(factor, return_inverse=True, return_counts=True)
        knots = int(np.clip(3 * len(factor) ** 0.25, _FEWEST_KNOTS, _MOST_KNOTS))
        thin = ordered and len(values) > max(_MOST_KNOTS, len(factor) / _ROWS_PER_CLASS)
        smooth = thin or (continuous and len(values) > knots)
        raw = _splines(values, counts, knots) if smooth else np.eye(len(values))
        return cls(values.astype(float), levels, _orthonormal(raw, counts / len(factor)), smooth)

    @property
    def mass(self) -> FloatArray:
        """The share of the rows at each value."""
        return np.bincount(self.levels) / len(self.levels)

    def coefficients(self, functions: FloatArray) -> FloatArray:
        """The nearest sums of the basis (basis, count) to functions (values, count)."""
        return self.table.T @ (self.mass[:, None] * functions)


def _splines(values: Array, counts: IntArray, count: int) -> FloatArray:
    """Natural cubic splines, which go on as straight lines over the outermost rows."""
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    edge = max(0.005, 3 / counts.sum())
    # Even quantiles would leave the tails without knots.
    places = 0.5 + (0.5 - edge) * np.sin(np.linspace(-np.pi / 2, np.pi / 2, count))
    knots = np.unique(np.interp(places, ranks, values))
    if len(knots) < 3:
        knots = np.linspace(values[0], values[-1], 3)
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = values.clip(knots[0], knots[-1])
    return spline(inside) + spline(inside, 1) * (values - inside)[:, None]


def _orthonormal(functions: FloatArray, mass: FloatArray) -> FloatArray:
    centred = functions - mass @ functions
    sizes, directions = np.linalg.eigh(centred.T @ (mass[:, None] * centred))
    kept = sizes > 1e-11 * sizes.max()
    return centred @ (directions[:, kept] / np.sqrt(sizes[kept]))
