"""What every source of images offers."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import FactorSpace


class Source(ABC):
    """Images addressed by row number.

    Building a source is cheap and downloads nothing; `prepare` does the slow work.

    Attributes:
        name: The source's bundled name, or its path.
        space: Its factors. Empty where the images have no labels.
        shape: (channels, side, side) of the images that `images` returns.
        split: Each row's part, as in `factors.splits`, if the data come with a split.
    """

    name: str
    space: FactorSpace
    shape: tuple[int, int, int]
    split: IntArray | None = None

    @abstractmethod
    def __len__(self) -> int:
        """The number of images."""

    @abstractmethod
    def prepare(self) -> None:
        """Fetch, convert or render what `images` needs. Safe to repeat, and to run in parallel."""

    @abstractmethod
    def images(self, rows: IntArray) -> Tensor:
        """Float32 images (rows, channels, side, side) in [0, 1], channels-last in memory."""

    @abstractmethod
    def to(self, device: torch.device) -> None:
        """Have `images` answer on `device`, from data kept there if they fit."""

    @abstractmethod
    def factors(self, rows: IntArray) -> IntArray:
        """The rows' values (rows, factors) in `space`, where a continuous factor is binned."""

    @abstractmethod
    def labels(self, rows: IntArray) -> Labels:
        """The rows' labels as the metrics take them, where a continuous factor is not binned."""


class GridSource(Source):
    """A source with one image for every combination of factors, in C order."""

    def __len__(self) -> int:
        return self.space.combinations

    def factors(self, rows: IntArray) -> IntArray:
        return self.space.factors(rows)

    def labels(self, rows: IntArray) -> Labels:
        return Labels.on_grid(self.space, self.factors(rows))
