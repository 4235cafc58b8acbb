"""A look-alike of Shapes3D that needs no download."""

import colorsys
import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.factors.space import SHAPES3D
from lightning_corrdis.io.resize import Framing, Size, resize, sides
from lightning_corrdis.sources.base import GridSource
from lightning_corrdis.sources.devices import CPU, send
from lightning_corrdis.sources.rendered import room

_SKY = (153, 226, 249)
_CACHED_PIXELS = 2**15
"""So many pixels are coloured at a time on a CPU, to stay in its cache."""


class RenderedShapes3D(GridSource):
    """The 480,000 rows of Shapes3D, each the product of a scene's shading maps and a palette.

    The three colours choose one of 1,000 palettes; size, shape and azimuth one of 480 scenes. Both
    hold integers up to 255, so a GPU's reduced-precision matrix products lose nothing of them.
    """

    name = "shapes3d_rendered"
    space = SHAPES3D

    def __init__(self, resolution: Size, framing: Framing = "stretch") -> None:
        self._size, self.framing = sides(resolution), framing
        self.shape = (3, *self._size)
        self._device = CPU
        self._tables: tuple[Tensor, Tensor] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(RenderedShapes3D(self._size, self.framing))

    def prepare(self) -> None:
        self._maps_and_palettes()

    def to(self, device: torch.device) -> None:
        if device != self._device:
            self._device, self._tables = device, None

    def images(self, rows: IntArray) -> Tensor:
        maps, palettes = self._maps_and_palettes()
        palette, scene = send(np.array(np.divmod(rows, len(maps)), np.int64), self._device)
        shading, colours = maps.index_select(0, scene), palettes.index_select(0, palette)
        channels, height, width = self.shape
        # With beta=0, MPS still multiplies what the buffer holds, and that may be NaN.
        allocate = colours.new_zeros if self._device.type == "mps" else colours.new_empty
        pixels = allocate(len(rows), height * width, channels)
        cached = _CACHED_PIXELS // (height * width)
        step = max(1, cached if self._device.type == "cpu" else len(rows))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            # Autocast leaves an in-place product in float32.
            pixels[part].baddbmm_(shading[part].float(), colours[part], beta=0, alpha=255**-2)
            pixels[part].clamp_(max=1)
        return pixels.view(len(rows), height, width, channels).permute(0, 3, 1, 2)

    def _originals(self) -> Iterator[Array]:
        return GridSource._originals(RenderedShapes3D(room.SIDE))

    def _maps_and_palettes(self) -> tuple[Tensor, Tensor]:
        """Maps (scenes, pixels, surfaces) and palettes (palettes, surfaces, channels)."""
        if self._tables is None:
            maps = torch.from_numpy(resize(_scenes(), self._size, self.framing)).flatten(1, 2)
            self._tables = maps.to(self._device), _palettes().to(self._device)
        return self._tables


@cache
def _scenes() -> Array:
    return room.shading_maps().reshape(-1, room.SIDE, room.SIDE, len(room.SURFACES))


def _palettes() -> Tensor:
    hues = [colorsys.hsv_to_rgb(step / 10, 1, 255) for step in range(10)]
    palettes = [(*colours, _SKY) for colours in itertools.product(hues, repeat=3)]
    return torch.tensor(palettes, dtype=torch.float32).round()
