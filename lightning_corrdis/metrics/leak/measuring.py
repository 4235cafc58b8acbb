"""The conditional leak: with a factor held fixed, does its latent still move with another?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.leak.combinations import Combinations, Shapes, leak_into
from lightning_corrdis.metrics.leak.design import Design, Labelled
from lightning_corrdis.metrics.leak.effects import (
    CLEAR_SHARE,
    MOST_CARRIERS,
    Effects,
    find_carriers,
)
from lightning_corrdis.metrics.leak.pair_leak import Direction, Leaks, PairLeak
from lightning_corrdis.metrics.leak.parts import Parts
from lightning_corrdis.schema import ENTANGLED_ABOVE, SEPARATE_BELOW

_ENDS = ("leak", "low", "high")
_COMBINED = 0.25
"""From this share of a squared leak, it matters whose combination with the target brings it."""


def conditional_leak(
    codes: ArrayLike,
    factors: ArrayLike,
    *,
    continuous: Sequence[bool] | None = None,
    ordered: Sequence[bool] | None = None,
    pairs: Sequence[tuple[int, int]] | None = None,
    subjects: ArrayLike | None = None,
    exact_labels: bool = False,
) -> Leaks:
    """Return the leak between each two factors, with its 95% interval and a verdict.

    For a latent a + λ·b or a + λ·a·b of standardised factors it is λ, whatever their correlation
    and the noise are. Leave copies of a row out.

    Args:
        codes: (rows, latents).
        factors: (rows, factors), with NaN for a missing label.
        continuous: For each factor, whether it is a quantity. By default none is.
        ordered: For each factor, whether its classes have an order. By default all have.
        pairs: The pairs of columns to judge; by default all.
        subjects: (rows,) whose row each is. One subject's rows are one observation.
        exact_labels: Whether the labels have no errors. If they may, a leak that those could
            explain is undecided.

    >>> rng = np.random.default_rng(0)
    >>> a = rng.integers(2, size=3000)
    >>> b = a ^ (rng.random(3000) < 0.1)
    >>> codes = np.c_[a + 0.5 * b, b] + 0.05 * rng.normal(size=(3000, 2))
    >>> found = conditional_leak(codes, np.c_[a, b])[0, 1]
    >>> found.verdict, round(found.leak, 1)
    ('entangled', 0.5)
    """
    table = Labelled(codes, factors, pairs, continuous, ordered, subjects, exact_labels)

    @lru_cache(2)
    def regression(design: Design) -> _Regression:
        return _Regression(table.codes[design.rows], design)

    def measure(pair: tuple[int, int], thorough: bool = False) -> PairLeak:
        design = table.design_for(pair, thorough)
        found = regression(design).judge(pair) if design.covers(pair) else PairLeak(pair)
        return replace(found, **table.evidence(design, pair))

    def judge(pair: tuple[int, int]) -> PairLeak:
        found = measure(pair)
        if found.loose:
            # The few rows that label another factor may show it to be the cause, or to hide one.
            check = measure(pair, thorough=True)
            if check.directions and (check.high < found.low or check.low > found.high):
                return check
        return found

    return Leaks(tuple(map(judge, table.pairs)), table.count)


def score_leak(
    scores: ArrayLike,
    factors: ArrayLike,
    target: int,
    source: int,
    **options: Any,
) -> Direction | None:
    """Return the leak of `source` into scores (rows, scores) that are meant to tell `target`.

    No latent is chosen: the scores stand for the target however little of it they hold, and the
    one that leaks most counts. `None` where the rows cannot tell the two factors apart, or no
    score follows the target at all. The `options` are those of `conditional_leak`.
    """
    pair = target, source
    table = Labelled(scores, factors, [pair], **options)
    design = table.design_for(pair)
    if not design.covers(pair) or design.confounds(pair):
        return None
    return leak_into_scores(Effects(table.codes[design.rows], design), design.places(pair))


def leak_into_scores(effects: Effects, own: tuple[int, int]) -> Direction | None:
    """`score_leak`, from the regression and the places of the target and the source in it."""
    if not effects.shares[own[0]].any():
        return None
    strongest = [np.argsort(-effects.shares[factor]).tolist() for factor in own]
    shapes = [Shapes.of(effects, *each) for each in zip(own, strongest, strict=True)]
    groups = [(score,) for score in strongest[0][:MOST_CARRIERS] if effects.shares[own[0], score]]
    return _largest(effects, Combinations(effects, own, shapes), *own[::-1], groups, len(groups))


def pair_part(
    latent: FloatArray,
    factors: ArrayLike,
    pair: tuple[int, int],
    **options: Any,
) -> tuple[IntArray, FloatArray]:
    """Return the rows that judge a pair, and one standardised latent less the others' effects."""
    table = Labelled(latent[:, None], factors, [pair], **options)
    design = table.design_for(pair)
    effects = Effects(table.codes[design.rows], design)
    own = [(design.bases[place], effects.curve(place, 0)) for place in design.places(pair)]
    return design.rows, effects.residuals[:, 0] + sum((b.table @ c)[b.levels] for b, c in own)


