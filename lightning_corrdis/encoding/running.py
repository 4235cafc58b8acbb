"""Run an encoder over a source, a batch at a time."""

import warnings
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.encoding.embedder import Embedder
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.archives import MAX_ARRAY_BYTES
from lightning_corrdis.io.tables.delimited import MAX_COLUMNS
from lightning_corrdis.sources.base import Source


def choose_device(name: str | torch.device | None, embedder: Embedder) -> torch.device:
    """The device of that name, or else a GPU if there is one and the weights can be moved to it."""
    if name is None:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return accelerator if accelerator and embedder.module is not None else torch.device("cpu")
    try:
        torch.ones(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise CorrdisError(
            f"the device {str(name)!r} is unknown or not here: leave it out, or give cpu"
        ) from error
    return torch.device(name)


def code_blocks(
    embedder: Embedder, source: Source, rows: IntArray, batch_size: int, device: torch.device
) -> Generator[FloatArray, None, None]:
    """The rows' codes, as float32 blocks (batch, dimensions)."""
    done, first, varied = 0, None, False
    with (
        _lent(embedder.module, device),
        _full_precision() if device.type == "cuda" else nullcontext(),
        tqdm(total=len(rows), desc="Encoding", unit=" rows", delay=1, mininterval=1) as progress,
    ):
        for batch in _one_ahead(embedder.batches(source, rows, batch_size)):
            try:
                with torch.no_grad():
                    block = _as_block(embedder.embed(batch.to(device)), len(batch), embedder.name)
            except torch.OutOfMemoryError as error:
                raise CorrdisError(f"{device} ran out of memory: lower --batch-size") from error
            if first is None:
                first = block[0].copy()
                _warn_if_too_large(len(rows), len(first))
            if block.shape[1] != len(first):
                raise CorrdisError(
                    f"{embedder.name} returned {len(first):,} numbers for one row and "
                    f"{block.shape[1]:,} for another: return as many for each"
                )
            if not (finite := np.isfinite(block).all(axis=1)).all():
                row = rows[done + finite.argmin()]
                which = f"row {row}" if source.row_names is None else source.row_names[row]
                raise CorrdisError(
                    f"{embedder.name} returned NaN or infinity for {which}: "
                    "check its weights, and that it runs in float32"
                )
            done, varied = done + len(block), varied or bool((block != first).any())
            progress.update(len(block))
            yield block
    if done > 1 and not varied:
        problem = f"{embedder.name} gave every row the same code: check it, and the source"
        warnings.warn(problem, CorrdisWarning, stacklevel=2)


def _one_ahead(batches: Iterator[Tensor]) -> Iterator[Tensor]:
    """Read and prepare each batch while the network works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _as_block(output: Any, rows: int, name: str) -> FloatArray:
    if not isinstance(output, Tensor | np.ndarray):
        parts = f" with {', '.join(map(str, output))}" if isinstance(output, Mapping) else ""
        raise CorrdisError(
            f"{name} returned a {type(output).__name__}{parts}: "
            "return one tensor (batch, dimensions)"
        )
    shape = tuple(output.shape)
    long_axes = [length for length in shape[1:] if length != 1]
    if rows == 1 and len(shape) < 2:  # An encoder that ends in `squeeze()`.
        long_axes = list(shape)
    elif shape[:1] != (rows,) or len(long_axes) > 1:
        raise CorrdisError(
            f"{name} returned the shape {shape} for {rows} rows: "
            "pool or flatten it to (batch, dimensions)"
        )
    if not 1 <= (width := max(long_axes, default=1)) <= MAX_COLUMNS:
        raise CorrdisError(
            f"{name} returned {width:,} numbers for a row: pool them to 1 to {MAX_COLUMNS:,}"
        )
    return torch.as_tensor(output).float().reshape(rows, width).numpy(force=True)


def _warn_if_too_large(rows: int, dimensions: int) -> None:
    if rows > (most := MAX_ARRAY_BYTES // (8 * dimensions)):
        warnings.warn(
            f"audit and adapt read at most {most:,} rows of {dimensions:,} dimensions, and this "
            f"file will have {rows:,}: for those commands, encode a sample with --rows",
            CorrdisWarning,
            stacklevel=2,
        )


@contextmanager
def _lent(module: nn.Module | None, device: torch.device) -> Iterator[None]:
    """Have a module on the device and in evaluation mode, and then leave it as it was."""
    if module is None:
        yield
        return
    modes = [(part, part.training) for part in module.modules()]
    home = next((tensor.device for tensor in (*module.parameters(), *module.buffers())), device)
    try:
        module.to(device).eval()
        yield
    finally:
        module.to(home)
        for part, training in modes:
            part.training = training


@contextmanager
def _full_precision() -> Iterator[None]:
    """Keep NVIDIA's GPUs from rounding to TF32, which convolutions do by default."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.allow_tf32, matmul.allow_tf32
    cudnn.allow_tf32 = matmul.allow_tf32 = False
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = before
