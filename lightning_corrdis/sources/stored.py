"""Serve batches from uint8 images, in a mapped file or in memory."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.pixels import to_tensor
from lightning_corrdis.sources.base import CPU, fits, send


class StoredImages:
    """Images held as uint8 (rows, height, width, channels), or vectors as float32 (rows, features).

    A file is mapped at the first use, so it need not exist yet, and processes share its pages.

    Args:
        pixels: An `.npy` file from `convert_once`, or the array itself.
    """

    def __init__(self, pixels: Path | Array) -> None:
        self._origin = pixels
        self._device = CPU
        self._resident: Tensor | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave the map and the device's copy behind; the receiver opens the file itself."""
        return vars(StoredImages(self._origin))

    def __len__(self) -> int:
        return len(self.pixels)

    @cached_property
    def pixels(self) -> Array:
        """The images as they are stored."""
        if not isinstance(path := self._origin, Path):
            return path
        try:
            return np.asarray(np.load(path, mmap_mode="r"))
        except FileNotFoundError:
            raise CorrdisError(f"{path} is missing: call the source's prepare() first") from None
        except (ValueError, EOFError) as error:
            raise CorrdisError(f"{path} is damaged: delete it, and it is made again") from error

    def images(self, rows: IntArray) -> Tensor:
        """Float32 images (rows, channels, height, width) in [0, 1], or the vectors."""
        if self._resident is None:
            batch = send(self.pixels.take(rows, axis=0), self._device)
        else:
            batch = self._resident.index_select(0, send(np.array(rows, np.int64), self._device))
        return batch if batch.ndim == 2 else to_tensor(batch)

    def to(self, device: torch.device) -> None:
        """Answer on `device`: from a copy there if it fits, else by sending each batch."""
        if device == self._device:
            return
        self._device, self._resident = device, None
        if fits(self.pixels.nbytes, device):
            self._resident = torch.tensor(self.pixels, device=device)
