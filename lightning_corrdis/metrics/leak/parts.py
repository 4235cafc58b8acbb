"""A leak in part of the rows: at one site, or with a sign that turns with a third factor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.leak.bases import Basis
from lightning_corrdis.metrics.leak.combinations import BY_CHANCE, Combinations, Shapes, leak_into
from lightning_corrdis.metrics.leak.design import Design
from lightning_corrdis.metrics.leak.effects import Effects
from lightning_corrdis.metrics.leak.pair_leak import LARGE_IN_A_PART, Direction, Part
from lightning_corrdis.schema import ENTANGLED_ABOVE, LARGEST

_RANGES, _MOST_MEASURED, _STEADY = 4, 12, 0.4
_WORTH_A_LOOK = 0.12
"""The parts are measured if their slopes suggest a leak of this size, and well above the mean."""


class Parts:
    """The rows of a regression by each factor's classes, or by four ranges of a quantity."""

    def __init__(self, codes: FloatArray, effects: Effects) -> None:
        self._codes, self._effects = codes, effects
        self._of_rows = [_parts(basis) for basis in effects.bases]
        self._starts = np.cumsum([0, *(parts.max() + 1 for parts in self._of_rows)])
        places = np.column_stack(self._of_rows) + self._starts[:-1]
        ends = np.arange(0, places.size + 1, places.shape[1])
        self._sum = csr_array((np.ones(places.size), places.ravel(), ends)).T.tocsr()
        self._sizes = self._sum.sum(1)

    def leak(
        self, source: int, target: int, latent: int, shapes: Shapes, mean: float
    ) -> Direction | None:
        """The root mean square of the leaks within parts, if the source's effect differs by part.

        Each part is judged as data of its own, so that its errors of labelling count there too.
        `shapes` are the source's, and `mean` is the leak over all rows.
        """
        if not (suspect := self._suspect(source, target, latent, shapes, mean)):
            return None
        (factor, order), effects = suspect, self._effects
        whole = np.sqrt(effects.length(target, latent).square) * effects.deviations[latent]
        found, shares, tries = [], [], len(order)
        for part in order[:_MOST_MEASURED]:
            rows = np.flatnonzero(self._of_rows[factor] == part)
            if own := self._within(rows, source, target, latent, tries, whole):
                values = effects.bases[factor].values[effects.bases[factor].levels[rows]]
                where = effects.design.factors[factor], float(values.min()), float(values.max())
                found.append(replace(own, part=Part(*where, own.leak, own.low, own.high)))
                shares.append(len(rows) / len(self._codes))
        return _pooled(found, np.array(shares)) if found else None

    def _suspect(
        self, source: int, target: int, latent: int, shapes: Shapes, mean: float
    ) -> tuple[int, IntArray] | None:
        """The factor by which the source's slope differs most, and its parts from the steepest."""
        effects, rows = self._effects, len(self._codes)
        curves = (shapes.table @ shapes.simple[:, : len(shapes.simple)])[
            effects.bases[source].levels
        ]
        pulls = curves * effects.residuals[:, [latent]]
        sums, noise = self._sum @ pulls, self._sum @ pulls**2
        scores = sums**2 / np.maximum(noise, 1e-300)
        leaks = (sums / self._sizes[:, None]) ** 2 / (effects.length(target, latent).raw or 1)
        starts = self._starts[:-1]
        chance = chdtrc(np.diff(self._starts)[:, None], np.add.reduceat(scores, starts))
        sizes = np.add.reduceat(leaks * self._sizes[:, None] / rows, starts)
        steepest = np.maximum.reduceat(leaks * (scores > 9), starts)
        worth = (sizes > mean**2 / 2) & (sizes + mean**2 > _WORTH_A_LOOK**2)
        worth |= steepest > max(0.6 * LARGE_IN_A_PART, 3 * mean) ** 2
        sizes[(chance > BY_CHANCE / chance.size) | ~worth] = 0
        sizes[[source, target]] = 0
        factor, curve = np.unravel_index(sizes.argmax(), sizes.shape)
        own = scores[self._starts[factor] : self._starts[factor + 1], curve]
        return (int(factor), np.argsort(-own)) if sizes.any() else None

    def _within(
        self, rows: IntArray, source: int, target: int, latent: int, tries: int, whole: float
    ) -> Direction | None:
        """The leak on some rows, as a share of the target's effect on all of them."""
        pair = tuple(self._effects.design.factors[place] for place in (target, source))
        design: Design = self._effects.design.on(rows)
        if not design.covers(pair) or design.confounds(pair):
            return None
        latents = [latent, int(self._effects.shares[source].argmax())]
        effects, places = Effects(self._codes[:, latents][rows], design), design.places(pair)
        own = np.sqrt(effects.length(places[0], 0).square) * effects.deviations[0]
        combinations = Combinations(effects, places, [Shapes.of(effects, f, [0]) for f in places])
        found = leak_into(effects, combinations, *places[::-1], 0, tries)
        leak, low, high = (
            min(end * own / whole, LARGEST) for end in (found.leak, found.low, found.high)
        )
        steady = True
        for column, factor in enumerate((target, source)):
            everywhere = _moved(self._effects, factor, latents[column])
            change = _moved(effects, places[column], column) - everywhere[rows]
            steady &= bool(change.std() < _STEADY * everywhere.std())
        return replace(found, latent=latent, leak=leak, low=low, high=high, steady=steady)


def _moved(effects: Effects, factor: int, latent: int) -> FloatArray:
    """What a factor adds to a latent in each row, in the latent's own units."""
    basis = effects.bases[factor]
    return (basis.table @ effects.curve(factor, latent))[basis.levels] * effects.deviations[latent]


def _parts(basis: Basis) -> IntArray:
    if not basis.smooth:
        return basis.levels
    ranges = (_RANGES * (basis.mass.cumsum() - basis.mass / 2)).astype(int)
    return np.unique(ranges, return_inverse=True)[1][basis.levels]


def _pooled(found: Sequence[Direction], shares: FloatArray) -> Direction:
    ends = np.array([[each.leak, each.low, each.high] for each in found])
    leak, low, high = np.sqrt(shares @ ends**2).tolist()
    sure = ends[:, 1] * [each.survives for each in found]
    survives = bool(np.sqrt(shares @ sure**2) > ENTANGLED_ABOVE or sure.max() > LARGE_IN_A_PART)
    worst = max(found, key=lambda each: each.low)
    steady = worst.steady and bool(shares @ [not each.steady for each in found] < 0.1)
    return replace(worst, leak=leak, low=low, high=high, survives=survives, steady=steady)
