"""Decide which of a source's rows train, validate and test."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import (
    LEFT_OUT,
    PARTS,
    TEST,
    TRAINING,
    VALIDATION,
    rows_to_test,
)
from lightning_corrdis.sources.base import Source, hashes
from lightning_corrdis.streams import Stream

Splitting = Literal["own", "by_row", "by_position"]
"""Obey the data's own split if there is one; let each row's name or content decide; or shuffle the
positions, as the first release did."""

_FEWEST = 3
"""The rows that a held-out part needs, to be scored."""
_MOST_HELD_OUT, _MOST_VALIDATION = 15_000, 5_000
"""The limits of `by_position`."""


@dataclass(frozen=True, eq=False)
class Parts:
    """The row numbers of each part, how they were chosen, and whether a model trains on none."""

    training: IntArray
    validation: IntArray
    test: IntArray
    chosen: Splitting
    all_scored: bool = False

    @classmethod
    def of(cls, split: IntArray, chosen: Splitting) -> "Parts":
        """From each row's part."""
        training, validation, test = (np.flatnonzero(split == part) for part in PARTS)
        return cls(training, validation, test, chosen)

    @property
    def tested(self) -> IntArray:
        """The test rows, or the validation rows of a split that has none."""
        return self.test if len(self.test) else self.validation


