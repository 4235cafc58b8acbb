"""Which rows teach a map, and which are left to score it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from lightning_corrdis.adaptation.balancing import Reweighter
from lightning_corrdis.adaptation.base import turns
from lightning_corrdis.adaptation.maps import (
    FEWEST_LABELS,
    MOST_LABELS,
    map_class,
)
from lightning_corrdis.arrays import BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend, Evaluation, Sample
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.splits import (
    LEFT_OUT,
    PART_NAMES,
    PARTS,
    TRAINING,
    VALIDATION,
    rows_to_test,
)
from lightning_corrdis.io.tables import CodesFile, first_copies, split_of
from lightning_corrdis.metrics.last_layer import WITHOUT_GROUPS
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import listing

FEWEST_SCORED, FEWEST_PROBED = 100, 20
"""The labelled rows, unseen by the map, that scores need; and that a balanced map's probe does."""


@dataclass(eq=False)
class Pool(ABC):
    """The codes to adapt with one `kind` of map, and `notes` on how their rows were chosen."""

    file: CodesFile
    kind: str
    trees: Backend
    seed: int
    notes: list[str] = field(default_factory=list, kw_only=True)

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise CorrdisError(f"the seed is {self.seed}: give a whole number from 0")

    @abstractmethod
    def draw(self, factors: list[int], count: int | None) -> tuple[Sample, FloatArray, str]:
        """Rows with these labels alone, the codes of others like them, and their origin in words.

        A larger count only adds rows.
        """

    @abstractmethod
    def evaluation(self, taught: IntArray, pair: Pair) -> Evaluation | None:
        """The rows to score, if there are enough. None of its test rows is among the `taught`."""

    def held_out(self, rows: IntArray) -> BoolArray:
        """Which of some drawn rows are validation rows."""
        return np.zeros(len(rows), bool)


@dataclass(eq=False)
class FilePool(Pool):
    """A file's own rows. Those that its split keeps for testing never teach.

    The `chosen` rows teach first. Then come the validation rows for a balanced map, and the
    training rows for any other. Subjects take turns. A split that we made ourselves only puts its
    test rows last, and then no other row of their subjects is tested on.
    """

    chosen: IntArray

    def __post_init__(self) -> None:
        super().__post_init__()
        if ((self.chosen < 0) | (self.chosen >= (count := len(self.file.codes)))).any():
            raise CorrdisError(f"there are {count:,} rows: give row numbers from 0 to {count - 1}")
        self.notes.extend(self.file.notes)
        if self.file.is_test is not None and (tested := self.file.is_test[self.chosen].sum()):
            self.notes.append(f"{tested:,} of your labelled rows are test rows, which never teach.")
        self._split, self._balanced = split_of(self.file, self.seed), map_class(self.kind).balanced

    def held_out(self, rows: IntArray) -> BoolArray:
        return self._split[rows] == VALIDATION

    def draw(self, factors: list[int], count: int | None) -> tuple[Sample, FloatArray, str]:
        file, split, balanced = self.file, self._split, self._balanced
        needed = factors[:1] if self.kind in WITHOUT_GROUPS else factors
        is_test, known = rows_to_test(split), file.labels.has(needed)
        rank = np.where(is_test, 2, split != (VALIDATION if balanced else TRAINING))
        rank[self.chosen] = -1
        order = Stream.LABELLED_ROWS.rng(self.seed).permutation(len(rank))
        order = order[np.argsort(rank[order], kind="stable")]
        allowed = (~is_test & (split != LEFT_OUT)) | (file.split is None)
        rows = order[(known & allowed)[order]]
        rows = rows[np.lexsort((turns(file.labels[rows], np.arange(len(rows))), rank[rows]))]
        if len(rows) < (least := count or FEWEST_LABELS):
            raise CorrdisError(
                f"{least:,} labelled rows are needed, but outside any that are kept for testing, "
                f"{len(rows):,} have {listing(file.labels.select(needed).names)}: label more, "
                "name others with --pair, or lower --labels"
            )
        if (
            count is None
            and self.kind == "erase"
            and np.sum(split[rows] == VALIDATION) >= FEWEST_LABELS
        ):
            count = int(np.sum(rank[rows] <= 0))
        elif count is None and known[allowed].all():  # A benchmark, on which labels are not scarce.
            count = int(np.sum(rank[rows] < 0) or np.sum(~is_test[rows]))
        elif count is None and map_class(self.kind) is Reweighter and not len(self.chosen):
            count = int(np.sum(~is_test[rows])) if is_test[rows].sum() >= FEWEST_SCORED else None
        rows = rows[:count][:MOST_LABELS]
        parts = np.full(len(rows), TRAINING) if file.split is None else split[rows]
        peers = split == np.bincount(parts).argmax()
        peers[rows] = False
        origin = f"the file's {' and '.join(PART_NAMES[part] for part in np.unique(parts))} rows"
        labelled = Sample(file.codes[rows], file.labels[rows].select(factors), rows)
        return labelled, file.codes[peers], "the file's own rows" if file.split is None else origin

    def evaluation(self, taught: IntArray, pair: Pair) -> Evaluation | None:
        file, split, balanced = self.file, self._split, self._balanced
        numbers, known = first_copies(file), np.isfinite(file.labels.values)
        left = ~np.isin(numbers, numbers[taught]) & known.any(1)
        if file.ids is not None:
            # Rows of one id are one sample too, but each part of a file may count its ids anew.
            ids = np.unique(file.ids, return_inverse=True)[1]
            ids = ids if file.split is None else ids * len(PARTS) + split
            left &= ~np.isin(ids, ids[taught])
        train, test = left & (split == TRAINING), left & rows_to_test(split)
        if (subjects := file.labels.subjects) is not None and file.split is None:
            test &= ~np.isin(subjects, subjects[taught])
        numbers[taught] = taught
        rows = Sample(file.codes, file.labels, numbers)
        fewest = FEWEST_PROBED if balanced else FEWEST_SCORED
        scored = (known[train | test].sum(0) >= fewest) & (known[test].sum(0) >= FEWEST_LABELS)
        own = taught[split[taught] == TRAINING] if balanced or train.sum() < fewest else taught[:0]
        train[own] = True
        scored &= rows.take(train | test).varies & (train.sum() >= FEWEST_LABELS)
        if not scored.all():
            names = listing(np.array(file.labels.names)[~scored].tolist())
            self.notes.append(
                f"Not scored: {names}. That takes {fewest} labelled rows that the map did not see, "
                "with test rows among them."
            )
        if not (factors := np.flatnonzero(scored).tolist()):
            return None
        if len(own) and map_class(self.kind) is not Reweighter:
            self.notes.append("The map's rows also train the probes and trees that score it.")
        rows, labelled = replace(rows, labels=file.labels.select(factors)), known[:, factors].any(1)
        pairs = ((factors.index(pair[0]), factors.index(pair[1])),) if scored[[*pair]].all() else ()
        parts = rows.take(train & labelled), rows.take(test & labelled)
        return Evaluation(*parts, pairs, self.trees, self.seed, limit_cost=True)
