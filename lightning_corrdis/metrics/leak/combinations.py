"""The leak into one latent: what the source does alone, and in combination with the target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtrit

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.leak.design import Design
from lightning_corrdis.metrics.leak.effects import Effects
from lightning_corrdis.metrics.leak.intervals import Length, ratio_interval
from lightning_corrdis.metrics.leak.label_error import LabelError
from lightning_corrdis.metrics.leak.pair_leak import LARGE_SHIFT, Direction, Part
from lightning_corrdis.schema import ENTANGLED_ABOVE

_FUNCTIONS_OF_CLASSES, _FUNCTIONS_OF_A_QUANTITY = 9, 4
_MOST_CURVES = 3
BY_CHANCE = 0.002
"""How often a product is taken into the model where the latent has none."""
_LEAST_UNEXPLAINED = 0.05
_RARE = 0.1


@dataclass(frozen=True, eq=False)
class Shapes:
    """A few functions of one factor, whose products with another's are tried.

    Attributes:
        table: (values, functions), orthonormal.
        simple: (functions, count): the curves of the factor's latents, then a straight line.
    """

    table: FloatArray
    simple: FloatArray

    @classmethod
    def of(cls, effects: Effects, factor: int, latents: Sequence[int]) -> "Shapes":
        """The curves that these latents follow, filled up with polynomials."""
        basis = effects.bases[factor]
        most = _FUNCTIONS_OF_A_QUANTITY if basis.smooth else _FUNCTIONS_OF_CLASSES
        ranks = 2 * (basis.mass.cumsum() - basis.mass / 2) - 1
        curves = [effects.curve(factor, latent) for latent in latents[:_MOST_CURVES]]
        line = basis.coefficients(basis.values[:, None] - basis.values.mean())
        simple = np.column_stack([*curves, line])
        simple /= np.maximum(np.linalg.norm(simple, axis=0), 1e-300)
        filling = basis.coefficients(np.polynomial.legendre.legvander(ranks, most)[:, 1:])
        frame = np.linalg.qr(np.hstack([simple, filling]))[0][:, : max(most, len(curves) + 3)]
        return cls(basis.table @ frame, frame.T @ simple)


@dataclass(frozen=True, eq=False)
class Product:
    """One product of two functions in the model: its coefficient, and what it changes.

    Attributes:
        coefficient: Its square is the variance that it would add under independence.
        influence: (rows): the coefficient is this times the latent.
        shift: (functions): what a coefficient of 1 takes from the additive coefficients.
        residuals: (rows): what is left of the latent.
        noise: (rows): their variances.
        values: (rows): the product itself.
    """

    coefficient: float
    influence: FloatArray
    shift: FloatArray
    residuals: FloatArray
    noise: FloatArray
    values: FloatArray


class Combinations:
    """The products of two factors' functions, less what the additive model can imitate."""

    def __init__(self, effects: Effects, pair: tuple[int, int], shapes: Sequence[Shapes]) -> None:
        self._effects, self._pair, self._shapes = effects, pair, shapes
        first, second = (effects.bases[factor].levels for factor in pair)
        width, rows = len(shapes[1].table), len(first)
        cells, self._cell, self._counts = _distinct(first * width + second)
        self._levels = np.divmod(cells, width)
        one, other = (s.table[levels] for s, levels in zip(shapes, self._levels, strict=True))
        self._products = (one[:, :, None] * other[:, None]).reshape(len(cells), -1)
        self._products -= self._counts @ self._products / rows
        self._sum = csr_array((np.ones(rows), self._cell, np.arange(rows + 1))).T
        self._imitated = (self._sum @ effects.design.orthonormal).T @ self._products
        whole = self._products.T @ (self._counts[:, None] * self._products)
        self._gram = whole - self._imitated.T @ self._imitated
        sizes, directions = np.linalg.eigh(self._gram)
        seen = sizes > 1e-7 * rows
        self._whitening = directions[:, seen] / np.sqrt(sizes[seen])
        self._candidates = np.kron(shapes[0].simple, shapes[1].simple)
        # Nearly each row's leverage: rare combinations weigh more in the noise of the sum.
        self._weights = 1 / (self._counts + rows / 400)

    def product(self, latent: int) -> Product | None:
        """The product that explains most of a latent, if that is clearly more than chance."""
        effects, candidates = self._effects, self._candidates
        residuals = effects.residuals[:, latent]
        sizes = np.einsum("ij,ij->j", candidates, self._gram @ candidates)
        sizes[sizes < 1e-3 * len(residuals)] = np.inf
        sums = (self._sum @ residuals) @ self._products @ candidates
        best = int(np.argmax(sums**2 / sizes))
        least = ndtri(BY_CHANCE / len(sizes)) ** 2
        if sums[best] ** 2 / sizes[best] <= least * effects.noise[:, latent].mean() + 1e-9:
            return None
        direction, coefficient = candidates[:, best], sums[best] / sizes[best]
        values = (self._products @ direction)[self._cell]
        imitated = self._imitated @ direction
        own = values - effects.design.orthonormal @ imitated
        influence, left = own / sizes[best], residuals - coefficient * own
        noise = effects.noise_of(left[:, None], [latent])[:, 0]
        if subjects := effects.design.subjects:
            least = stdtrit(subjects.freedom, BY_CHANCE / len(sizes)) ** 2
            least *= subjects.inflation(influence[:, None], left[:, None])[0]
        if coefficient**2 <= least * influence**2 @ noise:
            return None
        shift = effects.design.whitening @ imitated
        return Product(coefficient, influence, shift, left, noise, values)

    def remainder(
        self, residuals: FloatArray, noise: FloatArray, taken: int, source: int
    ) -> Length:
        """The variance that all other products add, measured where the rows are.

        Nothing is carried over to combinations that never occur. To undo the correlation, it is
        divided by the share of `source` that its partner leaves free.

        Args:
            residuals: Of one latent (rows).
            noise: Their variances.
            taken: How many products the model has already.
            source: The factor that moves the latent.
        """
        rows, count = len(residuals), self._whitening.shape[1] - taken
        if count < 1:
            return Length(0.0, 0.0, 0.0, 0.0)
        scores = (self._sum @ residuals) @ self._products @ self._whitening
        scale = 1 / (rows * self._unexplained(self._pair.index(source)))
        each = scale * self._weights @ (self._sum @ noise) / (self._weights @ self._counts)
        if subjects := self._effects.design.subjects:
            own = self._products[self._cell] - self._effects.design.orthonormal @ self._imitated
            each *= subjects.inflation(own @ self._whitening, residuals[:, None])[0]
        raw = scale * scores @ scores
        return Length(raw, count * each, count * each**2, raw * each)

    def _unexplained(self, side: int) -> float:
        """The share of a factor's first curve that its partner does not explain."""
        own = self._shapes[side].table[self._levels[side], 0]
        partner = self._shapes[1 - side].table[self._levels[1 - side]]
        explained = np.sum(((self._counts * own) @ partner / self._counts.sum()) ** 2)
        return max(1 - float(explained), _LEAST_UNEXPLAINED)


