"""Sources for a file in one of the official layouts that is given by its path."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.containers import Container
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.cache import cached_file, convert_once, fingerprint
from lightning_corrdis.sources.official.layouts import Contents, image_shape, read_images
from lightning_corrdis.sources.stored import StoredImages


class FileRows(Source):
    """A file's rows as they lie, whatever combinations of factors they miss or repeat."""

    def __init__(self, file: Container, contents: Contents, resolution: int, cache: Path) -> None:
        self.name = str(file.path)
        self.space = contents.space
        self.shape = (image_shape(file)[-1], resolution, resolution)
        self._file, self._contents = file, contents
        self._converted = cached_file(cache, fingerprint(file.path), resolution)
        self._stored = StoredImages(self._converted)

    def __len__(self) -> int:
        return len(self._contents.factors)

    def prepare(self) -> None:
        channels, side, _ = self.shape
        shape = (len(self), side, side, channels)
        convert_once(self._converted, shape, lambda: read_images(self._file, side))

    def images(self, rows: IntArray) -> Tensor:
        return self._stored.images(rows)

    def to(self, device: torch.device) -> None:
        self._stored.to(device)

    def factors(self, rows: IntArray) -> IntArray:
        return self._contents.factors[rows]

    def labels(self, rows: IntArray) -> Labels:
        values, ordered = self.factors(rows).astype(np.float64), (True,) * len(self.space)
        return Labels(self.space.names, values, self._contents.classes, ordered)


class FileGrid(GridSource):
    """A file that holds a complete grid, in any order.

    Args:
        file: Its rows as they lie.
        order: For each row of the grid, its row in `file`.
    """

    def __init__(self, file: FileRows, order: IntArray) -> None:
        self.name, self.space, self.shape = file.name, file.space, file.shape
        self._file, self._order = file, order

    def prepare(self) -> None:
        self._file.prepare()

    def images(self, rows: IntArray) -> Tensor:
        return self._file.images(self._order[rows])

    def to(self, device: torch.device) -> None:
        self._file.to(device)

    def labels(self, rows: IntArray) -> Labels:
        return self._file.labels(self._order[rows])
