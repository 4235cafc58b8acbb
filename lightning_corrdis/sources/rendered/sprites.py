"""The outlines of dSprites' three shapes, and where the rows of an image cross them.

Every constant is fitted to real images. An outline is a closed polygon (2, vertices) in pixels,
about the sprite's centre, with y downward.
"""

import itertools

import numpy as np

from lightning_corrdis.arrays import Array

SIDE = 64
CROSSINGS = 4
"""The most times that a line crosses an outline: twice for each lobe of the heart."""

SCALES = np.linspace(0.5, 1, 6)
ORIENTATIONS = np.linspace(0, 2 * np.pi, 40)
POSITIONS = np.linspace(16, 48, 32)


def crossings() -> Array:
    """Where the centre line of each row of pixels enters and leaves each sprite.

    Returns:
        float32 (shape, scale, orientation, position_y, row, crossing): x from the sprite's centre,
        in rising order and padded with infinity.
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
    return table


def _outlines() -> tuple[Array, Array, Array]:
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
