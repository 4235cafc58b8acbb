"""From an encoder and a source to a codes file."""

import json
import os
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from lightning_corrdis import __version__
from lightning_corrdis.encoding.loading import load_encoder
from lightning_corrdis.encoding.loop import fingerprint, one_line
from lightning_corrdis.encoding.texts import Texts
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.factors.splits import describe_split
from lightning_corrdis.io.archives import MAX_ARRAY_BYTES
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.io.pixels import Framing, sides
from lightning_corrdis.io.record import plain
from lightning_corrdis.io.tables import MAX_COLUMNS, CodesFile, write_codes
from lightning_corrdis.sources.base import GridSource
from lightning_corrdis.sources.opening import checked_size, open_source
from lightning_corrdis.streams import Stream

GRID_ROWS = 15_000
"""How many rows of a benchmark's complete grid are encoded by default: as many as a run scores."""
_MADE_BY = "made_by.npy"


@dataclass(frozen=True)
class EncodedFile(os.PathLike[str]):
    """A codes file that was written. It serves as a path, and prints what it holds.

    Attributes:
        path: Where it lies.
        shape: (rows, dimensions) of its codes.
        factors: The factors' names.
        made_by: The encoder, its preprocessing and the source, as the file records them.
        notes: Sentences that say how the source was understood.
    """

    path: Path
    shape: tuple[int, int]
    factors: tuple[str, ...]
    made_by: dict[str, Any]
    notes: tuple[str, ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        (rows, dimensions), made_by = self.shape, self.made_by
        lines = (
            f"Encoded {rows:,} rows into {dimensions:,} dimensions with {made_by['encoder']}.",
            f"Preprocessing: {made_by['preprocessing']}.",
            f"Factors: {', '.join(self.factors) or 'none, since the rows have no labels'}.",
        )
        return "\n".join([*lines, *self.notes, "", f"Codes: {self.path}"])


def encode(
    encoder: Any,
    source: Any,
    out: str | os.PathLike[str],
    *,
    resolution: int | Sequence[int] | None = None,
    framing: Framing | None = None,
    batch_size: int = 32,
    device: str | torch.device | None = None,
    rows: int | None = None,
    seed: int = 0,
    trust: bool = False,
    text: str | None = None,
    layer: int | None = None,
    **reading: Any,
) -> EncodedFile:
    """Write a source's codes, with its labels, subjects, split and file names, for `audit`.

    Args:
        encoder: A checkpoint's path or its model; `timm:` or `hf:` and a model's name or folder;
            or your own module, class, factory or function, or its import path. Yours gets float32
            pictures (batch, channels, height, width) in [0, 1], or what its `transform` makes of
            PIL images.
        source: Anything that `open_source` takes, such as a folder of pictures or a Dataset.
        out: An npz file, or a CSV file, which cannot record what made the codes.
        resolution: The side, or (height, width), of the encoder's input, if not its own.
        framing: Whether to `stretch` or to `crop` pictures to that size, if not as its own way is.
        batch_size: How many rows the encoder gets at once.
        device: By default a GPU if there is one. A plain function's input stays on the CPU.
        rows: Encode a sample of this many rows. By default all, or 15,000 of a benchmark's grid.
        seed: Seeds that sample.
        trust: Whether to import whatever code a checkpoint names, and not only yours.
        text: For `hf:`, the column of a table that holds the texts to encode.
        layer: For `hf:`, which hidden states to pool: 0 is the embeddings, and -1 the last layer.
        reading: `labels`, `subject`, `missing`, `ignore` and other options of `open_source`.
    """
    for name, value, least in ("batch size", batch_size, 1), ("rows", rows, 1), ("seed", seed, 0):
        if value is not None and value < least:
            raise CorrdisError(f"{value} is too low for the {name}: give {least} or more")
    if framing not in (None, "stretch", "crop"):
        raise CorrdisError(f"unknown framing {framing!r}: choose stretch or crop")
    output = codes_output(out := Path(out).expanduser(), encoder, source, reading.get("labels"))
    size = checked_size(resolution)
    loaded = load_encoder(encoder, sides(size) if size else None, framing, trust, layer, bool(text))
    place = _device(device, movable=loaded.module is not None)
    opener: Any = partial(Texts, column=text) if text else loaded.open_as_trained or open_source
    opened = opener(source, **reading)

    chosen, sample, notes = np.arange(len(opened)), None, list(opened.notes)
    rows = rows or (GRID_ROWS if isinstance(opened, GridSource) else len(opened))
    if rows < len(opened):
        chosen = np.sort(Stream.SCORED_ROWS.rng(seed).choice(len(opened), rows, replace=False))
        sample = {"of": len(opened), "seed": seed}
        notes.append(f"The rows are a seeded sample of the source's {len(opened):,}: see --rows.")
    if (split := None if opened.split is None else opened.split[chosen]) is not None:
        notes.append(describe_split(split))
    ids = tuple(map(str, chosen if opened.row_names is None else opened.row_names[chosen]))
    labels = opened.labels(chosen)

    versions = {"lightning-corrdis": __version__, "torch": str(torch.__version__)}
    made_by = plain(
        loaded.made_by
        | {"source": opened.name, "sample": sample, "device": place.type, "versions": versions}
        | {"weights": fingerprint(loaded.module), "text": text}
        | {"path": str(Path(source).absolute()) if isinstance(source, str | os.PathLike) else None}
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        closing(loaded.codes(opened, chosen, batch_size, place)) as batches,
        tempfile.TemporaryFile(dir=out.parent) as spool,
    ):
        codes = _spooled(batches, ids, spool)
        names = tuple(f"z{i}" for i in range(codes.shape[1]))
        file = CodesFile(codes, names, labels, ids=ids, split=split)
        out = output.write(out.name, lambda path: _write(path, file, made_by))
    return EncodedFile(out, (len(ids), len(names)), labels.names, made_by, tuple(notes))


def codes_output(out: Path, *inputs: Any) -> Output:
    """Where a codes file goes. It refuses another kind of name, and a file that is the user's."""
    if out.suffix.lower() not in (".npz", ".csv"):
        raise CorrdisError(f"cannot write codes to {out}: name a file that ends in .npz or .csv")
    output = Output(out.parent, "encode", inputs, is_earlier=_says_its_maker)
    output.require(out.name)
    return output


def _write(path: Path, codes: CodesFile, made_by: dict[str, Any]) -> None:
    write_codes(path, codes)
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path, "a") as archive, archive.open(_MADE_BY, "w") as file:
            np.save(file, json.dumps(made_by))


