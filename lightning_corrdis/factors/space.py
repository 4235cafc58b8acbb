"""Factor spaces: named factors whose values are the integers 0 to size - 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import BoolArray, IntArray
from lightning_corrdis.errors import CorrdisError


def find_factor(name: str, names: Sequence[str]) -> int:
    """The position of a factor among `names`. Letter case matters only where it must."""
    if name in names:
        return names.index(name)
    alike = [i for i, known in enumerate(names) if known.casefold() == str(name).casefold()]
    if len(alike) == 1:
        return alike[0]
    remedy = f"choose from {', '.join(names)}" if names else "these data have no labels"
    raise CorrdisError(f"unknown factor {name!r}: {remedy}")


def find_pair(pair: Sequence[str], names: Sequence[str]) -> tuple[int, int]:
    """The positions of two different factors, in the order given."""
    if isinstance(pair, str) or len(pair) != 2:
        raise CorrdisError(f"a pair names two factors, as in [first,second], but got {pair!r}")
    first, second = (find_factor(name, names) for name in pair)
    if first == second:
        raise CorrdisError(f"the pair names {names[first]!r} twice: give two different factors")
    return first, second


@dataclass(frozen=True)
class FactorSpace:
    """The factors behind a dataset. A complete grid of them is laid out in C order.

    >>> DSPRITES.rows(np.array([[0, 0, 0, 1, 2]]))
    array([34])
    """

    names: tuple[str, ...]
    sizes: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def combinations(self) -> int:
        """The number of rows in the complete grid."""
        return math.prod(self.sizes)

    def rows(self, factors: IntArray) -> IntArray:
        """Grid rows (...) of factor values (..., factors)."""
        return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(factors, -1, 0)), self.sizes))

    def factors(self, rows: IntArray) -> IntArray:
        """Factor values (..., factors) of grid rows (...)."""
        return np.stack(np.unravel_index(rows, self.sizes), axis=-1)

    def one_hot(self, factors: IntArray, columns: Sequence[int]) -> BoolArray:
        """Some columns of factor values (rows, factors), each one-hot, side by side."""
        return np.hstack([factors[:, [c]] == np.arange(self.sizes[c]) for c in columns])


DSPRITES = FactorSpace(
    ("shape", "scale", "orientation", "position_x", "position_y"), (3, 6, 40, 32, 32)
)
SHAPES3D = FactorSpace(
    ("floor_color", "wall_color", "object_color", "object_size", "object_shape", "azimuth"),
    (10, 10, 10, 8, 4, 15),
)
MPI3D = FactorSpace(
    (
        "object_color",
        "object_shape",
        "object_size",
        "camera_height",
        "background_color",
        "horizontal_axis",
        "vertical_axis",
    ),
    (6, 6, 2, 3, 3, 40, 40),
)
