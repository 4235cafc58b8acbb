"""What is known of a user's rows besides their pixels: labels, a split and names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.archives import InMemory
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.tables.cells import Column
from lightning_corrdis.io.tables.columns import array_columns, read_table
from lightning_corrdis.io.tables.labelling import Labeller
from lightning_corrdis.text.phrases import quoted


@dataclass(frozen=True)
class Annotations:
    """The labels of some rows, their split and their names, and how these were understood."""

    labels: Labels
    split: IntArray | None = None
    names: Array | None = None
    notes: list[str] = field(default_factory=list)
    feature_names: tuple[str, ...] | None = None

    def padded(self, rows: int) -> Labels:
        """The labels, followed by missing ones up to `rows` rows."""
        more = ((0, rows - len(self.labels)), (0, 0))
        return replace(self.labels, values=np.pad(self.labels.values, more, constant_values=np.nan))


@dataclass(frozen=True)
class Reading:
    """How to read a user's data.

    Attributes:
        labels: The path of a table of labels, or `none` for no labels. From Python, also an
            array, a DataFrame or a dict of columns. By default they are found in the source.
        factors: The columns that are factors. By default all but ids and the split.
        continuous: Factors to take as continuous, whatever their values.
        discrete: Factors to take as classes, whatever their values.
        layout: `channels_first` or `channels_last`, for an array whose shape allows both.
        encoding: Of text tables that are not UTF-8.
        first_release: Give the rows and factors that the first release gave, for its runs: no
            split, only a table at a folder's top, and only the images that it lists.
    """

    labels: Any = None
    factors: Sequence[str] = ()
    continuous: Sequence[str] = ()
    discrete: Sequence[str] = ()
    layout: str | None = None
    encoding: str | None = None
    first_release: bool = False

    @property
    def unlabelled(self) -> bool:
        """Whether the user asked for no labels."""
        return isinstance(self.labels, str) and self.labels.casefold() == "none"

    @property
    def has_table(self) -> bool:
        """Whether the user gave the labels apart from the source."""
        return self.labels is not None and not self.unlabelled

    def locate(self, beside: Path) -> Path:
        """The table that `labels` names, here or in the source's folder."""
        for place in (Path(self.labels).expanduser(), beside / self.labels):
            if place.is_file():
                return place
        raise CorrdisError(
            f"--data.labels names {quoted(self.labels)}, which is no file here or in {beside}: "
            "check the path"
        )

    def table(self, beside: Path) -> list[Column]:
        """The columns of `labels`."""
        if isinstance(self.labels, str | Path):
            return read_table(self.locate(beside), encoding=self.encoding).columns
        return array_columns(InMemory({"labels": self.labels}), "labels", stem="factor_")

    def table_in_order(self, beside: Path, name: str, rows: int) -> list[Column]:
        """The same, where it must have one row for each of the `rows` rows of `name`."""
        columns = self.table(beside)
        if len(columns[0]) != rows:
            raise CorrdisError(
                f"{columns[0].file} has {len(columns[0]):,} rows under its header but {name} has "
                f"{rows:,} images: give it a header, then one row for each image, in their order"
            )
        return columns

    def annotate(
        self, columns: Sequence[Column], rows: int, splits: Sequence[Column] = ()
    ) -> Annotations:
        """Read the columns that lie beside `rows` rows. `splits` are known to mark the split."""
        chosen = roles.choose(columns, self.factors, "--data.factors")
        flagged = {str(name).casefold() for name in (*self.continuous, *self.discrete)}
        named = [*chosen, *(column for column in columns if column.name.casefold() in flagged)]
        found = roles.assign(columns, named, next(iter(columns), None))
        labeller = Labeller(
            self.continuous,
            self.discrete,
            flag="--data.",
            strict=bool(chosen),
            quantities=not self.first_release,
            notes=[] if self.unlabelled else found.notes,
        )
        labels = labeller.read([] if self.unlabelled else chosen or found.factors, rows)
        split = None
        if (marks := [*splits, *found.splits]) and not self.first_release:
            split, note = roles.split_of(marks)
            labeller.notes.append(note)
        names = next((np.array(c.text(), "T") for c in found.ids if not roles.is_index(c)), None)
        return Annotations(labels, split, names, labeller.notes)