def _distinct(numbers: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """`np.unique` with the inverse and the counts, without a sort where the numbers are small."""
    if numbers.max() > 4 * len(numbers):
        return np.unique(numbers, return_inverse=True, return_counts=True)
    counts = np.bincount(numbers)
    return np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[numbers], counts[counts > 0]


_TRIES_FOR_A_PRODUCT = 10
"""A product is in the model because it looked large, so the low end must allow for that."""


def leak_into(
    effects: Effects, combinations: Combinations, source: int, target: int, latent: int, tries: int
) -> Direction:
    """√(V_source + V_both) / √V_target, of the variances that a latent has under independence.

    Args:
        effects: The additive model.
        combinations: The products of the two factors.
        source: The factor that leaks, by its place in `effects`.
        target: The factor that is held fixed.
        latent: One of its latents.
        tries: Among how many latents this one's leak may be picked as the largest.
    """
    places = np.r_[effects.columns[target], effects.columns[source]]
    estimate, influence = effects.coefficients[places, latent], effects.design.influence.T[places]
    residuals, noise = effects.residuals[:, latent], effects.noise[:, latent]
    change = np.eye(len(places))
    if product := combinations.product(latent):
        # Taking a product in moves the other coefficients by what they had imitated of it.
        change = np.eye(len(places) + 1)
        change[:-1, -1] = -product.shift[places]
        estimate = change @ np.append(estimate, product.coefficient)
        influence = np.vstack([influence, product.influence])
        residuals, noise, tries = product.residuals, product.noise, tries * _TRIES_FOR_A_PRODUCT
    design, size = effects.design, len(effects.curve(target, latent))
    for block in np.split(influence, [size, len(places)]) if design.subjects else ():
        block *= np.sqrt(design.inflation(block.T, residuals[:, None])) if len(block) else 1
    scaled = np.multiply(influence, np.sqrt(noise), out=influence)
    covariance = change @ (scaled @ scaled.T) @ change.T

    held, free = slice(0, size), slice(size, None)
    curve, moved, alone = estimate[held], estimate[free], estimate[size : len(places)]
    rest = combinations.remainder(residuals, noise, int(bool(product)), source)
    top = Length.of(moved, covariance[free, free]) + rest
    own = Length.of(curve, covariance[held, held])
    bottom = np.sqrt(own.square or 1e-12)

    first, second = effects.bases[target], effects.bases[source]
    by_target, by_source = (
        (first.table @ curve)[first.levels],
        (second.table @ alone)[second.levels],
    )
    # The factors' own deviations are estimates too, which counts where a class is rare.
    by_rows = np.var(by_target**2 / (own.raw or 1) - by_source**2 / (top.raw or 1))
    error = np.sqrt(own.along / (own.raw or 1) + by_rows / 4 / design.units * own.square)
    together = curve @ covariance[held, free] @ moved
    correlation = np.clip(together / (error * np.sqrt(own.raw * top.along) or 1), -0.99, 0.99)
    parts = (moved @ change[free] @ scaled) ** 2
    parts = design.subjects.sum @ parts if design.subjects else parts
    freedom = min(1 + parts.sum() ** 2 / (parts @ parts or 1), design.freedom)
    leak, low, high = ratio_interval(top, bottom, error, correlation, tries, freedom)
    combined = moved @ moved - alone @ alone + rest.square
    share = float(min(combined / (top.square or 1), 1))
    follows = bool(by_target @ by_source > 0)

    gap = (np.ptp(first.table @ curve) if len(first.values) == 2 else 2 * bottom) or 1
    by_class = covariance[size : len(places), size : len(places)]
    rare, contrast = _rarest(design, source, alone / gap, by_class / gap**2, tries, freedom)
    if rare:  # The gap is an estimate too.
        rare = replace(rare, low=rare.low / (1 + 2 * error / bottom))
    survives = design.exact
    if not survives and (leak > ENTANGLED_ABOVE or (rare and rare.size > LARGE_SHIFT)):
        bound = LabelError.bound(effects, source, target, latent, residuals)
        along, least = bound.leaves(alone, max(top.square - combined, 0), combined)
        sure = along > bound.margin or least / bottom > (leak - low) * bound.scale
        survives = sure and least > ENTANGLED_ABOVE * (bottom + np.linalg.norm(bound.shift))
        if rare and not survives:
            least = rare.size - max(float(contrast @ bound.shift / gap), 0)
            survives = least > max(LARGE_SHIFT, (rare.size - rare.low) * bound.scale)
    return Direction(source, target, latent, leak, low, high, share, follows, bool(survives), rare)


def _rarest(
    design: Design,
    source: int,
    effect: FloatArray,
    covariance: FloatArray,
    tries: int,
    freedom: float,
) -> tuple[Part | None, FloatArray]:
    """The rare class of the source that is most clearly shifted, and the contrast that shows it.

    A leak weighs a class by its share of the rows, so it is small however far a rare one lies.
    """
    basis = design.bases[source]
    if basis.smooth or not len(rare := np.flatnonzero((mass := basis.mass) < _RARE)):
        return None, effect
    contrasts = basis.table[rare] / (1 - mass[rare, None])
    shifts, errors = contrasts @ effect, np.einsum("ij,ij->i", contrasts @ covariance, contrasts)
    peers = np.clip(mass[rare] * design.units - 1, 1, freedom)
    margins = -stdtrit(peers, 0.0125 / (tries * len(rare))) * np.sqrt(np.maximum(errors, 0))
    best = int(np.argmax(np.abs(shifts) - margins))
    size, margin, value = abs(float(shifts[best])), float(margins[best]), basis.values[rare[best]]
    found = Part(design.factors[source], value, value, size, max(size - margin, 0), size + margin)
    return found, np.sign(shifts[best]) * contrasts[best]
