"""From an encoder and a source to a codes file."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch

from lightning_corrdis import __version__
from lightning_corrdis.arrays import IntArray
from lightning_corrdis.encoding.embedder import Embedder
from lightning_corrdis.encoding.from_code import OwnEmbedder, built, imported
from lightning_corrdis.encoding.from_timm import PREFIX, TimmEmbedder
from lightning_corrdis.encoding.running import choose_device, code_blocks
from lightning_corrdis.encoding.streaming import require_replaceable, stream_codes
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import describe_split
from lightning_corrdis.io.record import plain
from lightning_corrdis.io.resize import Framing
from lightning_corrdis.io.tables import CodesFile
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.opening import MAX_RESOLUTION, open_source
from lightning_corrdis.streams import Stream

if TYPE_CHECKING:
    from lightning_corrdis.models.model import Model

GRID_ROWS = 15_000
"""How many rows of a benchmark's complete grid are encoded by default: as many as a run scores."""

_WEIGHTS = (".pt", ".pth", ".bin", ".safetensors", ".onnx", ".pkl")
_KINDS = "a run's checkpoints/last.ckpt, timm:NAME, or an import path such as my_file.encoder"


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
    **reading: Any,
) -> EncodedFile:
    """Write a source's codes, with its factors, split and file names, for `audit` and `adapt`.

    Args:
        encoder: A checkpoint's path or its model; `timm:` and a model's name or folder; or your
            own module, class, factory or function, or its import path. Yours gets float32 pictures
            (batch, channels, height, width) in [0, 1], or what its `transform` makes of PIL images.
        source: Anything that `open_source` takes, such as a folder of pictures or a Dataset.
        out: An npz file, or a CSV file, which cannot record what made the codes.
        resolution: The side, or (height, width), of the encoder's input, if not its own.
        framing: Whether to `stretch` or to `crop` pictures to that size, if not as its own way is.
        batch_size: How many rows the encoder gets at once.
        device: By default a GPU if there is one. A plain function's input stays on the CPU.
        rows: Encode a sample of this many rows. By default all, or 15,000 of a benchmark's grid.
        seed: Seeds that sample.
        trust: Whether to import whatever code a checkpoint names, and not only yours.
        reading: `labels`, `factors` and the other options of `open_source`.
    """
    for name, value, least in ("batch size", batch_size, 1), ("rows", rows, 1), ("seed", seed, 0):
        if value is not None and value < least:
            raise CorrdisError(f"{value} is too low for the {name}: give {least} or more")
    if framing not in (None, "stretch", "crop"):
        raise CorrdisError(f"unknown framing {framing!r}: choose stretch or crop")
    out = Path(out).expanduser()
    require_replaceable(out, encoder, source, reading.get("labels"))
    embedder = _embedder(encoder, _size(resolution), framing, trust)
    place = choose_device(device, embedder)
    opened = open_source(source, embedder.size, framing=embedder.framing, **reading)
    chosen = _chosen_rows(opened, rows, seed)
    rest, notes = _all_but_codes(opened, chosen), list(opened.notes)
    if len(chosen) < len(opened):
        notes.append(f"The rows are a seeded sample of the source's {len(opened):,}: see --rows.")
    if rest.split is not None:
        notes.append(describe_split(rest.split))
    made_by = plain(
        {
            "encoder": embedder.name,
            **embedder.describe(opened),
            "source": opened.name,
            "sample": {"of": len(opened), "seed": seed} if len(chosen) < len(opened) else None,
            "device": place.type,
            "versions": {"lightning-corrdis": __version__, "torch": str(torch.__version__)},
        }
    )
    with closing(code_blocks(embedder, opened, chosen, batch_size, place)) as blocks:
        dimensions = stream_codes(out, rest, blocks, made_by)
    return EncodedFile(out, (len(chosen), dimensions), rest.labels.names, made_by, tuple(notes))


def _size(resolution: int | Sequence[int] | None) -> tuple[int, int] | None:
    if resolution is None:
        return None
    given = np.ravel(resolution).tolist()
    if len(given) not in (1, 2) or not all(1 <= side <= MAX_RESOLUTION for side in given):
        raise CorrdisError(
            f"the resolution is {resolution}: give a side, or a height and a width, "
            f"from 1 to {MAX_RESOLUTION} pixels"
        )
    return int(given[0]), int(given[-1])


def _embedder(
    encoder: Any, size: tuple[int, int] | None, framing: Framing | None, trust: bool
) -> Embedder:
    if isinstance(encoder, str | os.PathLike):
        name = os.fspath(encoder)
        if name.casefold().startswith(PREFIX):
            return TimmEmbedder(PREFIX + name[len(PREFIX) :], size, framing)
        encoder = _named(name, trust)
    else:
        name = getattr(encoder, "__qualname__", type(encoder).__name__)
    encoder = built(name, encoder)
    # Our models are told by their attributes, so that others need not wait for Lightning.
    if not all(hasattr(encoder, own) for own in ("provenance", "training_step")):
        return OwnEmbedder(name, encoder, size, framing)
    from lightning_corrdis.encoding.from_checkpoint import ModelEmbedder

    return ModelEmbedder(name, cast("Model", encoder), size, framing)


def _named(name: str, trust: bool) -> Any:
    """The model in a checkpoint, or what an import path names."""
    path = Path(name).expanduser()
    if path.suffix.lower() in _WEIGHTS and not path.exists():
        raise CorrdisError(f"there is no file {name}: give {_KINDS}")
    if path.suffix.lower() in (*_WEIGHTS, ".py"):
        raise CorrdisError(
            f"{name} alone does not say which network to run: name a function that builds and "
            "returns it, as in my_file.encoder"
        )
    if path.is_file() or path.suffix.lower() == ".ckpt":
        from lightning_corrdis.models import load_model

        return load_model(path, trust=trust)
    words = name.replace(":", ".", 1).split(".")
    if len(words) < 2 or not all(map(str.isidentifier, words)):
        found = "is a folder" if path.is_dir() else "is no encoder"
        raise CorrdisError(f"{name!r} {found}: give {_KINDS}")
    return imported(name)


def _chosen_rows(source: Source, count: int | None, seed: int) -> IntArray:
    count = count or (GRID_ROWS if isinstance(source, GridSource) else len(source))
    if count >= len(source):
        return np.arange(len(source))
    return np.sort(Stream.SCORED_ROWS.rng(seed).choice(len(source), count, replace=False))


def _all_but_codes(source: Source, rows: IntArray) -> CodesFile:
    names = rows if source.row_names is None else source.row_names[rows]
    split = None if source.split is None else source.split[rows]
    no_codes = np.empty((len(rows), 0))
    return CodesFile(no_codes, (), source.labels(rows), ids=tuple(map(str, names)), split=split)
