"""Look-alikes of dSprites and Shapes3D that need no download."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from lightning_corrdis.arrays import Array
from lightning_corrdis.io.pixels import Framing, Size, sides
from lightning_corrdis.sources.base import CPU, GridSource

SIDE = 64
"""The width and height at which the scenes are drawn, before they are resized."""


class RenderedSource(GridSource):
    """A grid whose images are drawn, a batch at a time, from a few tables on the device."""

    channels: int

    def __init__(self, resolution: Size, framing: Framing = "stretch") -> None:
        self._size, self.framing, self._device = sides(resolution), framing, CPU
        self.shape = (self.channels, *self._size)

    def __getstate__(self) -> dict[str, Any]:
        return vars(type(self)(self._size, self.framing))

    def prepare(self) -> None:
        self._tables  # noqa: B018

    def to(self, device: torch.device) -> None:
        if device != self._device:
            self._device = device
            vars(self).pop("_tables", None)

    def _originals(self) -> Iterator[Array]:
        return GridSource._originals(type(self)(SIDE))

    @cached_property
    def _tables(self) -> list[Tensor]:
        return [table.to(self._device) for table in self._make_tables()]

    @abstractmethod
    def _make_tables(self) -> tuple[Tensor, ...]: ...
