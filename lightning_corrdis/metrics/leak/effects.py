"""Regress each latent on all the factors at once, and find the latents that carry each factor."""

from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.leak.design import Design
from lightning_corrdis.metrics.leak.intervals import Length, ratio_interval
from lightning_corrdis.metrics.leak.units import LENDING

_ROUNDS = 6
_WILD = 3


class Effects:
    """An additive model of standardised latents, robust to wild rows and to uneven noise.

    Attributes:
        coefficients: (functions, latents).
        residuals: (rows, latents).
        noise: (rows, latents): the variance of each value about the model.
        deviations: Each latent's standard deviation, in its own units.
        totals: Each latent's variance, were the factors independent.
        shares: (factors, latents): each factor's part of that.
        errors: The shares' standard errors.
    """

    def __init__(self, codes: FloatArray, design: Design) -> None:
        self.design, self.bases, self.columns = design, design.bases, design.columns
        rows, rank = design.orthonormal.shape
        self._freedom = max(rows - rank - 1, 1)
        latents, self._unclipped, self.deviations = self._tamed(codes)
        coordinates = latents.T @ design.orthonormal
        self.coefficients = design.whitening @ coordinates.T
        self.residuals = latents - (coordinates @ design.orthonormal.T).T
        self.noise = self.noise_of(self.residuals, slice(None))
        self._moments = np.stack([self._length_moments(own) for own in self.columns])
        raw, bias, spread, along = self._moments.transpose(1, 0, 2)
        effects = np.maximum(raw - bias, 0)
        self.totals = effects.sum(0) + (self.residuals**2).sum(0) / self._freedom
        self.totals[self.totals == 0] = 1
        self.shares = effects / self.totals
        by_effect = (4 * along + 2 * spread) / self.totals**2
        self.errors = (1 - self.shares) * np.sqrt(by_effect + 3 * self.shares**2 / design.units)

    def length(self, factor: int, latent: int) -> Length:
        """The variance of a factor's effect on a latent."""
        return Length(*self._moments[factor, :, latent].tolist())

    def curve(self, factor: int, latent: int) -> FloatArray:
        """A factor's effect on a latent, as coefficients of its basis."""
        return self.coefficients[self.columns[factor], latent]

    def noise_of(self, residuals: FloatArray, latents: slice | list[int]) -> FloatArray:
        """Each value's variance: its own squared residual, or the mean where it has few peers."""
        squares, leverage = residuals**2, self.design.leverage[:, None]
        lent = np.minimum(LENDING * leverage, 1)
        own = (1 - lent) / np.maximum(1 - leverage, 0.5)
        pooled = squares.sum(0) / self._freedom
        noise = own * squares
        noise += lent * pooled
        # A wild value with few peers draws the model to itself, and hides part of its residual.
        free = np.maximum(1 - leverage, 0.01)
        np.divide(squares, free**2, out=noise, where=squares > _WILD**2 * free * pooled)
        return noise / self._unclipped[latents] ** 2

    def _length_moments(self, own: slice) -> FloatArray:
        influence, effect = self.design.influence[:, own], self.coefficients[own]
        inflation = self.design.inflation(influence, self.residuals)
        bias = np.einsum("ij,ij->i", influence, influence) @ self.noise * inflation
        shape = self.design.whitening[own] @ self.design.whitening[own].T
        spread = bias**2 * np.sum(shape**2) / (shape.trace() ** 2 or 1)
        along = np.einsum("ij,ij->j", (influence @ effect) ** 2, self.noise) * inflation
        return np.stack([(effect**2).sum(0), bias, spread, along])

    def _tamed(self, codes: FloatArray) -> tuple[FloatArray, ...]:
        """Standardised latents with wild residuals drawn in (Huber), the share kept, and the unit.

        The limit is never under twice the signal, so a rare class or combination is kept whole.
        """
        rows, span = len(codes), self.design.orthonormal
        columns = np.ascontiguousarray(codes.T)
        ordered, outer = np.sort(columns), min(max(2, rows // 200), (rows - 1) // 2)
        low, middle, high = (ordered[:, [place]] for place in (outer, rows // 2, -1 - outer))
        scale = np.where(high > low, high - low, ordered[:, -1:] - ordered[:, :1])
        scale[scale == 0] = 1
        columns = (columns - middle) / scale
        tamed = columns.clip((low - middle) / scale - 1, (high - middle) / scale + 1)
        unclipped, active = np.ones(len(columns)), np.arange(len(columns))
        for _ in range(_ROUNDS):
            values = tamed[active]
            fit = values.mean(1, keepdims=True) + values @ span @ span.T
            residuals = columns[active] - fit
            sizes = np.abs(residuals)
            typical = np.median(sizes[:, :: 1 + rows // 2000], axis=1) / 0.6745
            limit = np.maximum(5 * typical, 2 * fit.std(1))[:, None]
            tamed[active] = fit + residuals.clip(-limit, limit)
            unclipped[active] = np.maximum((sizes <= limit).mean(1), 0.5)
            moved = np.abs(tamed[active] - values).max(1) > 0.05 * limit[:, 0]
            if not (active := active[moved]).size:
                break
        tamed -= tamed.mean(1, keepdims=True)
        deviation = tamed.std(1, keepdims=True)
        units = (scale * deviation)[:, 0]
        return (tamed / np.where(deviation > 1e-12, deviation, np.inf)).T, unclipped, units


CLEAR_SHARE = 0.05
"""A latent holds a factor that would explain this share of it, were the factors independent."""
LARGE_SHARE = 0.2
"""Where no share is clear, a factor is not held once the rows rule this one out."""

MOST_CARRIERS = 12
_MOST_RIVALS = 2
_IMPLIED = 0.5
"""A latent adds nothing if an earlier one tells this share of its curve."""
_POINTS, _LEAST_BLUR = 200, 1e-3


@dataclass(frozen=True)
class Carriers:
    """The latents that carry one factor.

    Attributes:
        groups: For each distinct curve, the latent with the largest share and then its rivals:
            those that it implies, with a share that the rows cannot tell from its own.
        held: Whether the first has a clear share. `None` where the rows are too few to say.
    """

    groups: tuple[tuple[int, ...], ...]
    held: bool | None

    @property
    def latents(self) -> list[int]:
        """The first of each group."""
        return [group[0] for group in self.groups]


def find_carriers(effects: Effects, factor: int) -> Carriers:
    """The latent with the factor's largest share, and any that add another side of the factor.

    An angle on a circle needs two latents, and classes may have one each. A further latent counts
    if it is mostly this factor's, nearly as much so as the first, and tells apart values that
    each earlier one confuses.
    """
    shares, errors = effects.shares[factor], effects.errors[factor]
    order = np.argsort(-shares, kind="stable")
    best = int(order[0])
    held = _held(effects, factor, best)
    if not held:
        return Carriers(((best,),), held)
    strong = order[shares[order] >= max(shares[best] / 2, CLEAR_SHARE)]
    own = (effects.shares.argmax(0) == factor) & (shares > 3 * errors)
    groups: list[tuple[int, ...]] = []
    while strong.size and len(groups) < MOST_CARRIERS:
        leader, others = int(strong[0]), strong[1:]
        implied = _implied(effects, factor, leader, others) > _IMPLIED
        close = shares[leader] - shares[others] < 2 * np.hypot(errors[others], errors[leader])
        groups.append((leader, *others[implied & close][:_MOST_RIVALS].tolist()))
        strong = others[~implied & own[others]]
    return Carriers(tuple(groups), True)


def _implied(effects: Effects, factor: int, leader: int, others: IntArray) -> FloatArray:
    """The share of each other latent's curve that the leader tells, by a line or through noise."""
    basis = effects.bases[factor]
    some = np.unique(basis.mass.cumsum().searchsorted(np.linspace(0, 1, _POINTS + 2)[1:-1]))
    some = some if len(basis.values) > _POINTS else np.arange(len(basis.values))
    mass = basis.mass[some] / basis.mass[some].sum()
    curves = basis.table[some] @ effects.coefficients[effects.columns[factor]][:, [leader, *others]]
    curves -= mass @ curves
    curves /= np.sqrt(np.maximum(mass @ curves**2, 1e-300))
    share, first, rest = effects.shares[factor, leader], curves[:, 0], curves[:, 1:]
    blur = 4 * max((1 - share) / share, _LEAST_BLUR)
    alike = mass * np.exp(-(np.subtract.outer(first, first) ** 2) / blur)
    through_noise = mass @ (rest * (alike @ rest) / alike.sum(1, keepdims=True))
    return np.maximum(((mass * first) @ rest) ** 2, through_noise)


def _held(effects: Effects, factor: int, latent: int) -> bool | None:
    if effects.design.confounded[factor]:
        return None if effects.shares[:, latent].sum() >= LARGE_SHARE else False
    total, tries = float(np.sqrt(effects.totals[latent])), effects.shares.shape[1]
    length, freedom = effects.length(factor, latent), effects.design.freedom
    root, low, high = ratio_interval(length, total, tries=tries, freedom=freedom)
    if root**2 >= CLEAR_SHARE and low**2 > CLEAR_SHARE / 5:
        return True
    return False if high**2 < LARGE_SHARE else None
