"""The functions of one factor that a latent may follow."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.sparse import csr_array
from scipy.special import fdtrc

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.streams import Stream

_FEWEST_KNOTS, _MOST_KNOTS = 6, 24
_ROWS_PER_CLASS = 15
"""Ordered classes with fewer rows each, and more of them than knots, are read as a quantity."""
_ROWS_PER_NUMBER, _MOST_NUMBERS = 4, 1_000
"""Whole numbers that were called a quantity may be classes if they repeat so often."""
_BY_CHANCE = 1e-4
_DETERMINED = 0.02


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
    def of(
        cls, factor: Array, continuous: bool, ordered: bool, evidence: int | None = None
    ) -> "Basis":
        """The basis for one factor's values (rows), of which `evidence` repeat no subject."""
        values, levels, counts = np.unique(factor, return_inverse=True, return_counts=True)
        evidence = evidence or len(factor)
        knots = int(np.clip(3 * evidence**0.25, _FEWEST_KNOTS, _MOST_KNOTS))
        if evidence < len(factor):
            knots = int(np.clip(evidence ** (1 / 3), 3, knots))
        thin = ordered and len(values) > max(_MOST_KNOTS, evidence / _ROWS_PER_CLASS)
        smooth = thin or (continuous and len(values) > knots)
        raw = _splines(values, counts, knots) if smooth else np.eye(len(values))
        return cls(values.astype(float), levels, _orthonormal(raw, counts / len(factor)), smooth)

    @classmethod
    def to_suit(
        cls,
        codes: FloatArray,
        factor: Array,
        continuous: bool,
        ordered: bool,
        subjects: IntArray | None = None,
    ) -> "Basis":
        """The same, but with a function for each value where the codes show a spline to be wrong.

        Numbers may only name their classes, and a curve through such numbers means nothing.
        """
        first: IntArray | slice = slice(None)
        if subjects is not None:
            first = np.unique(np.c_[subjects, factor], axis=0, return_index=True)[1]
        basis = cls.of(factor, continuous, ordered, evidence := len(factor[first]))
        few = len(basis.values) <= min(evidence / _ROWS_PER_NUMBER, _MOST_NUMBERS)
        if basis.smooth and (not continuous or (few and not (basis.values % 1).any())):
            tested = basis if subjects is None else cls.of(factor[first], continuous, ordered)
            if tested._misses_classes(codes[first]):
                return cls.of(factor, continuous=False, ordered=False)
        return basis

    @classmethod
    def of_rows(cls, functions: FloatArray) -> "Basis":
        """The basis that spans some functions (rows, count) of the rows themselves."""
        rows = np.arange(len(functions))
        table = _orthonormal(functions, np.full(len(rows), 1 / len(rows)))
        return cls(rows.astype(float), rows, table, True)

    def determines(self, other: "Basis") -> bool:
        """Whether another factor is a function of this quantity, as an age group is of the age.

        If so, it hardly ever changes between neighbouring rows (Chatterjee, 2021).
        """
        ranks = (other.mass.cumsum() - other.mass / 2)[other.levels]
        shuffled = Stream.LEAK.rng().permutation(len(ranks))
        along = ranks[shuffled[np.argsort(self.levels[shuffled], kind="stable")]]
        steps, by_chance = (np.abs(np.diff(each)).sum() for each in (along, ranks[shuffled]))
        return bool(steps < _DETERMINED * by_chance)

    def _misses_classes(self, codes: FloatArray) -> bool:
        """An F test of lack of fit: whether some latent's mean at each value is off the spline."""
        rows, (classes, functions) = len(codes), self.table.shape
        freedom = classes - 1 - functions, rows - classes
        if min(freedom) < 1:
            return False
        codes = codes - codes.mean(0)
        sums = csr_array((np.ones(rows), self.levels, np.arange(rows + 1))).T @ codes
        between, total = (1 / (rows * self.mass)) @ sums**2, np.einsum("ij,ij->j", codes, codes)
        missed = between - ((self.table.T @ sums) ** 2).sum(0) / rows
        within = np.maximum(total - between, 1e-9 * total + 1e-300)
        ratio = np.max(missed / within) * freedom[1] / freedom[0]
        return bool(fdtrc(*freedom, max(ratio, 0)) * codes.shape[1] < _BY_CHANCE)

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