def _says_its_maker(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.namelist()[-1:] == [_MADE_BY]
    return False


def _device(name: str | torch.device | None, movable: bool) -> torch.device:
    if name is None:
        has_one = movable and torch.accelerator.is_available()
        return (has_one and torch.accelerator.current_accelerator()) or torch.device("cpu")
    with one_line(f"cannot use the device {name}", "leave out --device, or give cpu"):
        torch.ones(1, device=name).cpu()
    return torch.device(name)


def _spooled(batches: Iterator[Tensor], ids: Sequence[str], spool: IO[bytes]) -> np.memmap:
    """The codes as float32, in a file that is mapped, so that they are never all in memory."""
    done, width = 0, 0
    with tqdm(total=len(ids), desc="Encoding", unit=" rows", delay=1, mininterval=1) as progress:
        for block in (batch.float().numpy(force=True) for batch in batches):
            if block.shape[1] != (width := width or block.shape[1]) or width > MAX_COLUMNS:
                raise CorrdisError(
                    f"the encoder returned {block.shape[1]:,} numbers for row {ids[done]}: pool "
                    f"them to the same number for every row, at most {MAX_COLUMNS:,}"
                )
            if not (finite := np.isfinite(block).all(axis=1)).all():
                raise CorrdisError(
                    f"the encoder returned NaN or infinity for row {ids[done + finite.argmin()]}: "
                    "check its weights, and that it runs in float32"
                )
            if not done and len(ids) > (most := MAX_ARRAY_BYTES // (8 * width)):
                problem = f"audit and adapt read at most {most:,} such rows: sample with --rows"
                warnings.warn(problem, CorrdisWarning, stacklevel=3)
            spool.write(block.tobytes())
            done += len(block)
            progress.update(len(block))
    spool.flush()
    return np.memmap(spool, np.float32, "r", shape=(done, width))
