"""Sources for data in one of the official layouts."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.resize import Framing, Size
from lightning_corrdis.io.tables.columns import split_columns
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.official.layouts import Contents, image_key
from lightning_corrdis.sources.own.annotations import Annotations, Reading
from lightning_corrdis.sources.own.source import OwnSource
from lightning_corrdis.sources.own.stack import Stack


def open_contents(
    name: str, contents: Contents, resolution: Size, cache: Path, framing: Framing, reading: Reading
) -> Source:
    """A grid if the rows are a complete one with no split; else a source like a user's own."""
    space = contents.space
    values = contents.factors.astype(np.float64)
    labels = Labels(space.names, values, contents.classes, (True,) * len(space))
    marked = reading.annotate(
        [], len(labels), split_columns(contents.archive, image_key(contents.archive))
    )
    annotations = Annotations(labels, marked.split, notes=[*contents.notes, *marked.notes])
    stack = Stack(contents.archive, image_key(contents.archive), cache, "channels_last")
    rows = OwnSource(name, stack, annotations, resolution, cache, framing)
    order = contents.grid_order() if marked.split is None else None
    return rows if order is None else FileGrid(rows, order)


class FileGrid(GridSource):
    """A file that holds a complete grid, in any order.

    Args:
        file: Its rows as they lie.
        order: For each row of the grid, its row in `file`.
    """

    reads_from_disk = True

    def __init__(self, file: OwnSource, order: IntArray) -> None:
        self.name, self.space, self.shape = file.name, file.space, file.shape
        self.framing, self.notes = file.framing, file.notes
        self._file, self._order = file, order

    def prepare(self) -> None:
        self._file.prepare()

    def images(self, rows: IntArray) -> Tensor:
        return self._file.images(self._order[rows])

    def to(self, device: torch.device) -> None:
        self._file.to(device)

    def labels(self, rows: IntArray) -> Labels:
        return self._file.labels(self._order[rows])

    def _content(self) -> bytes:
        return self._file.identities[self._order].tobytes()