def split_rows(
    identities: Array,
    validation: float,
    test: float,
    fewest: int = 1,
    chains: IntArray | None = None,
    subjects: Array | None = None,
) -> IntArray:
    """Each row's part. Its identity is a lot in [0, 1): the lowest test, and the next validate.

    So a row keeps its part under any seed, and when other rows come, go or move.

    Args:
        identities: A 64-bit hash of each row.
        validation: The share of validation rows.
        test: The share of test rows.
        fewest: A part's share is raised until it has this many rows, or subjects.
        chains: A number for each row. Rows of one number share a lot, and so a part.
        subjects: Whose row each is. The subjects are then split, by their names alone.

    >>> split_rows(np.array([9, 0, 2, 5], np.uint64) << 60, validation=0.1, test=0.1)
    array([0, 2, 1, 0], dtype=int8)
    """
    if subjects is not None:
        names, whose = np.unique(subjects, return_inverse=True)
        identities = hashes(str(name).encode() for name in names)
        return split_rows(identities, validation, test, min(fewest, len(names) // 4 or 1))[whose]
    lot = (identities >> np.uint64(11)) / 2.0**53
    if chains is not None:
        lot = np.bincount(chains, lot)[chains] % 1  # The sum is as uniform as its terms.
    split = np.full(len(lot), TRAINING, np.int8)
    for part, share, limit in (TEST, test, test), (VALIDATION, validation, test + validation):
        free = split == TRAINING
        if share and free.any():
            split[free & ((lot < limit) | (lot <= np.sort(lot[free])[:fewest][-1]))] = part
    return split


def hold_out(
    source: Source, share: float = 0.2, how: Splitting = "own", chains: IntArray | None = None
) -> Parts:
    """The data's own parts, or else a share of the rows: a third to test, the rest to validate."""
    if (own := _obeyed(source.split, how)) is not None:
        return Parts.of(own, "own")
    if (subjects := source.subjects) is None and how == "by_position":
        return _by_position(len(source), share, chains)

    def split_among(rows: Array) -> IntArray:
        together = among(chains, rows), among(subjects, rows)
        return split_rows(source.identities[rows], 2 * share / 3, share / 3, _FEWEST, *together)

    split = split_among(rows := np.arange(len(source)))
    labelled = rows[(source.factors(rows) >= 0).any(axis=1)]
    if subjects is not None:
        whose = np.unique(subjects, return_inverse=True)[1]
        labelled = rows[np.isin(whose, whose[labelled])]
    if 4 * _FEWEST <= len(labelled) < len(rows):  # Each part needs some of the labels.
        split[labelled] = split_among(labelled)
    require_enough_subjects(source.name, subjects, np.isin(PARTS, split).all())
    if round(share * len(rows)) < 2 * _FEWEST or not np.isin(PARTS, split).all():
        raise CorrdisError(
            f"{source.name} has {len(rows):,} rows, too few distinct ones to keep {2 * _FEWEST} "
            "for scoring and train on the rest: add rows, or change --data.held_out"
        )
    return Parts.of(split, "by_row")


def among(values: Array | None, rows: Array) -> Array | None:
    """Some rows' subjects or chains, if there are any."""
    return None if values is None else values[rows]


def require_enough_subjects(name: str, subjects: Array | None, fill_every_part: object) -> None:
    """Refuse a split in which whole subjects leave a part empty."""
    if subjects is not None and not fill_every_part:
        raise CorrdisError(
            f"{name} has too few subjects ({len(np.unique(subjects)):,}) to fill every part: give "
            "the data a split, or let parts share subjects with --data.subject none"
        )


def _by_position(count: int, share: float, chains: IntArray | None) -> Parts:
    held, rng = min(round(share * count), _MOST_HELD_OUT), Stream.SHUFFLE.rng()
    if not 2 * _FEWEST <= held < count:
        raise CorrdisError(f"{count:,} rows are too few to split: add rows, or change held_out")
    chains = np.arange(count) if chains is None else chains
    order = np.lexsort((rng.random(count), rng.random(count)[chains]))
    validation, test, training = np.split(order, [held - held // 3, held])
    return Parts(np.sort(training), validation, test, "by_position")


def conditional_parts(
    identities: Array,
    subjects: Array | None,
    own: IntArray | None,
    how: Splitting,
    test: float,
    validation: float,
) -> list[IntArray]:
    """The data's own parts, and a share of the training rows for any that they lack.

    Each part is shuffled, so its first rows are a fair sample.
    """
    if how == "by_position" and subjects is None:
        order = Stream.SHUFFLE.rng().permutation(len(identities))
        held = min(round(test * len(order)), _MOST_HELD_OUT)
        tested = np.arange(len(order)) < held if own is None else own[order] == TEST
        count = min(round(validation * (~tested).sum()), _MOST_VALIDATION)
        return [order[~tested][count:], order[~tested][:count], order[tested]]
    if (own := _obeyed(own, how)) is None:
        split = split_rows(identities, validation * (1 - test), test, subjects=subjects)
    else:
        split = np.where(rows_to_test(own), TEST, own)
        if VALIDATION not in split:
            rows = split == TRAINING
            whose = among(subjects, rows)
            split[rows] = split_rows(identities[rows], validation, 0, subjects=whose)
    order = identities.argsort(kind="stable")
    return [order[split[order] == part] for part in PARTS]


def score_all(source: Source, how: Splitting) -> Parts:
    """For a model that trained elsewhere: the data's own test rows, or a third, and the rest."""
    own = _obeyed(source.split, how)
    made = split_rows(source.identities, 0, 1 / 3, subjects=source.subjects) if own is None else own
    require_enough_subjects(source.name, source.subjects, TRAINING in made)
    tested = rows_to_test(made)
    chosen = "by_row" if how == "own" and own is None else how
    split = np.select([tested, made == LEFT_OUT], [TEST, LEFT_OUT], TRAINING)
    return replace(Parts.of(split, chosen), all_scored=True)


def _obeyed(split: IntArray | None, how: Splitting) -> IntArray | None:
    """The data's own split, if it is to be obeyed and holds any row out."""
    if split is None or how != "own" or (split == TRAINING).all():
        return None
    if TRAINING not in split:
        raise CorrdisError(
            "the data's own split has no training rows: add some, or pass --data.split by_row"
        )
    return split


def check_splitting(how: str, **shares: float) -> None:
    """Refuse settings from which no split can be made."""
    if how not in get_args(Splitting):
        raise CorrdisError(f"unknown split {how!r}: choose own, by_row or by_position")
    for name, share in shares.items():
        if not 0 < share < 1:
            raise CorrdisError(f"{name} is a share of the rows, but is {share}: try 0.2")
