"""Which of a file's rows may teach a map, and in what order they are taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lightning_corrdis.adaptation.kinds import BALANCING, FEWEST_LABELS, KINDS, MOST_LABELS, Kind
from lightning_corrdis.arrays import BoolArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.audit import split_of
from lightning_corrdis.factors.splits import TEST, TRAINING, VALIDATION, rows_to_test
from lightning_corrdis.io.tables import CodesFile
from lightning_corrdis.streams import Stream


@dataclass(frozen=True, eq=False)
class LabelPool:
    """The rows of a file that may teach: never those that its own split keeps for testing.

    Attributes:
        file: Codes, and some labels.
        kind: The map. `reweight` and `erase` take validation rows first, the others training rows.
        seed: Shuffles the rows, whatever their labels are.
        chosen: Rows that come before all others.
    """

    file: CodesFile
    kind: Kind
    seed: int
    chosen: IntArray

    def __post_init__(self) -> None:
        if ((self.chosen < 0) | (self.chosen >= (count := len(self.file.codes)))).any():
            raise CorrdisError(f"there are {count:,} rows: give row numbers from 0 to {count - 1}")

    @cached_property
    def split(self) -> IntArray:
        """Each row's part. A seeded one only puts its test rows last."""
        return split_of(self.file, self.seed)

    @property
    def is_test(self) -> BoolArray:
        """The rows that scores are tested on."""
        return rows_to_test(self.split)

    def labelled(self, factors: Sequence[int]) -> IntArray:
        """The rows that have these labels, in the order in which they are taken."""
        first = VALIDATION if self.kind in BALANCING else TRAINING
        rank = np.where(self.is_test, 2, self.split != first)
        rank[self.chosen] = -1
        order = Stream.LABELLED_ROWS.rng(self.seed).permutation(len(rank))
        order = order[np.argsort(rank[order], kind="stable")]
        return order[(self._known(factors) & self._allowed)[order]]

    def default_budget(self, factors: Sequence[int]) -> int:
        """How many of them are used where the user does not say."""
        rows, complete = self.labelled(factors), self._known(factors).all()
        chosen, validating = np.isin(rows, self.chosen), self.split[rows] == VALIDATION
        if self.kind in BALANCING and validating.sum() >= FEWEST_LABELS:
            rows = rows[chosen | validating]
        elif len(rows) == self._allowed.sum() and chosen.any():
            rows = rows[chosen]
        elif complete and self.kind in KINDS:
            raise CorrdisError("every row is labelled: say how many to use, as in --labels 100")
        elif complete:
            rows = rows[~self.is_test[rows]]
        return min(len(rows), MOST_LABELS)

    def require(self, pair: Sequence[int], budget: int) -> None:
        """Refuse a budget that the labelled rows cannot fill."""
        if (count := len(self.labelled(pair))) >= budget:
            return
        both = " and ".join(repr(self.file.labels.names[factor]) for factor in pair)
        have = f"{count:,} rows have labels of both {both}"
        if kept := int(self._known(pair).sum()) - count:
            part = (
                "test rows"
                if TEST in self.split
                else "validation rows, which stand in for test rows and"
            )
            have += f", beside {kept:,} {part}{', which' * (TEST in self.split)} never teach"
        if count < FEWEST_LABELS:
            remedy = f"label at least {FEWEST_LABELS}, and 100 if you can"
            raise CorrdisError(f"{have}, too few to adapt on: {remedy}")
        raise CorrdisError(f"{budget:,} labels were asked for, but only {have}: ask for fewer")

    def peers(self, rows: IntArray) -> BoolArray:
        """The other rows of the part that most of these come from."""
        part = np.bincount(self.split[rows]).argmax() if self.file.split is not None else TRAINING
        peers = self.split == part
        peers[rows] = False
        return peers

    def origin(self, rows: IntArray) -> str:
        """Where some rows come from, in words."""
        if self.file.split is None:
            return "the file's own rows"
        names = {TRAINING: "training", VALIDATION: "validation"}
        return f"the file's {' and '.join(names[p] for p in np.unique(self.split[rows]))} rows"

    @property
    def _allowed(self) -> BoolArray:
        return ~self.is_test | (self.file.split is None)

    def _known(self, factors: Sequence[int]) -> BoolArray:
        return self.file.labels.has(factors)
