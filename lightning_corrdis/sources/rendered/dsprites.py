"""dSprites drawn from its geometry. Every constant is fitted to real images."""

import itertools
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.factors.space import DSPRITES
from lightning_corrdis.io.pixels import cropped, resize_weights
from lightning_corrdis.sources.base import send
from lightning_corrdis.sources.rendered import SIDE, RenderedSource

CROSSINGS = 4
"""The most times that a line crosses an outline: twice for each lobe of the heart."""

SCALES = np.linspace(0.5, 1, 6)
ORIENTATIONS = np.linspace(0, 2 * np.pi, 40)
POSITIONS = np.linspace(16, 48, 32)


class RenderedDSprites(RenderedSource):
    """The 737,280 rows of dSprites.

    A row of pixels steps up where it enters the sprite and down where it leaves. So an image is a
    sum of steps from a small table, and the table is resized in advance.
    """

    name = "dsprites_rendered"
    space = DSPRITES
    channels = 1

    def images(self, rows: IntArray) -> Tensor:
        table, steps, falls, down = self._tables
        side, count = self.shape[-1], len(POSITIONS)
        sprite, x, y = np.unravel_index(rows, (len(self) // count**2, count, count))
        crossings = table.index_select(0, send(sprite * count + y, self._device))
        centres = send((POSITIONS[x] - 0.5).astype(np.float32), self._device)
        columns = crossings.add_(centres[:, None, None]).ceil_().clamp_(0, SIDE).int()
        bags = columns.add_(falls).view(-1, CROSSINGS)
        # An older torch has no `embedding_bag` for Apple's GPU.
        summed = steps[bags].sum(1) if bags.is_mps else embedding_bag(bags, steps, mode="sum")
        pixels = summed.view(len(rows), SIDE, side)
        if self._size != (SIDE, SIDE):
            # Autocast leaves a product with `out` in float32.
            weights = down.expand(len(rows), -1, -1)
            pixels = torch.bmm(weights, pixels, out=pixels.new_empty(0)).clamp_(0, 1)
        return pixels.unsqueeze(-1).permute(0, 3, 1, 2)

    def _make_tables(self) -> tuple[Tensor, ...]:
        """The crossings, steps, offsets of the falls, and the matrix that resizes the columns.

        The steps (2 x 65, width) are a resized row that rises by 1 at each column, and then those
        that fall. Every second crossing falls, so its offset leads to the second half.
        """
        whole = np.empty((1, SIDE, SIDE, 0))
        kept = (cropped(whole, self._size) if self.framing == "crop" else whole).shape[1:3]
        down, across = (
            pad(resize_weights(size, side), ((SIDE - size) // 2, (SIDE - size + 1) // 2))
            for size, side in zip(kept, self._size, strict=True)
        )
        rises = torch.ones(SIDE + 1, SIDE, dtype=torch.float64).triu() @ across.double().T
        falls = (torch.arange(CROSSINGS) % 2 * len(rises)).int()
        return torch.from_numpy(_crossings()), torch.cat([rises, -rises]).float(), falls, down


@cache
def _crossings() -> Array:
    """Where the centre line of each row of pixels enters and leaves each sprite.

    Returns:
        float32 (sprite and position_y, row, crossing): x from the sprite's centre, in
        rising order and padded with infinity.
    """
    heights = np.arange(SIDE) + 0.5 - POSITIONS[:, None]
    outlines = _outlines()
    sizes = len(outlines), len(SCALES), len(ORIENTATIONS)
    table = np.full((*sizes, *heights.shape, CROSSINGS), np.inf, np.float32)
    for shape, scale, orientation in np.ndindex(sizes):
        cos, sin = np.cos(ORIENTATIONS[orientation]), np.sin(ORIENTATIONS[orientation])
        x, y = SCALES[scale] * np.array([[cos, sin], [-sin, cos]]) @ outlines[shape]
        near = (y.min() < heights) & (heights < y.max())
        found = _cross(x, y, heights[near])[:, :CROSSINGS]
        table[shape, scale, orientation, near, : found.shape[1]] = found
    return table.reshape(-1, SIDE, CROSSINGS)


def _outlines() -> tuple[Array, Array, Array]:
    """Closed polygons (2, vertices) in pixels, about the sprite's centre, with y downward."""
    t = np.linspace(0, 2 * np.pi, 513)
    square = 9.6 * np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])
    ellipse = np.array([12.8 * np.cos(t), 7.2 * np.sin(t)])
    lobes = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    heart = np.array([9.6 * np.sin(t) ** 3, -1.438 - 0.6618 * lobes])
    return square, ellipse, heart


def _cross(x: Array, y: Array, heights: Array) -> Array:
    """The sorted x (heights, stretches) of a polygon's stretches that only rise or only fall."""
    turns = np.flatnonzero(np.diff(np.diff(y) > 0)) + 1
    found = []
    for start, stop in itertools.pairwise([0, *turns, len(y) - 1]):
        stretch = np.arange(start, stop + 1)[:: 1 if y[start] < y[stop] else -1]
        found.append(np.interp(heights, y[stretch], x[stretch], left=np.inf, right=np.inf))
    return np.sort(np.transpose(found))
