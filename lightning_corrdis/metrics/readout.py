"""Could any linear read-out tell two factors apart? The angle between what each does to a code."""

import itertools
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, cholesky, solve_triangular

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.checks import standardized
from lightning_corrdis.metrics.leak.design import Design, Labelled
from lightning_corrdis.metrics.leak.effects import CLEAR_SHARE, LARGE_SHARE, Effects
from lightning_corrdis.metrics.leak.measuring import leak_into_scores
from lightning_corrdis.metrics.leak.pair_leak import Evidence
from lightning_corrdis.schema import Word
from lightning_corrdis.streams import Stream

WIDE = 64
"""From this many dimensions, a code has too few rows to be whitened."""

_FARTHEST = 2
"""A row is drawn in to so many times the distance within which all but a few rows lie."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Call it on codes (rows, latents) to centre and scale them.

    A narrow code is whitened, so that no rotation matters either. A wide one has too few
    rows for that, and each of its dimensions is standardised.
    """

    centre: FloatArray
    scale: FloatArray
    """(latents), or a matrix (latents, rank)."""
    reach: float

    @classmethod
    def of(cls, codes: FloatArray) -> "Frame":
        """The frame in which these rows have a mean of 0, and a variance of 1 on average."""
        frame = cls._plain(codes)
        for _ in range(3):  # A wild row moves the centre, and hides behind the scale that it sets.
            distances = np.linalg.norm(frame(codes), axis=1)
            reach = _FARTHEST * float(np.sort(distances)[::-1][: 3 + len(codes) // 500][-1])
            if not reach or (tame := distances <= reach).all():
                break
            codes = codes[tame]
            frame = cls._plain(codes)
        return cls(frame.centre, frame.scale, reach or np.inf)

    @classmethod
    def _plain(cls, codes: FloatArray) -> "Frame":
        centre, spread = codes.mean(0), np.where(np.ptp(codes, axis=0) > 0, codes.std(0), 0)
        scale = 1 / np.where(spread > 0, spread, np.inf)
        if codes.shape[1] >= WIDE or not spread.any():
            return cls(centre, scale, np.inf)
        units = np.diag(scale)
        standard = (codes - centre) @ units
        sizes, directions = np.linalg.eigh(standard.T @ standard / len(codes))
        kept = sizes > 1e-9 * sizes.max()
        return cls(centre, units @ directions[:, kept] / np.sqrt(sizes[kept]), np.inf)

    def __call__(self, codes: FloatArray) -> FloatArray:
        framed = codes - self.centre
        if self.scale.ndim == 1:
            framed *= self.scale
        else:
            framed = framed @ self.scale
        if self.reach < np.inf:
            distances = np.sqrt(np.einsum("ij,ij->i", framed, framed))
            framed *= (self.reach / np.maximum(distances, self.reach))[:, None]
        return framed


ENTANGLED_BELOW, SEPARATE_ABOVE = 25.0, 20.0
_DRAWS, _MOST_DIRECTIONS = 200, 12
_SPARE_LATENTS = 10
_MINOR = 0.1
"""A direction is left out if the factor moves the code along it by under this share of its most."""


@dataclass(frozen=True)
class Angle(Evidence):
    """The smallest angle between two factors' effects on a code, in units of its other variation.

    A read-out of one factor that ignores the other keeps the sine of it, as a share of its signal.

    Attributes:
        pair: Their columns.
        degrees: From 0, where they move the code alike, to 90. NaN unless both are held.
        low: The low end of the 95% interval.
        high: The high end.
        label_error: Whether it would be entangled with exact labels, but wrong ones explain it too.
    """

    pair: tuple[int, int]
    degrees: float = np.nan
    low: float = 0.0
    high: float = 90.0
    label_error: bool = False

    @property
    def verdict(self) -> Word:
        """Entangled if the interval lies under 25°, and separate if it lies above 20°."""
        if self.unsettled or self.label_error:
            return "undecided"
        if False in self.held:
            return "not_held"
        if self.high < ENTANGLED_BELOW:
            return "entangled"
        return "separate" if self.low > SEPARATE_ABOVE else "undecided"


def effect_angles(codes: ArrayLike, factors: ArrayLike, **options: Any) -> list[Angle]:
    """Return the angle of each pair. The arguments are those of `conditional_leak`.

    >>> rng = np.random.default_rng(0)
    >>> factors = rng.integers(2, size=(4000, 2))
    >>> codes = factors @ [[9, 0, 0], [9, 9, 0]] + rng.normal(size=(4000, 3))
    >>> round(effect_angles(codes, factors)[0].degrees / 5) * 5
    45
    """
    table = Labelled(codes, factors, **options)

    @lru_cache(2)
    def geometry(design: Design) -> _Geometry:
        return _Geometry(table.codes[design.rows], design)

    def angle(pair: tuple[int, int]) -> Angle:
        design = table.design_for(pair)
        known = design.covers(pair) and not design.confounds(pair)
        found = geometry(design).angle(pair) if known else Angle(pair)
        return replace(found, **table.evidence(design, pair))

    return list(map(angle, table.pairs))


def is_spread(codes: ArrayLike, factors: ArrayLike, **options: Any) -> bool:
    """Whether most factors move many more latents than they have directions, as in an embedding.

    A latent of noise counts for nothing. The arguments are those of `conditional_leak`.
    """
    table = Labelled(codes, factors, **options)
    if table.codes.shape[1] <= _SPARE_LATENTS:
        return False
    if not (design := table.design_for(table.pairs[0])).fits:
        return table.codes.shape[1] >= WIDE
    latents = table.codes[design.rows]
    latents = standardized(latents, latents)
    effects = design.influence.T @ latents
    latents -= design.orthonormal @ (design.orthonormal.T @ latents)
    noise, spread = np.einsum("ij,ij->j", latents, latents) / len(latents), []
    totals = np.maximum((effects**2).sum(0) + noise, 1e-12)
    for own in design.columns:
        influence = design.influence[:, own]
        chance = np.sum(influence**2) * noise * design.inflation(influence, latents)
        shares = ((effects[own] ** 2).sum(0) - chance) / totals
        if shares.sum() > CLEAR_SHARE:
            sizes = np.linalg.svd(effects[own] / np.sqrt(totals), compute_uv=False) ** 2
            directions = min(_effective(sizes), 2 * _MOST_DIRECTIONS)
            spread.append(_effective(shares) - directions > _SPARE_LATENTS)
    return bool(spread) and 2 * sum(spread) >= len(spread)


def _effective(sizes: FloatArray) -> float:
    """How many equal sizes would be as concentrated as these."""
    return float(sizes.sum() ** 2 / (sizes @ sizes))


class _Geometry:
    """The inner products of the factors' effects, with the noise's part taken out."""

    def __init__(self, codes: FloatArray, design: Design) -> None:
        self._design, codes = design, Frame.of(codes)(codes)
        effects = design.influence.T @ codes
        residuals = codes
        residuals -= codes.mean(0) + design.orthonormal @ (design.orthonormal.T @ codes)
        subjects = design.subjects
        self._who = subjects.of_rows if subjects else np.arange(len(codes))
        leverage = subjects.leverage[self._who] if subjects else design.leverage
        residuals /= np.sqrt(np.maximum(1 - leverage, 0.05))[:, None]
        self._gram = np.zeros((len(effects),) * 2)
        self._along = np.empty((len(codes), len(effects)))
        # A covariance flatters the rows that it was fitted on, so each half is seen by the other's.
        shuffled = np.array_split(Stream.LEAK.rng().permutation(design.units), 2)
        halves = [np.flatnonzero(np.isin(self._who, half)) for half in shuffled]
        for fitting, seen in itertools.permutations(halves):
            root = _root_of_covariance(residuals[fitting])
            signal, noise = (
                solve_triangular(root, part.T, lower=True, check_finite=False).T
                for part in (effects, residuals[seen])
            )
            self._gram += signal @ signal.T / 2 - self._by_chance(seen, noise)
            self._along[seen] = noise @ signal.T
        self._found = [self._directions(columns) for columns in design.columns]

    def angle(self, pair: tuple[int, int]) -> Angle:
        """The angle between two columns' effects."""
        design = self._design
        own = design.places(pair)
        held, frames = zip(*(self._found[factor] for factor in own), strict=True)
        if not all(held):
            return Angle(pair, held=held)
        places, frame = np.r_[*(design.columns[factor] for factor in own)], block_diag(*frames)
        gram = frame.T @ self._gram[np.ix_(places, places)] @ frame
        cosines = _cosines(gram, frames[0].shape[1])
        draws = _cosines(gram + self._errors(places, frame), frames[0].shape[1])
        doubt = np.quantile(np.linalg.norm(draws - cosines, 2, axis=(1, 2)), 0.97)
        ends = np.linalg.norm(cosines, 2) + doubt * np.array([0, 1, -1])
        degrees, low, high = np.degrees(np.arccos(ends.clip(0, 1))).tolist()
        in_doubt = high < ENTANGLED_BELOW and not design.exact
        label_error = in_doubt and not self._survives(own, places, frame, gram, frames[0].shape[1])
        return Angle(pair, degrees, low, high, label_error, held=held)

    def _by_chance(self, rows: IntArray, noise: FloatArray) -> FloatArray:
        """What the noise of these rows adds to the inner products. A subject's rows add up."""
        influence = self._design.influence[rows]
        if not self._design.subjects:
            return influence.T @ (np.einsum("ij,ij->i", noise, noise)[:, None] * influence)
        sums = (influence[own].T @ noise[own] for own in _grouped(self._who[rows]))
        return sum((part @ part.T for part in sums), np.zeros_like(self._gram))

    def _survives(
        self, own: tuple[int, int], places: IntArray, frame: FloatArray, gram: FloatArray, cut: int
    ) -> bool:
        """Whether both factors move the direction that they share, beyond any error in labels.

        Wrong labels of one factor would lend its direction to the other.
        """
        design = self._design
        nearest = np.linalg.svd(_cosines(gram, cut))[0][:, 0]
        shared = frame[:, :cut] @ _inverse_root(gram[:cut, :cut]) @ nearest
        fitted = np.hstack([basis.table[basis.levels] for basis in design.bases])
        scores = (fitted @ self._gram[:, places] + self._along[:, places]) @ shared
        effects = Effects(scores[:, None], design)
        leaks = (leak_into_scores(effects, way) for way in (own, (own[1], own[0])))
        return all(leak and leak.survives for leak in leaks)

    def _directions(self, columns: slice) -> tuple[bool | None, FloatArray]:
        """Whether a factor is held, and the sums of its functions that clearly move the code."""
        sizes, directions = np.linalg.eigh(self._gram[columns, columns])
        sizes, directions = sizes[-_MOST_DIRECTIONS:], directions[:, -_MOST_DIRECTIONS:]
        errors = self._errors(np.r_[columns], directions)
        # The largest of many directions is large by chance, in proportion to their root.
        more = np.sqrt((columns.stop - columns.start) / len(sizes))
        doubt = 1.1 * more * np.quantile(np.linalg.norm(errors, 2, axis=(1, 2)), 0.99)
        clear, large = (share / (1 - share) for share in (CLEAR_SHARE, LARGE_SHARE))
        if sizes[-1] > max(clear, doubt):
            return True, directions[:, sizes >= max(_MINOR * sizes[-1], doubt)]
        return (False if sizes[-1] + doubt < large else None), directions

    def _errors(self, places: IntArray, frame: FloatArray) -> FloatArray:
        """Draws (draws, k, k) of the error in the inner products: a wild bootstrap by blocks."""
        influence, along = self._design.influence[:, places] @ frame, self._along[:, places] @ frame
        # Each row errs in the effects, and in the covariance that whitens them.
        pull = influence - along / (2 * len(along))
        blocks = np.stack([pull[own].T @ along[own] for own in _grouped(self._who % _DRAWS)])
        blocks -= blocks.mean(0)
        rng, freedom = Stream.LEAK.rng(0, 1), self._design.freedom
        weights = rng.standard_normal((_DRAWS, len(blocks)))
        weights /= np.sqrt(rng.chisquare(freedom, (_DRAWS, 1)) / freedom)
        errors = np.tensordot(weights, blocks, 1)
        return errors + errors.swapaxes(1, 2)


def _grouped(groups: IntArray) -> list[IntArray]:
    """The positions of each group's rows."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def _root_of_covariance(residuals: FloatArray) -> FloatArray:
    """The Cholesky factor of a covariance that is shrunk toward a sphere (Chen et al., 2010)."""
    from sklearn.covariance import OAS

    covariance = OAS(store_precision=False, assume_centered=True).fit(residuals).covariance_
    covariance[np.diag_indices_from(covariance)] += 1e-9
    return cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)


def _cosines(gram: FloatArray, first: int) -> FloatArray:
    """The block between two sets of vectors, once each set is made orthonormal."""
    one, other = gram[..., :first, :first], gram[..., first:, first:]
    return _inverse_root(one) @ gram[..., :first, first:] @ _inverse_root(other)


def _inverse_root(block: FloatArray) -> FloatArray:
    sizes, directions = np.linalg.eigh(block)
    roots = np.sqrt(np.maximum(sizes, 1e-12))[..., None, :]
    return (directions / roots) @ directions.swapaxes(-1, -2)
