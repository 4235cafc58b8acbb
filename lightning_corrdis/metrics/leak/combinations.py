"""What a pair's combinations do to a latent, beyond what each factor does alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.leak.effects import Effects
from lightning_corrdis.metrics.leak.intervals import Length

_FUNCTIONS_OF_CLASSES, _FUNCTIONS_OF_A_QUANTITY = 9, 4
_MOST_CURVES = 3
_BY_CHANCE = 0.002
"""How often a product is taken into the model where the latent has none."""
_LEAST_UNEXPLAINED = 0.05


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
        least = ndtri(_BY_CHANCE / len(sizes)) ** 2
        if sums[best] ** 2 / sizes[best] <= least * effects.noise[:, latent].mean() + 1e-9:
            return None
        direction, coefficient = candidates[:, best], sums[best] / sizes[best]
        values = (self._products @ direction)[self._cell]
        imitated = self._imitated @ direction
        own = values - effects.design.orthonormal @ imitated
        influence, left = own / sizes[best], residuals - coefficient * own
        noise = effects.noise_of(left[:, None], [latent])[:, 0]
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
