"""The conditional leak: with a factor held fixed, does its latent still move with another?"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import BoolArray, FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_sample, continuous_flags
from lightning_corrdis.metrics.leak.bases import Basis
from lightning_corrdis.metrics.leak.carriers import CLEAR_SHARE, find_carriers
from lightning_corrdis.metrics.leak.combinations import Combinations, Shapes
from lightning_corrdis.metrics.leak.effects import Effects
from lightning_corrdis.metrics.leak.one_latent import leak_into
from lightning_corrdis.metrics.leak.results import Direction, Leaks, PairLeak
from lightning_corrdis.streams import Stream

MOST_ROWS = 100_000
"""Past this many rows, a seeded sample of them is used."""
MOST_FUNCTIONS = 2_500
FEWEST_ROWS = 20


def conditional_leak(
    codes: ArrayLike,
    factors: ArrayLike,
    *,
    continuous: Sequence[bool] | None = None,
    ordered: Sequence[bool] | None = None,
    pairs: Sequence[tuple[int, int]] | None = None,
) -> Leaks:
    """Return the leak between each two factors, with its 95% interval and a verdict.

    For a latent a + λ·b or a + λ·a·b of standardised factors it is λ, whatever their correlation
    and the noise are. Each row counts as one observation, so leave copies out.

    Args:
        codes: (rows, latents).
        factors: (rows, factors), with NaN for a missing label.
        continuous: For each factor, whether it is a quantity. By default none is.
        ordered: For each factor, whether its classes have an order. By default all have.
        pairs: The pairs of columns to judge; by default all.

    >>> rng = np.random.default_rng(0)
    >>> a = rng.integers(2, size=3000)
    >>> b = a ^ (rng.random(3000) < 0.1)
    >>> codes = np.c_[a + 0.5 * b, b] + 0.05 * rng.normal(size=(3000, 2))
    >>> found = conditional_leak(codes, np.c_[a, b])[0, 1]
    >>> found.verdict, round(found.leak, 1)
    ('entangled', 0.5)
    """
    values = _as_labels(factors)
    known = ~np.isnan(values)
    codes, filled = as_sample(codes, np.where(known, values, 0))
    count = values.shape[1]
    flags = continuous_flags(filled, continuous)
    orders = (True,) * count if ordered is None else tuple(ordered)
    pairs = list(itertools.combinations(range(count), 2) if pairs is None else pairs)
    if len(orders) != count or any(len({*pair} & {*range(count)}) != 2 for pair in pairs):
        raise CorrdisError(
            f"there are {count} factors: give one flag for each, and pairs of two different "
            f"columns from 0 to {count - 1}"
        )

    @cache
    def model(columns: tuple[int, ...]) -> _Model:
        rows = np.flatnonzero(known[:, columns].all(1))
        if len(rows) > MOST_ROWS:
            rows = Stream.LEAK.rng().choice(rows, MOST_ROWS, replace=False)
        varied = [c for c in columns if len(rows) and np.ptp(values[rows, c]) > 0]
        return _Model(
            codes[rows], {c: Basis.of(values[rows, c], flags[c], orders[c]) for c in varied}
        )

    def judge(pair: tuple[int, int]) -> PairLeak:
        columns = _labelled_with(known, pair)
        # A factor that only restates these two, or has more classes than the rows can pay for,
        # is left out, or it would hide what they do.
        while spare := model(columns).obstacles(pair):
            columns = tuple(c for c in columns if c not in spare)
        return model(columns).judge(pair)

    return Leaks(tuple(map(judge, pairs)), count)


def _as_labels(factors: ArrayLike) -> FloatArray:
    try:
        return np.asarray(factors, dtype=np.float64)
    except (TypeError, ValueError):
        raise CorrdisError("the factors are no table of numbers: give classes as indices") from None


def _labelled_with(known: BoolArray, pair: tuple[int, int]) -> tuple[int, ...]:
    """The pair and those other factors whose missing labels cost it at most half of its rows."""
    if known.all():
        return tuple(range(known.shape[1]))
    rows, columns = known[:, pair].all(1), [*pair]
    least = rows.sum() / 2
    for column in np.argsort(-known[rows].sum(0), kind="stable").tolist():
        if column not in pair and (rows & known[:, column]).sum() >= least:
            rows, columns = rows & known[:, column], [*columns, column]
    return tuple(sorted(columns))


class _Model:
    """The effects of some factors, by their columns, and what follows for any two of them."""

    def __init__(self, codes: FloatArray, bases: dict[int, Basis]) -> None:
        self.rows, self.columns = len(codes), list(bases)
        self._sizes = {column: basis.table.shape[1] for column, basis in bases.items()}
        room = min(self.rows // 2, MOST_FUNCTIONS)
        self.fitted = self.rows >= FEWEST_ROWS and 0 < sum(self._sizes.values()) <= room
        if self.fitted:
            self.effects = Effects(codes, list(bases.values()))
            self.carriers = [find_carriers(self.effects, f) for f in range(len(bases))]
            self.shapes = [
                Shapes.of(self.effects, f, found.latents) for f, found in enumerate(self.carriers)
            ]

    def obstacles(self, pair: tuple[int, int]) -> list[int]:
        """The other factors to leave out before this pair can be judged."""
        others = [column for column in self.columns if column not in pair]
        if not self.fitted:
            return sorted(others, key=self._sizes.__getitem__)[-1:]
        confounded = list(itertools.compress(self.columns, self.effects.confounded))
        return [c for c in others if c in confounded] if {*pair} & {*confounded} else []

    def judge(self, pair: tuple[int, int]) -> PairLeak:
        """The leak between two columns."""
        if not (self.fitted and {*pair} <= {*self.columns}):
            return PairLeak(pair, rows=self.rows)
        first, second = own = self.columns.index(pair[0]), self.columns.index(pair[1])
        effects, carriers = self.effects, [self.carriers[factor] for factor in own]
        found = PairLeak(
            pair,
            latents=tuple(tuple(c.latents) for c in carriers),
            held=tuple(c.held for c in carriers),
            shares=tuple(float(effects.shares[factor].max()) for factor in own),
            rows=self.rows,
            confounded=effects.confounded[first] or effects.confounded[second],
        )
        if found.confounded or not any(found.held):
            return found
        combinations = Combinations(effects, own, [self.shapes[factor] for factor in own])
        tries = sum(len(c.groups) for c in carriers)
        directions = [
            self._direction(combinations, source, target, tries)
            for target, source in (own, own[::-1])
            if self.carriers[target].held
        ]
        shares = effects.shares[[first, second]]
        both = (shares - 2 * effects.errors[[first, second]] > CLEAR_SHARE).all(0)
        mixed = {*np.flatnonzero(both).tolist()} - {*found.latents[0], *found.latents[1]}
        return replace(found, directions=tuple(directions), mixed=tuple(sorted(mixed)))

    def _direction(
        self, combinations: Combinations, source: int, target: int, tries: int
    ) -> Direction:
        """The largest leak into the target's latents, with an interval over any rival choices."""
        found = []
        for group in self.carriers[target].groups:
            rivals = [
                leak_into(self.effects, combinations, source, target, z, tries) for z in group
            ]
            low, high = min(r.low for r in rivals), max(r.high for r in rivals)
            found.append(replace(rivals[0], low=low, high=high))
        worst = max(found, key=lambda direction: direction.leak)
        low, high = max(d.low for d in found), max(d.high for d in found)
        source, target = self.columns[source], self.columns[target]
        return replace(worst, source=source, target=target, low=low, high=high)
