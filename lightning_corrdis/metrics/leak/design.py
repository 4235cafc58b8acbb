"""Which rows and which other factors go into the regression for a pair."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_sample, continuous_flags
from lightning_corrdis.metrics.leak.bases import Basis
from lightning_corrdis.metrics.leak.units import Subjects
from lightning_corrdis.streams import Stream

FEWEST_ROWS, MOST_ROWS = 20, 100_000
"""Past the most rows, a seeded sample of them is used."""
MOST_FUNCTIONS = 2_500
_FEWEST_TO_CHECK, _CORRELATED, _FEWEST_FREE = 100, 0.1, 2.5


class Design:
    """The functions of some factors on some rows, ready for least squares.

    Attributes:
        rows: Their numbers in the table.
        factors: The factors' columns in the table. Everything else here goes by place in this list.
        bases: Each factor's functions.
        columns: Each factor's place among the coefficients.
        fits: Whether there are rows enough. If not, nothing below exists.
        confounded: For each factor, whether the others determine some function of it.
        orthonormal: (rows, rank), which spans the functions.
        whitening: (functions, rank), from those coordinates to coefficients.
        leverage: (rows).
        subjects: Those of the rows, or `None` if each row stands alone.
        units: How many independent observations there are.
        exact: Whether the labels have no errors.
    """

    def __init__(
        self, rows: IntArray, bases: dict[int, Basis], who: IntArray | None, exact: bool
    ) -> None:
        self.units = len(rows if who is None else np.unique(who))
        self._who, self.exact = (who if self.units < len(rows) else None), exact
        self.rows, self.factors, self.bases = rows, list(bases), list(bases.values())
        ends = np.cumsum([0, *(basis.table.shape[1] for basis in self.bases)]).tolist()
        self.columns = list(itertools.starmap(slice, itertools.pairwise(ends)))
        self.fits = len(rows) >= FEWEST_ROWS and 0 < ends[-1] <= min(len(rows) / 2, MOST_FUNCTIONS)
        if not self.fits:
            return
        values = np.hstack([basis.table[basis.levels] for basis in self.bases])
        sizes, directions = np.linalg.eigh(gram := values.T @ values)
        self._correlations = gram / len(rows)
        known = sizes > 1e-9 * len(rows)
        self.confounded = [np.sum(directions[own, ~known] ** 2) > 1e-4 for own in self.columns]
        self.whitening = directions[:, known] / np.sqrt(sizes[known])
        self.orthonormal = values @ self.whitening
        self.leverage = np.einsum("ij,ij->i", self.orthonormal, self.orthonormal) + 1 / len(rows)
        self.subjects = None if self._who is None else Subjects(self._who, self.orthonormal)
        if self.subjects:
            self.fits = self.subjects.freedom >= max(self.units / 3, _FEWEST_FREE)

    @property
    def freedom(self) -> float:
        """The degrees of freedom of an error that is estimated from subjects."""
        return self.subjects.freedom if self.subjects else 1e6

    def inflation(self, influence: FloatArray, residuals: FloatArray) -> FloatArray:
        """As `Subjects.inflation`; 1 for each latent if the rows are independent."""
        if not self.subjects:
            return np.ones(residuals.shape[1])
        return self.subjects.inflation(influence, residuals)

    def on(self, some: IntArray) -> "Design":
        """The same factors on some of these rows, by position."""
        who, bases = None if self._who is None else self._who[some], {}
        for column, basis in zip(self.factors, self.bases, strict=True):
            if np.ptp(values := basis.values[basis.levels[some]]):
                evidence = None if who is None else len(np.unique(np.c_[who, values], axis=0))
                bases[column] = Basis.of(values, basis.smooth, basis.smooth, evidence)
        return Design(self.rows[some], bases, who, self.exact)

    @cached_property
    def influence(self) -> FloatArray:
        """(rows, functions). The coefficients are its transpose times what is regressed."""
        return (self.whitening @ self.orthonormal.T).T

    def places(self, pair: Sequence[int]) -> tuple[int, int]:
        """Where two of the table's columns lie here."""
        return self.factors.index(pair[0]), self.factors.index(pair[1])

    def covers(self, pair: Sequence[int]) -> bool:
        """Whether both factors vary, on rows enough."""
        return self.fits and {*pair} <= {*self.factors}

    def confounds(self, pair: Sequence[int]) -> bool:
        """Whether other factors here determine some function of either."""
        return self.covers(pair) and any(self.confounded[place] for place in self.places(pair))

    def obstacles(self, pair: tuple[int, int]) -> list[int]:
        """Other factors that only restate these two, or have more classes than rows pay for."""
        others = [place for place, column in enumerate(self.factors) if column not in pair]
        if not self.fits:
            others = sorted(others, key=lambda place: self.bases[place].table.shape[1])[-1:]
        else:
            others = [place for place in others if self._restates(place, pair)]
        return [self.factors[place] for place in others]

    def correlated_with(self, place: int) -> list[int]:
        """The places of the factors that explain more of this one than chance would."""
        own, rows = self.columns[place], len(self.rows)
        shared = [self._correlations[own, other] ** 2 for other in self.columns]
        return [
            other
            for other, squares in enumerate(shared)
            if other != place and squares.sum() > _CORRELATED**2 + 2 * squares.size / rows
        ]

    def with_terms(self, terms: FloatArray) -> "Design":
        """The same, with further functions (rows, count) held fixed."""
        bases = dict(zip(self.factors, self.bases, strict=True))
        return Design(self.rows, bases | {-1: Basis.of_rows(terms)}, self._who, self.exact)

    def _restates(self, other: int, pair: tuple[int, int]) -> bool:
        if not self.covers(pair):
            return False
        if self.confounded[other] and self.confounds(pair):
            return True
        # A step in a quantity is no sum of splines, so least squares does not see that it is one.
        couples = [(self.bases[own], self.bases[other]) for own in self.places(pair)]
        return any(a.smooth and a.determines(b) for c in couples for a, b in (c, c[::-1]))


