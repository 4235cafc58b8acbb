"""What the conditional leak finds, and what would decide an undecided pair."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.schema import ENTANGLED_ABOVE, LARGEST, SEPARATE_BELOW, Word

LARGE_IN_A_PART = 0.5
"""A leak of this size in part of the rows counts, however small the part."""
LARGE_SHIFT = 0.25
"""So does a rare group that is shifted by this share of the gap between classes."""


@dataclass(frozen=True)
class Part:
    """The rows where a `factor` is from `first` to `last`, and a size there with its interval."""

    factor: int
    first: float
    last: float
    size: float
    low: float
    high: float


@dataclass(frozen=True)
class Direction:
    """How far `source` moves a latent of `target`, as a share of how far `target` moves it.

    Attributes:
        source: The column of the factor that leaks.
        target: The column of the factor that is held fixed.
        latent: Among the target's latents, the one that leaks most.
        leak: The estimate.
        low: The low end of its 95% interval.
        high: The high end; `LARGEST` where the rows set none.
        combined: The share of the squared leak that only the two factors' combination brings.
        follows: Whether it moves the latent toward the values of the target that it goes with, as
            wrong labels would.
        survives: Whether the labels are exact, or no error that they may have explains the leak.
        rare: The source's rare class that is shifted most, as a share of the gap between the
            target's two classes, or of two of its standard deviations.
        part: Where the leak is largest, if it differs with a third factor.
        steady: Whether each factor moves its own latent alike in all of those parts.
    """

    source: int
    target: int
    latent: int
    leak: float
    low: float
    high: float
    combined: float = 0.0
    follows: bool = True
    survives: bool = True
    rare: Part | None = None
    part: Part | None = None
    steady: bool = True

    @property
    def clear(self) -> bool:
        """Whether the rows show a leak, were the labels exact."""
        in_part = self.part is not None and self.part.low > LARGE_IN_A_PART
        in_group = self.rare is not None and self.rare.low > LARGE_SHIFT
        return self.low > ENTANGLED_ABOVE or in_part or in_group


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a verdict in either view rests on.

    Attributes:
        held: For each factor, whether the code holds it; `None` if the rows cannot say.
        rows: How many rows were used.
        units: How many independent observations they are: rows, or subjects.
        confounded: Whether one factor determines the other, in whole or in part.
        fixed: The other factors that were held fixed.
        loose: Those that could not be.
        turning: Columns that nobody called factors, and that change the verdict if held fixed.
        unsettled: Whether the verdict is open until the user says what those columns are.
    """

    held: tuple[bool | None, ...] = (None, None)
    rows: int = 0
    units: int = 0
    confounded: bool = False
    fixed: tuple[int, ...] = ()
    loose: tuple[int, ...] = ()
    turning: tuple[int, ...] = ()
    unsettled: bool = False


@dataclass(frozen=True)
class PairLeak(Evidence):
    """The conditional leak between two factors.

    Attributes:
        pair: Their columns.
        directions: One into each factor that the code holds.
        latents: For each factor, the latents that carry it, or else the one that comes nearest.
        shares: For each, its share of its first latent.
        mixed: Further latents that move with both.
    """

    pair: tuple[int, int]
    directions: tuple[Direction, ...] = ()
    latents: tuple[tuple[int, ...], ...] = ((), ())
    shares: tuple[float, ...] = (0.0, 0.0)
    mixed: tuple[int, ...] = ()

    @property
    def larger(self) -> Direction | None:
        """The direction with the larger leak."""
        return max(self.directions, key=lambda direction: direction.leak, default=None)

    @property
    def leak(self) -> float:
        """The larger direction's; NaN if there is none, or the verdict is `not_held`."""
        return self.larger.leak if self.larger and self.verdict != "not_held" else np.nan

    @property
    def low(self) -> float:
        """The low end of the 95% interval."""
        return max((direction.low for direction in self.directions), default=0.0)

    @property
    def high(self) -> float:
        """The high end; `LARGEST` where the rows set none."""
        highs = [direction.high for direction in self.directions]
        return max(highs) if highs and None not in self.held else LARGEST

    @property
    def label_error(self) -> bool:
        """Whether the pair would be entangled with exact labels, but wrong ones explain it too."""
        clear = [direction for direction in self.directions if direction.clear]
        return bool(clear) and not any(direction.survives for direction in clear)

    @property
    def verdict(self) -> Word:
        """Entangled if the interval lies above 0.15, and separate if it lies under 0.2."""
        if self.unsettled or self.label_error:
            return "undecided"
        if any(direction.clear for direction in self.directions):
            return "entangled"
        if False in self.held:
            return "not_held"
        groups = [direction.rare for direction in self.directions if direction.rare]
        shifted = any(group.low > 0 and group.size > SEPARATE_BELOW for group in groups)
        return "separate" if self.high < SEPARATE_BELOW and not shifted else "undecided"


@dataclass(frozen=True, eq=False)
class Leaks(Mapping[tuple[int, int], PairLeak]):
    """The leak of each pair of factors, by their columns in either order."""

    found: tuple[PairLeak, ...]
    factors: int

    def __getitem__(self, pair: tuple[int, int]) -> PairLeak:
        for leak in self.found:
            if {*leak.pair} == {*pair}:
                return leak
        raise KeyError(pair)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return (leak.pair for leak in self.found)

    def __len__(self) -> int:
        return len(self.found)

    @property
    def matrix(self) -> FloatArray:
        """(target, source): the leak of a column's factor into a row's; NaN where there is none."""
        matrix = np.full((self.factors,) * 2, np.nan)
        for direction in (d for leak in self.found for d in leak.directions):
            matrix[direction.target, direction.source] = direction.leak
        return matrix


_SCARCE = 0.5
"""A combination is scarce with under this share of the rows that independence would give it."""


def rows_to_decide(found: PairLeak) -> int | None:
    """About how many units like these would decide, were the estimate to stay where it is."""
    straddles = found.low <= ENTANGLED_ABOVE and SEPARATE_BELOW <= found.high < LARGEST
    if not straddles or math.isnan(found.leak):
        return None
    shrinking = []
    if found.leak < SEPARATE_BELOW:
        shrinking.append((found.high - found.leak) / (SEPARATE_BELOW - found.leak))
    if found.leak > ENTANGLED_ABOVE:
        shrinking.append((found.leak - found.low) / (found.leak - ENTANGLED_ABOVE))
    rows = found.units * max(min(shrinking) ** 2, 2)
    unit = 10 ** math.floor(math.log10(rows))
    return math.ceil(rows / unit) * unit


def scarce_combinations(first: IntArray, second: IntArray) -> list[tuple[int, int, int]]:
    """The combinations of two columns of groups that lack most rows, with the rows that they have.

    >>> scarce_combinations(np.repeat([0, 1], 50), np.repeat([0, 1], [48, 52]))
    [(1, 0, 0), (0, 1, 2)]
    """
    counts = _counts(first, second)
    expected = np.outer(counts.sum(1), counts.sum(0)) / len(first)
    cells = np.argwhere(counts < _SCARCE * expected).tolist()
    cells.sort(key=lambda cell: (counts[*cell] + 1) / expected[*cell])
    return [(row, column, int(counts[row, column])) for row, column in cells]


def _counts(first: IntArray, second: IntArray) -> IntArray:
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=math.prod(shape)).reshape(shape)
