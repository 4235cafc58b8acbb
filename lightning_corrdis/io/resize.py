"""Resize blocks of images."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from lightning_corrdis.arrays import Array

Size = int | tuple[int, int]
"""The side of a square, or (height, width)."""
Framing = Literal["stretch", "crop"]

_WORKING_VALUES = 2**20


def sides(size: Size) -> tuple[int, int]:
    """(height, width)."""
    return (size[0], size[1]) if isinstance(size, tuple | list) else (size, size)


def resize(block: Array, size: Size, framing: Framing = "stretch") -> Array:
    """Uint8 images (n, height, width, channels) at another height and width.

    Shrinking by whole factors takes the mean of each pixel's area. Anything else is bilinear, with
    anti-aliasing. Images of other proportions are stretched, or cropped about their centre.

    >>> resize(np.array([[0, 100], [200, 100]], np.uint8).reshape(1, 2, 2, 1), 1).ravel()
    array([100], dtype=uint8)
    """
    size = rows, columns = sides(size)
    if framing == "crop":
        block = cropped(block, size)
    count, height, width, channels = block.shape
    if (height, width) == size:
        return block
    method = _area if height % rows == width % columns == 0 else _bilinear
    resized = np.empty((count, rows, columns, channels), np.uint8)
    step = max(1, _WORKING_VALUES // (max(height, rows) * max(width, columns) * channels))
    for start in range(0, count, step):
        resized[start : start + step] = method(block[start : start + step], size)
    return resized


def resize_weights(size: int, side: int) -> Tensor:
    """The matrix (side, size) by which `resize` multiplies one axis of an image.

    >>> resize_weights(4, 2).tolist()
    [[0.5, 0.5, 0.0, 0.0], [0.0, 0.0, 0.5, 0.5]]
    """
    identity = torch.eye(size, dtype=torch.float64)
    if size % side == 0:
        return identity.view(side, -1, size).mean(dim=1).float()
    weights = interpolate(identity[None, None], size=(side, size), mode="bilinear", antialias=True)
    return weights[0, 0].float()


def cropped(block: Array, size: tuple[int, int]) -> Array:
    """The largest centre of images (n, height, width, channels) with the proportions of `size`."""
    scale = min(block.shape[1] / size[0], block.shape[2] / size[1])
    height, width = (max(1, round(side * scale)) for side in size)
    top, left = (block.shape[1] - height) // 2, (block.shape[2] - width) // 2
    return block[:, top : top + height, left : left + width]


def _area(block: Array, size: tuple[int, int]) -> Array:
    down, across = block.shape[1] // size[0], block.shape[2] // size[1]
    area = down * across
    wide = np.min_scalar_type(256 * area)
    rows = sum((block[:, i::down] for i in range(1, down)), block[:, ::down].astype(wide))
    total = sum((rows[:, :, j::across] for j in range(1, across)), rows[:, :, ::across])
    return (total + area // 2) // area


def _bilinear(block: Array, size: tuple[int, int]) -> Array:
    images = torch.from_numpy(block.astype(np.float32)).permute(0, 3, 1, 2)
    resized = interpolate(images, size=size, mode="bilinear", antialias=True)
    return resized.round_().permute(0, 2, 3, 1).numpy()
