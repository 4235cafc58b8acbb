"""The one loop that runs a network over batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.modes import without_tf32
from lightning_corrdis.sources.base import Source, in_batches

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
