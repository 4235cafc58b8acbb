"""Resize blocks of images."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from lightning_corrdis.arrays import Array

_WORKING_VALUES = 2**20


def resize(block: Array, side: int) -> Array:
    """Uint8 images (n, height, width, channels) as (n, side, side, channels).

    Shrinking by whole factors takes the mean of each pixel's area. Anything else is bilinear, with
    anti-aliasing. Images that are not square are stretched.

    >>> resize(np.array([[0, 100], [200, 100]], np.uint8).reshape(1, 2, 2, 1), 1).ravel()
    array([100], dtype=uint8)
    """
    count, height, width, channels = block.shape
    if height == width == side:
        return block
    method = _area if height % side == width % side == 0 else _bilinear
    resized = np.empty((count, side, side, channels), np.uint8)
    step = max(1, _WORKING_VALUES // (max(height, side) * max(width, side) * channels))
    for start in range(0, count, step):
        resized[start : start + step] = method(block[start : start + step], side)
    return resized


def resize_weights(size: int, side: int) -> Tensor:
    """The matrix (side, size) by which `resize` multiplies each axis of a square image.

    >>> resize_weights(4, 2).tolist()
    [[0.5, 0.5, 0.0, 0.0], [0.0, 0.0, 0.5, 0.5]]
    """
    identity = torch.eye(size, dtype=torch.float64)
    if size % side == 0:
        return identity.view(side, -1, size).mean(dim=1).float()
    weights = interpolate(identity[None, None], size=(side, size), mode="bilinear", antialias=True)
    return weights[0, 0].float()


def _area(block: Array, side: int) -> Array:
    down, across = block.shape[1] // side, block.shape[2] // side
    area = down * across
    wide = np.min_scalar_type(256 * area)
    rows = sum((block[:, i::down] for i in range(1, down)), block[:, ::down].astype(wide))
    total = sum((rows[:, :, j::across] for j in range(1, across)), rows[:, :, ::across])
    return (total + area // 2) // area


def _bilinear(block: Array, side: int) -> Array:
    images = torch.from_numpy(block.astype(np.float32)).permute(0, 3, 1, 2)
    resized = interpolate(images, size=(side, side), mode="bilinear", antialias=True)
    return resized.round_().permute(0, 2, 3, 1).numpy()
