"""The one loop that runs a network over batches, and the encoder that feeds it."""

import hashlib
import textwrap
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.modes import judging, without_tf32
from lightning_corrdis.sources.base import GridSource, Source, in_batches

Represent = Callable[[Tensor], Any]
"""From a batch of inputs to a tensor or an array (batch, latents)."""


def encode_rows(
    represent: Represent, source: Source, rows: IntArray, batch_size: int = 256
) -> FloatArray:
    """The codes (rows, latents) of a source's rows. `represent` never sees more than a batch."""
    batches = map(source.images, in_batches(rows, batch_size))
    return torch.cat(list(encode_batches(represent, batches))).cpu().numpy()


def encode_batches(represent: Represent, batches: Iterable[Tensor]) -> Iterator[Tensor]:
    """Each batch's codes (batch, latents), in float32 or better, on the network's device."""
    for batch in batches:
        with torch.no_grad(), without_tf32():
            codes = _as_matrix(represent(batch), len(batch))
            # A compiled network writes its next output over this one.
            codes = codes.to(torch.promote_types(codes.dtype, torch.float32), copy=True)
        yield codes


def _as_matrix(output: Any, rows: int) -> Tensor:
    """Axes of length 1 may be left over, as by pooling, or missing, as after `squeeze()`."""
    if not isinstance(output, Tensor | np.ndarray):
        parts = f" with {', '.join(map(str, output))}" if isinstance(output, Mapping) else ""
        raise CorrdisError(
            f"the encoder returned a {type(output).__name__}{parts}: "
            "return one tensor or array (batch, latents)"
        )
    shape = (1, *output.shape) if rows == 1 and output.ndim < 2 else tuple(output.shape)
    if shape[:1] != (rows,) or 0 in shape or sum(length > 1 for length in shape[1:]) > 1:
        raise CorrdisError(
            f"the encoder returned the shape {shape} for {rows} rows: "
            "pool or flatten it to (batch, latents)"
        )
    return torch.as_tensor(output).reshape(rows, -1)


@dataclass(frozen=True)
class Encoder:
    """What `encode` runs: a network, and the transform that makes its input.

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
            with one_line(f"the encoder cannot move to {device}", "give --device cpu"):
                module.to(device)
            with judging(module):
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


def fingerprint(module: nn.Module | None) -> str:
    """A short hash of a network's weights; nothing if it has none."""
    digest, tensors = hashlib.sha256(), [] if module is None else module.state_dict().values()
    for tensor in (weights := [each for each in tensors if isinstance(each, Tensor)]):
        plain = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
        digest.update(plain.cpu().flatten().contiguous().view(torch.uint8).numpy(force=True).data)
    return digest.hexdigest()[:12] if weights else ""


def as_image(original: Array, channels: int) -> Image.Image:
    """A picture as a PIL image in RGB or in grey, for another library's transform."""
    if original.ndim == 1 or original.dtype != "uint8":
        raise CorrdisError(
            "the encoder transforms pictures, but the source holds vectors or values outside "
            "[0, 1]: give pictures, and take any normalisation out of your Dataset"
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
