"""Find the latents that carry a factor."""

from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.leak.effects import Effects
from lightning_corrdis.metrics.leak.intervals import ratio_interval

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
    root, low, high = ratio_interval(effects.length(factor, latent), total, tries=tries)
    if root**2 >= CLEAR_SHARE and low**2 > CLEAR_SHARE / 5:
        return True
    return False if high**2 < LARGE_SHARE else None