class _Regression:
    """The effects of some factors on the latents, and what follows for any two of them."""

    def __init__(self, codes: FloatArray, design: Design) -> None:
        self.codes, self.effects = codes, (effects := Effects(codes, design))
        self.carriers = [find_carriers(effects, factor) for factor in range(len(design.factors))]
        self.shapes = [Shapes.of(effects, f, own.latents) for f, own in enumerate(self.carriers)]
        self.parts = Parts(codes, effects)

    def judge(self, pair: tuple[int, int]) -> PairLeak:
        """The leak between two of the table's columns."""
        effects, design = self.effects, self.effects.design
        own = design.places(pair)
        carriers = [self.carriers[factor] for factor in own]
        found = PairLeak(
            pair,
            latents=tuple(tuple(each.latents) for each in carriers),
            held=tuple(each.held for each in carriers),
            shares=tuple(float(effects.shares[factor].max()) for factor in own),
        )
        if design.confounds(pair) or not any(found.held):
            return found
        combinations = self._combinations(effects, own)
        tries = sum(len(each.groups) for each in carriers)
        directions = [
            self._or_in_parts(self._direction(combinations, source, target, tries), source, target)
            for (target, source), each in zip((own, own[::-1]), carriers, strict=True)
            if each.held
        ]
        both = (effects.shares[[*own]] - 2 * effects.errors[[*own]] > 2 * CLEAR_SHARE).all(0)
        mixed = {*np.flatnonzero(both).tolist()} - {*found.latents[0], *found.latents[1]}
        return replace(found, directions=tuple(directions), mixed=tuple(sorted(mixed)))

    def _direction(
        self, combinations: Combinations, source: int, target: int, tries: int
    ) -> Direction:
        """The leak, less what a factor that goes with the source does together with the target."""
        effects, groups, pair = self.effects, self.carriers[target].groups, (target, source)
        found = _largest(effects, combinations, source, target, groups, tries)
        if found.high < SEPARATE_BELOW or found.combined < _COMBINED:
            return found
        own = combinations.product(found.latent)
        left = effects.residuals[:, found.latent] if own is None else own.residuals
        rivals = [
            self._combinations(effects, (target, other)).product(found.latent)
            for other in effects.design.correlated_with(source)
            if other != target
        ]
        least = _COMBINED * found.leak**2 * effects.length(target, found.latent).square
        large = [p for p in rivals if p and p.coefficient**2 > least]
        better = [p.values for p in large if p.residuals @ p.residuals < left @ left]
        if not better or not (design := effects.design.with_terms(np.column_stack(better))).fits:
            return found
        latents = [latent for group in groups for latent in group]
        effects = Effects(self.codes[:, latents], design)
        places = [[latents.index(latent) for latent in group] for group in groups]
        found = _largest(effects, self._combinations(effects, pair), source, target, places, tries)
        return replace(found, latent=latents[found.latent])

    def _or_in_parts(self, found: Direction, source: int, target: int) -> Direction:
        """The leak within the parts of a third factor, where that is clearly the larger."""
        for latent in self.carriers[target].latents:
            own = self.parts.leak(source, target, latent, self.shapes[source], found.leak)
            if own and own.part and own.part.low > max(found.high, ENTANGLED_ABOVE):
                ends = {end: max(getattr(found, end), getattr(own, end)) for end in _ENDS}
                survives = own.survives or (found.clear and found.survives)
                where: dict[str, Any] = {"latent": latent, "part": own.part, "steady": own.steady}
                found = replace(found, **ends, **where, survives=survives)
        return found

    def _combinations(self, effects: Effects, pair: tuple[int, int]) -> Combinations:
        return Combinations(effects, pair, [self.shapes[factor] for factor in pair])


def _largest(
    effects: Effects,
    combinations: Combinations,
    source: int,
    target: int,
    groups: Sequence[Sequence[int]],
    tries: int,
) -> Direction:
    """The largest leak into the target's latents, with an interval over any rival choices."""
    found = []
    for group in groups:
        rivals = [leak_into(effects, combinations, source, target, z, tries) for z in group]
        low, high = min(rival.low for rival in rivals), max(rival.high for rival in rivals)
        found.append(replace(rivals[0], low=low, high=high))
    return replace(
        max(found, key=lambda direction: direction.leak),
        source=effects.design.factors[source],
        target=effects.design.factors[target],
        low=max(direction.low for direction in found),
        high=max(direction.high for direction in found),
        survives=any(each.survives for each in [d for d in found if d.clear] or found),
        rare=max((d.rare for d in found if d.rare), key=lambda rare: rare.low, default=None),
    )
