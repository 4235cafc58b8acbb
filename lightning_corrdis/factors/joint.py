"""How factors occur together: joint distributions to draw from, and measures of dependence."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import FactorSpace, find_factor, find_pair

Kernel = Literal["gaussian", "band"]
Pair = tuple[int, int]
Widths = float | Sequence[float] | None
PairNames = Sequence[str] | Sequence[Sequence[str]]


def gaussian_table(rows: int, columns: int, sigma: float) -> FloatArray:
    """The paper's weights exp(-(u1 - u2)² / 2σ²), with both factors scaled to [0, 1].

    >>> gaussian_table(2, 3, 0.5).round(3)
    array([[1.   , 0.607, 0.135],
           [0.135, 0.607, 1.   ]])
    """
    distance = np.subtract.outer(np.linspace(0, 1, rows), np.linspace(0, 1, columns))
    return np.exp(-0.5 * (distance / sigma) ** 2)


def band_table(rows: int, columns: int, sigma: float) -> FloatArray:
    """The weights that the paper's code samples: a blurred line, uniform from σ = 1."""
    if sigma >= 1:
        return np.full((rows, columns), 255.0)
    try:
        import cv2
    except ImportError:
        raise CorrdisError(
            "the band kernel needs OpenCV: pip install opencv-python-headless, "
            "or use the gaussian kernel"
        ) from None
    side = min(rows, columns)
    table = np.zeros((rows, columns), np.uint8)
    cv2.line(table, (0, 0), (columns, rows), (255,), math.ceil(sigma * side))
    blur = (side // 4) | 1
    return np.asarray(cv2.GaussianBlur(table, (blur, blur), 0), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Joint:
    """How the factors of a space occur together.

    Attributes:
        space: The factors.
        pairs: The pairs that are correlated, or only named for scoring.
        tables: For each pair, its weights (first factor, second factor). Empty where the data
            are taken as they are.
        kernel: What made the tables: "gaussian", "band", "table", or `None`.
        sigma: The kernel's width, or each pair's where they differ.
    """

    space: FactorSpace
    pairs: tuple[Pair, ...] = ()
    tables: tuple[FloatArray, ...] = ()
    kernel: str | None = None
    sigma: float | list[float] | None = None

    @classmethod
    def named(
        cls,
        space: FactorSpace,
        pair: PairNames | None = None,
        sigma: Widths = None,
        kernel: Kernel = "gaussian",
        *,
        invert: bool = False,
        confounder: str | None = None,
        table: ArrayLike | None = None,
    ) -> "Joint":
        """Correlate factors by name.

        Args:
            space: The factors.
            pair: Two factors, or a list of such pairs.
            sigma: The kernel's width: smaller is more correlated, and `inf` is independent.
                `None` names the pairs without correlating them. A list has one for each pair.
            kernel: The paper's formula, or the band that its code draws.
            invert: Correlate negatively, by reversing the second factor of each pair.
            confounder: A factor to pair with every other one.
            table: Weights (first factor, second factor) of the one pair, in the kernel's place.
        """
        widths = [] if sigma is None else [*map(float, np.ravel(sigma))]
        if not all(width > 0 for width in widths):
            raise CorrdisError(f"sigma must be above 0, but is {sigma}: use .inf for independence")
        if kernel not in ("gaussian", "band"):
            raise CorrdisError(f"unknown kernel {kernel!r}: choose gaussian or band")
        pairs = _find_pairs(space, pair, confounder)
        if table is not None:
            tables = [_checked(table, space, pairs)]
        elif pairs and sigma is not None:
            draw = band_table if kernel == "band" else gaussian_table
            if len(widths) not in (1, len(pairs)):
                raise CorrdisError(
                    f"there are {len(widths)} values of sigma for {len(pairs)} pairs: "
                    "give one for all, or one for each"
                )
            each = zip(pairs, itertools.cycle(widths))
            tables = [draw(space.sizes[a], space.sizes[b], width) for (a, b), width in each]
        else:
            return cls(space, pairs)
        width = widths[0] if len(set(widths)) == 1 else widths
        origin = (kernel, width) if table is None else ("table", None)
        return cls(space, pairs, tuple(t[:, ::-1] if invert else t for t in tables), *origin)

    @property
    def columns(self) -> list[int]:
        """The factors that belong to a pair."""
        return sorted({factor for pair in self.pairs for factor in pair})

    @property
    def width(self) -> str:
        """σ in words."""
        return f"σ = {', '.join(f'{width:g}' for width in np.ravel(self.sigma or ()))}"

    @property
    def pair_names(self) -> list[list[str]]:
        """The pairs, by name."""
        return [[self.space.names[factor] for factor in pair] for pair in self.pairs]

    def weights(self, factors: IntArray) -> FloatArray:
        """Unnormalised probabilities (...) of factor values (..., factors)."""
        weights = np.ones(factors.shape[:-1])
        for (first, second), table in zip(self.pairs, self.tables, strict=False):
            weights *= table[factors[..., first], factors[..., second]]
        return weights


def _find_pairs(
    space: FactorSpace, pair: PairNames | None, confounder: str | None
) -> tuple[Pair, ...]:
    several = pair is not None and all(not isinstance(entry, str) for entry in pair)
    listed = [] if pair is None else list(pair) if several else [pair]
    try:
        pairs = [find_pair(names, space.names) for names in listed]  # type: ignore[arg-type]
    except CorrdisError as error:
        raise CorrdisError(f"{error} (--data.pair takes [first,second], or null)") from None
    if len({frozenset(found) for found in pairs}) < len(pairs):
        raise CorrdisError(f"a pair is listed twice in {pair}: name each once")
    if confounder is not None:
        cause = find_factor(confounder, space.names)
        linked = {factor for found in pairs if cause in found for factor in found} | {cause}
        pairs += [(cause, other) for other in range(len(space)) if other not in linked]
    for factor in {factor for found in pairs for factor in found}:
        if space.sizes[factor] < 2:
            raise CorrdisError(f"{space.names[factor]!r} has one value only: pair another factor")
    return tuple(pairs)


def _checked(table: ArrayLike, space: FactorSpace, pairs: Sequence[Pair]) -> FloatArray:
    if len(pairs) != 1:
        raise CorrdisError("a joint table describes one pair: name exactly one with it")
    first, second = pairs[0]
    shape = (space.sizes[first], space.sizes[second])
    with suppress(ValueError):
        weights = np.asarray(table, dtype=np.float64)
        fit = weights.shape == shape and np.isfinite(weights).all()
        if fit and weights.min() >= 0 and weights.any():
            return weights
    raise CorrdisError(
        f"the joint table must have {shape[0]} rows ({space.names[first]}) of {shape[1]} "
        f"({space.names[second]}) finite weights: give those, none negative and not all 0"
    )


def cells(factors: Array) -> IntArray:
    """Number the distinct rows of class indices (rows, factors) from 0.

    >>> cells(np.array([[1, 5], [0, 2], [1, 5]]))
    array([1, 0, 1])
    """
    numbers = np.zeros(len(factors), np.int64)
    for column in factors.T.astype(np.int64):
        combined = numbers * (column.max() + 1) + column
        numbers = (np.cumsum(np.bincount(combined) > 0) - 1)[combined]
    return numbers


def pearson_matrix(values: Array, weights: FloatArray | None = None) -> FloatArray:
    """Pearson's r (factors, factors) of values (rows, factors); 0 for a constant factor.

    Each pair's r comes from the rows where neither value is NaN, and is NaN if there are none.
    """
    if (missing := np.isnan(values)).any():
        r = np.full((values.shape[1],) * 2, np.nan)
        for a, b in itertools.combinations_with_replacement(range(len(r)), 2):
            rows = ~(missing[:, a] | missing[:, b])
            kept = None if weights is None else weights[rows]
            if rows.sum() > 1 and (kept is None or kept.any()):
                r[a, b] = r[b, a] = pearson_matrix(values[rows][:, [a, b]], kept)[0, 1]
        return r
    covariance = np.atleast_2d(np.cov(values, rowvar=False, aweights=weights, ddof=0))
    spread = np.sqrt(np.diag(covariance))
    scale = np.outer(spread, spread)
    return np.divide(covariance, scale, out=np.zeros_like(scale), where=scale > 0)


def likelihood_gap(factors: Array, weights: FloatArray | None = None) -> float:
    """The total correlation of class indices (rows, factors), in nats.

    It is the least log-likelihood that a disentangled model with a factorised prior gives up
    (Träuble et al., 2021, Proposition 1).

    >>> round(likelihood_gap(np.array([[0, 0], [1, 1]])), 4)
    0.6931
    """

    def entropy(columns: Array) -> float:
        mass = np.bincount(cells(columns), weights)
        shares = mass[mass > 0] / mass.sum()
        return float(-shares @ np.log(shares))

    apart = sum(entropy(factors[:, [column]]) for column in range(factors.shape[1]))
    return max(apart - entropy(factors), 0.0)


def cramers_v(first: Array, second: Array) -> float:
    """The association of two columns of class indices, from 0 to 1, whatever their order.

    The value that chance alone would give is taken off (Bergsma, 2013). Rows with a negative
    index, which marks a missing label, are left out.

    >>> round(cramers_v(np.arange(900) % 3, (np.arange(900) + 1) % 3), 3)
    1.0
    """
    if not (known := (first >= 0) & (second >= 0)).all():
        return cramers_v(first[known], second[known]) if known.any() else 0.0
    first, second = cells(first[:, None]), cells(second[:, None])
    sizes, count = np.array([first.max() + 1, second.max() + 1]), len(first)
    if sizes.min() < 2 or sizes.max() >= count:
        return 0.0
    table = np.bincount(first * sizes[1] + second, minlength=sizes.prod()).reshape(sizes)
    phi = (table**2 / np.outer(table.sum(1), table.sum(0))).sum() - 1
    by_chance = (sizes - 1).prod() / (count - 1)
    span = (sizes - (sizes - 1) ** 2 / (count - 1)).min() - 1
    return float(np.sqrt(min(max(phi - by_chance, 0) / span, 1)))