class Labelled:
    """Codes and factors that were checked. The arguments are those of `conditional_leak`."""

    def __init__(
        self,
        codes: ArrayLike,
        factors: ArrayLike,
        pairs: Sequence[tuple[int, int]] | None = None,
        continuous: Sequence[bool] | None = None,
        ordered: Sequence[bool] | None = None,
        subjects: ArrayLike | None = None,
        exact_labels: bool = False,
    ) -> None:
        try:
            values = np.asarray(factors, dtype=np.float64)
        except (TypeError, ValueError):
            raise CorrdisError("the factors are no numbers: give classes as indices") from None
        self._known = ~np.isnan(values)
        self.codes, self._values = as_sample(codes, np.where(self._known, values, 0))
        self.count = count = values.shape[1]
        self._continuous = continuous_flags(self._values, continuous)
        self._ordered = (True,) * count if ordered is None else tuple(ordered)
        self.pairs = list(itertools.combinations(range(count), 2) if pairs is None else pairs)
        if len(self._ordered) != count or any(len({*p} & {*range(count)}) != 2 for p in self.pairs):
            raise CorrdisError(
                f"there are {count} factors: give one flag for each, and pairs of two different "
                f"columns from 0 to {count - 1}"
            )
        if subjects is not None and np.shape(subjects) != (len(values),):
            raise CorrdisError(f"there are {len(values):,} rows: give one subject for each")
        self._who = None if subjects is None else np.unique(subjects, return_inverse=True)[1]
        self._exact = exact_labels
        self._designs: dict[tuple[int, ...], Design] = {}

    def design_for(self, pair: tuple[int, int], thorough: bool = False) -> Design:
        """The pair, with every other factor that can be held fixed beside it.

        Another's missing labels may cost half of the pair's rows, or if `thorough` all but a few.
        """
        columns = self._labelled_with(pair, thorough)
        while obstacles := self._design(columns).obstacles(pair):
            columns = tuple(column for column in columns if column not in obstacles)
        return self._design(columns)

    def evidence(self, design: Design, pair: tuple[int, int]) -> dict[str, Any]:
        """The fields of `Evidence` that follow from a pair's design."""

        def varies(column: int) -> bool:
            values = self._values[design.rows, column][self._known[design.rows, column]]
            return bool(len(values) and np.ptp(values))

        return {
            "rows": len(design.rows),
            "units": design.units,
            "confounded": design.confounds(pair),
            "fixed": tuple(column for column in design.factors if column not in pair),
            "loose": tuple(filter(varies, sorted({*range(self.count)} - {*design.factors}))),
        }

    def _labelled_with(self, pair: tuple[int, int], thorough: bool) -> tuple[int, ...]:
        known = self._known
        if known.all():
            return tuple(range(self.count))
        rows, columns = known[:, pair].all(1), [*pair]
        least = min(rows.sum() / 2, _FEWEST_TO_CHECK if thorough else np.inf)
        for column in np.argsort(-known[rows].sum(0), kind="stable").tolist():
            if column not in pair and (rows & known[:, column]).sum() >= least:
                rows, columns = rows & known[:, column], [*columns, column]
        return tuple(sorted(columns))

    def _design(self, columns: tuple[int, ...]) -> Design:
        if columns not in self._designs:
            rows = np.flatnonzero(self._known[:, columns].all(1))
            if len(rows) > MOST_ROWS:
                rows = Stream.LEAK.rng().choice(rows, MOST_ROWS, replace=False)
            codes = self.codes if len(rows) == len(self.codes) else self.codes[rows]
            who = None if self._who is None else self._who[rows]
            bases = {
                column: Basis.to_suit(
                    codes, values, self._continuous[column], self._ordered[column], who
                )
                for column in columns
                if len(rows) and np.ptp(values := self._values[rows, column]) > 0
            }
            if len(self._designs) > 2:  # Partial labels may need one for each pair.
                self._designs.popitem()
            self._designs[columns] = Design(rows, bases, who, self._exact)
        return self._designs[columns]
