"""What `encode` needs of any encoder: a network, and the way to prepare its input."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.resize import Framing
from lightning_corrdis.sources.base import GridSource, Source

_MOST_THREADS = 8


class Embedder(ABC):
    """An encoder with its preprocessing.

    Attributes:
        name: What messages and records call it.
        module: Holds the weights, and is moved to the device. A plain function has none.
        size: The (height, width) at which to open the source, where that matters.
        framing: How the source is to bring pictures to that size.
    """

    name: str
    module: nn.Module | None
    size: tuple[int, int] | None = None
    framing: Framing = "stretch"

    @abstractmethod
    def batches(self, source: Source, rows: IntArray, batch_size: int) -> Iterator[Tensor]:
        """The input for some rows, which are in ascending order, on the CPU."""

    @abstractmethod
    def embed(self, batch: Tensor) -> Any:
        """The codes (batch, dimensions) of such an input, once it is on the device."""

    @abstractmethod
    def describe(self, source: Source) -> dict[str, Any]:
        """The `preprocessing` in words, and anything else that is needed to repeat the codes."""


class RowEmbedder(Embedder):
    """One that prepares each picture by itself, from its original."""

    in_threads = True
    """Whether several pictures may be prepared at once."""

    @abstractmethod
    def prepare(self, original: Array) -> Tensor:
        """The input for one row of `Source.originals`."""

    def batches(self, source: Source, rows: IntArray, batch_size: int) -> Iterator[Tensor]:
        originals, shape = _originals(source, rows, batch_size), None
        with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
            while named := list(islice(originals, batch_size)):
                names, pictures = zip(*named, strict=True)
                inputs = list((pool.map if self.in_threads else map)(self.prepare, pictures))
                shape = shape or inputs[0].shape
                for name, tensor in zip(names, inputs, strict=True):
                    if tensor.shape != shape:
                        raise CorrdisError(
                            f"{name} becomes {tuple(tensor.shape)} but earlier pictures became "
                            f"{tuple(shape)}: give --resolution, or resize in your transform"
                        )
                yield torch.stack(inputs)


def as_image(original: Array, channels: int, encoder: str) -> Image.Image:
    """A picture as a PIL image in RGB or in grey, for an encoder with a transform of its own."""
    if original.ndim == 1:
        raise CorrdisError(f"{encoder} takes pictures, but the source holds vectors: give pictures")
    if original.dtype != np.uint8:
        raise CorrdisError(
            f"the source's pictures lie outside [0, 1], and {encoder} would transform them once "
            "more: take the normalisation out of your Dataset"
        )
    image = Image.fromarray(original[..., 0] if original.shape[-1] == 1 else original)
    mode = "L" if channels == 1 else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _originals(source: Source, rows: IntArray, at_once: int) -> Iterator[tuple[str, Array]]:
    if not isinstance(source, GridSource):
        yield from compress(source.originals(), np.isin(np.arange(rows[-1] + 1), rows))
        return
    # A grid is far too large to pass over for a sample of its rows.
    source.prepare()
    for some in np.split(rows, range(at_once, len(rows), at_once)):
        block = (source.images(some) * 255).round().byte().permute(0, 2, 3, 1)
        yield from zip(map(str, some), block.numpy(force=True), strict=True)
