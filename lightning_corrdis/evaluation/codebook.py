"""Encode a source's rows in batches, and each distinct row once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.modes import without_tf32
from lightning_corrdis.sources.base import Source

Represent = Callable[[Tensor], Any]
"""From images (batch, channels, side, side) in [0, 1] to a tensor or array (batch, latents)."""


@torch.no_grad()
@without_tf32()
def encode_rows(
    represent: Represent, source: Source, rows: IntArray, batch_size: int = 256
) -> FloatArray:
    """The codes (rows, latents) of a source's rows. `represent` never sees more than a batch."""
    batches = []
    for start in range(0, len(rows), batch_size):
        images = source.images(rows[start : start + batch_size])
        codes = represent(images)
        shape = tuple(getattr(codes, "shape", ()))
        if len(shape) != 2 or shape[0] != len(images):
            raise CorrdisError(
                f"the encoder gave a {type(codes).__name__} of shape {shape} for {len(images)} "
                "images: return one tensor or array (images, latents)"
            )
        codes = torch.as_tensor(codes)
        batches.append(codes.to(torch.promote_types(codes.dtype, torch.float32), copy=True))
    return torch.cat(batches).cpu().numpy()


class CodeBook:
    """Call it with row numbers to get their codes, which it remembers.

    Args:
        encode: From distinct row numbers to their codes.
        count: How many rows the source has.
    """

    def __init__(self, encode: Callable[[IntArray], FloatArray], count: int) -> None:
        self._encode = encode
        self._known = np.zeros(count, bool)
        self._codes = np.empty((count, 0), np.float32)

    def __call__(self, rows: IntArray) -> FloatArray:
        new = np.unique(rows[~self._known[rows]])
        if len(new):
            codes = self._encode(new)
            if not np.isfinite(codes).all():
                row = new[~np.isfinite(codes).all(axis=1)][0]
                raise CorrdisError(f"the code of row {row} is not finite: the encoder has diverged")
            if not self._codes.size:
                self._codes = np.empty((len(self._known), codes.shape[1]), codes.dtype)
            self._codes[new], self._known[new] = codes, True
        return self._codes[rows].astype(np.float64)
