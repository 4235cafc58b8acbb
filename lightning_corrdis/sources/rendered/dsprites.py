"""dSprites drawn from its geometry, with no download."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.factors.space import DSPRITES
from lightning_corrdis.io.resize import Framing, Size, cropped, resize_weights, sides
from lightning_corrdis.sources.base import GridSource
from lightning_corrdis.sources.devices import CPU, send
from lightning_corrdis.sources.rendered import sprites
from lightning_corrdis.sources.rendered.sprites import CROSSINGS, POSITIONS, SIDE


class _Tables(NamedTuple):
    crossings: Tensor
    """(sprite and position_y, row, crossing), from `sprites.crossings`."""
    steps: Tensor
    """(2 x 65, width): a resized row that rises by 1 at each column, then those that fall."""
    falls: Tensor
    """(crossing,): what to add to a column to find its step, for every second crossing falls."""
    weights: Tensor
    """(height, 64), which resizes the columns."""


class RenderedDSprites(GridSource):
    """The 737,280 rows of dSprites.

    A row of pixels steps up where it enters the sprite and down where it leaves. So an image is a
    sum of steps from a small table, and the table is resized in advance.
    """

    name = "dsprites_rendered"
    space = DSPRITES

    def __init__(self, resolution: Size, framing: Framing = "stretch") -> None:
        self._size, self.framing = sides(resolution), framing
        self.shape = (1, *self._size)
        self._device = CPU
        self._ready: _Tables | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(RenderedDSprites(self._size, self.framing))

    def prepare(self) -> None:
        self._tables()

    def to(self, device: torch.device) -> None:
        if device != self._device:
            self._device, self._ready = device, None

    def images(self, rows: IntArray) -> Tensor:
        tables, side, count = self._tables(), self.shape[-1], len(POSITIONS)
        sprite, x, y = np.unravel_index(rows, (len(self) // count**2, count, count))
        crossings = tables.crossings.index_select(0, send(sprite * count + y, self._device))
        centres = send((POSITIONS[x] - 0.5).astype(np.float32), self._device)
        columns = crossings.add_(centres[:, None, None]).ceil_().clamp_(0, SIDE).int()
        bags = columns.add_(tables.falls).view(-1, CROSSINGS)
        pixels = embedding_bag(bags, tables.steps, mode="sum").view(len(rows), SIDE, side)
        if self._size != (SIDE, SIDE):
            # Autocast leaves a product with `out` in float32.
            weights = tables.weights.expand(len(rows), -1, -1)
            pixels = torch.bmm(weights, pixels, out=pixels.new_empty(0)).clamp_(0, 1)
        return pixels.unsqueeze(-1).permute(0, 3, 1, 2)

    def _originals(self) -> Iterator[Array]:
        return GridSource._originals(RenderedDSprites(SIDE))

    def _weights(self) -> list[Tensor]:
        """The matrices (height, 64) and (width, 64) that frame and resize an image."""
        whole = np.empty((1, SIDE, SIDE, 0))
        kept = (cropped(whole, self._size) if self.framing == "crop" else whole).shape[1:3]
        return [
            pad(resize_weights(size, side), ((SIDE - size) // 2, (SIDE - size + 1) // 2))
            for size, side in zip(kept, self._size, strict=True)
        ]

    def _tables(self) -> _Tables:
        if self._ready is None:
            weights, across = self._weights()
            rises = torch.ones(SIDE + 1, SIDE, dtype=torch.float64).triu() @ across.double().T
            falls = (torch.arange(CROSSINGS) % 2 * len(rises)).int()
            steps = torch.cat([rises, -rises]).float()
            tables = torch.from_numpy(_crossings()), steps, falls, weights
            self._ready = _Tables(*(table.to(self._device) for table in tables))
        return self._ready


@cache
def _crossings() -> Array:
    return sprites.crossings().reshape(-1, SIDE, CROSSINGS)
