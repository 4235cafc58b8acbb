"""Decide which of a source's rows train, validate and test."""

from typing import Literal, get_args

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import TEST, TRAINING, VALIDATION, lots, split_by_lot
from lightning_corrdis.sources.base import Source
from lightning_corrdis.streams import Stream

Splitting = Literal["own", "by_row", "by_position"]
"""Obey the data's own split if there is one; let each row's name or content decide; or shuffle the
positions, as the first release did."""

MOST_HELD_OUT = 15_000
"""The most rows that a split by position holds out."""

_FEWEST_HELD_OUT = 6
_FEWEST_IN_A_PART = 3
_LARGEST_GROUP = 50
"""A larger group of rows is split row by row, or it could fill a part by itself."""


def check_splitting(split: str, held_out: float) -> None:
    """Refuse settings from which no split can be made."""
    if split not in get_args(Splitting):
        raise CorrdisError(f"unknown split {split!r}: choose own, by_row or by_position")
    if not 0 < held_out < 1:
        raise CorrdisError(f"held_out is a share of the rows, but is {held_out}: try 0.2")


def own_split(name: str, split: IntArray | None) -> IntArray | None:
    """The data's own split, unless it holds no row out."""
    if split is not None and TRAINING not in split:
        raise CorrdisError(
            f"the split of {name} has no training rows: add some, or pass --data.split by_row"
        )
    return split if split is not None and (split != TRAINING).any() else None


def split_by_row(source: Source, held_out: float, groups: IntArray | None = None) -> IntArray:
    """Hold out a share of the rows: a third of it for testing, and the rest for validation.

    There is one such split for every seed, so that runs are scored on the same rows.
    """
    count = len(source)
    _require_enough(source, round(held_out * count))
    lot, shares = lots(source.identities), (2 * held_out / 3, held_out / 3)
    if groups is not None:
        lot = _shared(lot, groups)
    split = split_by_lot(lot, *shares, _FEWEST_IN_A_PART)
    labelled = (source.factors(np.arange(count)) >= 0).any(axis=1)
    if 4 * _FEWEST_IN_A_PART <= labelled.sum() < count:
        split[labelled] = split_by_lot(lot[labelled], *shares, _FEWEST_IN_A_PART)
    if min(np.bincount(split, minlength=3)[[TRAINING, VALIDATION, TEST]]) == 0:
        raise CorrdisError(
            f"{source.name} has too few distinct rows to keep some out of training: add rows "
            "that are no copies of others, or change --data.held_out"
        )
    return split


def split_by_position(
    source: Source, held_out: float, groups: IntArray | None = None
) -> tuple[IntArray, IntArray, IntArray]:
    """The first release's training, validation and test rows, in its order."""
    count = len(source)
    held = min(round(held_out * count), MOST_HELD_OUT)
    _require_enough(source, held)
    rng = Stream.SHUFFLE.rng()
    groups = np.arange(count) if groups is None else groups
    order = np.lexsort((rng.random(count), rng.random(count)[groups]))
    return np.sort(order[held:]), order[: held - held // 3], order[held - held // 3 : held]


def _shared(lot: FloatArray, groups: IntArray) -> FloatArray:
    """One lot for all the rows of a group, as uniform as each row's own."""
    together = np.bincount(groups, lot) % 1
    return np.where(np.bincount(groups)[groups] > _LARGEST_GROUP, lot, together[groups])


def _require_enough(source: Source, held: int) -> None:
    if not _FEWEST_HELD_OUT <= held < len(source):
        raise CorrdisError(
            f"{source.name} has {len(source)} images, too few to keep {_FEWEST_HELD_OUT} for "
            "scoring and train on the rest: add images, or change --data.held_out"
        )
