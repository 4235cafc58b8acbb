"""An encoder is a network and the transform that makes its input."""

import textwrap
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.encoding.loop import Represent, encode_batches
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.modes import judging
from lightning_corrdis.sources.base import GridSource, Source, in_batches


@dataclass(frozen=True)
class Encoder:
    """What `encode` runs.

    Attributes:
        network: A module, a method of one, or a plain function.
        transform: From a list of the source's `originals` to the network's batch.
        made_by: The `encoder`'s name, its `preprocessing` in words, and whatever else is needed
            to repeat its codes.
        open_as_trained: For one of our models, what opens a source as it was opened in training.
            The transform then gets that source's `images`.
    """

    network: Represent
    transform: Callable[[Any], Tensor]
    made_by: dict[str, Any]
    open_as_trained: Callable[..., Source] | None = None

    @property
    def module(self) -> nn.Module | None:
        """What holds the network's weights. A plain function has none."""
        owner = getattr(self.network, "__self__", self.network)
        return owner if isinstance(owner, nn.Module) else None

    def codes(
        self, source: Source, rows: IntArray, batch_size: int, device: torch.device
    ) -> Generator[Tensor, None, None]:
        """The codes of ascending rows, by the batch. The module is afterwards as it was."""
        module = nn.Module() if self.module is None else self.module
        weights = [*module.parameters(), *module.buffers()]
        home = weights[0].device if weights else device
        dtype = next((w.dtype for w in weights if w.is_floating_point()), torch.float32)

        def run(batch: Tensor) -> Any:
            what = f"{self.made_by['encoder']} failed on a batch of shape {tuple(batch.shape)}"
            with one_line(what, "mend it, or change --resolution or --batch-size"):
                return self.network(batch.to(device, dtype if batch.is_floating_point() else None))

        batches = map(self.transform, self._read(source, rows, batch_size))
        try:
            with judging(module.to(device)):
                yield from encode_batches(run, _one_ahead(batches))
        finally:
            module.to(home)

    def _read(self, source: Source, rows: IntArray, batch_size: int) -> Iterator[Any]:
        if self.open_as_trained or isinstance(source, GridSource):  # A grid is too long to pass.
            source.prepare()
            for images in map(source.images, in_batches(rows, batch_size)):
                yield images if self.open_as_trained else list(source.as_originals(images))
            return
        originals = compress(source.originals(), np.isin(np.arange(rows[-1] + 1), rows))
        while batch := [original for _, original in islice(originals, batch_size)]:
            yield batch


def as_image(original: Array, channels: int) -> Image.Image:
    """A picture as a PIL image in RGB or in grey, for another library's transform."""
    if original.ndim == 1:
        raise CorrdisError(
            "the encoder takes pictures, but the source holds vectors: give pictures"
        )
    if original.dtype != np.uint8:
        raise CorrdisError(
            "the source's pictures lie outside [0, 1], and the encoder would transform them once "
            "more: take the normalisation out of your Dataset"
        )
    image = Image.fromarray(original[..., 0] if original.shape[-1] == 1 else original)
    return image.convert("L" if channels == 1 else "RGB")


@contextmanager
def one_line(what: str, remedy: str) -> Iterator[None]:
    """Report any failure of code that is not ours in one line."""
    try:
        yield
    except CorrdisError:
        raise
    except Exception as error:
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 240, placeholder=" ...")
        raise CorrdisError(f"{what} ({cause}): {remedy}") from error


def _one_ahead(batches: Iterator[Tensor]) -> Iterator[Tensor]:
    """Read and transform each batch while the network works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
