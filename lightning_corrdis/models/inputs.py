"""Take what users give a model in the forms that they have, and say what is wrong with it."""

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.nn.batches import Batch
from lightning_corrdis.nn.modes import is_mapped
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import listing

Number = TypeVar("Number", int, float)
MOST_LATENTS = 4096
_OVERSHOOT = 0.25
"""Interpolation and added noise leave images a little outside [0, 1]."""
_SAMPLED_ROWS = 20_000


def vectors(rows: Any, features: Sequence[str]) -> Array:
    """Rows (rows, features) of an array, or of a DataFrame that has the features in any order."""
    if hasattr(rows, "columns"):
        named = {str(name).casefold(): name for name in rows.columns}
        if features and all(name.casefold() in named for name in features):
            rows = rows[[named[name.casefold()] for name in features]]
        check_features([str(name) for name in rows.columns], features)
    return np.atleast_2d(np.asarray(rows, np.float32))


def check_features(names: Sequence[str], features: Sequence[str]) -> None:
    """Refuse columns that share names with the training table's features, but not their order."""
    given, known = ([name.casefold() for name in each] for each in (names, features))
    if given != known and (shared := {*given} & {*known}):
        odd = [name for name in (*features, *names) if name.casefold() not in shared]
        raise CorrdisError(
            f"the features {f'differ by {listing(odd)}' if odd else 'are in another order'}: "
            f"give those that the model was trained on, {listing(features)}, and name any "
            "labels with --factors"
        )


def unpack(batch: Any) -> tuple[Tensor, Tensor | None]:
    """x and y of a tensor, or of a tuple or list that starts with x. A y of text is left out."""
    x, y, *_ = (*batch, None, None) if isinstance(batch, (tuple, list)) else (batch, None)
    if not isinstance(x, Tensor):
        raise CorrdisError(
            f"a batch holds a {type(x).__name__}: have the dataset return a tensor, or a pair "
            "(x, y) of tensors"
        )
    return x, y if isinstance(y, Tensor) else None


def as_batch(batch: Any, shape: tuple[int, ...], paired: bool) -> Batch:
    """The `Batch` of x, with y as its labels; or, where y is a second view of x, of the pairs."""
    if isinstance(batch, Batch):
        return batch
    x, y = unpack(batch)
    if paired and y is not None and y.shape == x.shape:
        x, y = torch.stack([x, y], 1), None
    if x.ndim != len(shape) + 1 and not (paired and x.shape[1:2] == (2,)):
        check_shape(x, shape)
    if y is None:
        return Batch(x)
    leading = x.shape[: -len(shape)]
    y = y if y.shape[: len(leading)] == leading else torch.stack([y, y], 1)
    return Batch(x, labels=y.float().reshape(*leading, -1))


def check_shape(x: Tensor, shape: tuple[int, ...]) -> None:
    """Refuse a batch whose rows do not have this shape."""
    if x.shape[1:] != shape:
        raise CorrdisError(
            f"the input has the shape {tuple(x.shape)}, but the model takes "
            f"(batch, {', '.join(map(str, shape))}): prepare it as the training data were, or "
            "build a model of that shape"
        )


def in_unit_range(images: Tensor) -> bool:
    """Whether pixels lie in [0, 1], or nearly."""
    return bool(images.amin() >= -_OVERSHOOT and images.amax() <= 1 + _OVERSHOOT)


def check_values(x: Tensor, images: bool, bounded: bool = True, training: bool = False) -> None:
    """Refuse NaN, and pixels in 0-255. This waits for the device.

    Args:
        x: A batch.
        images: Whether it holds pixels. Other values may have any range.
        bounded: Whether pixels should lie in [0, 1], as normalised ones do not.
        training: Whether others that do not are refused, rather than warned of.
    """
    if not x.numel() or torch.compiler.is_compiling() or is_mapped(x):
        return
    x = x.detach()
    low, high = x.amin(), x.amax()
    if not (low.isfinite() and high.isfinite()):
        raise CorrdisError("the input holds NaN or infinite values: fill them in, or drop the rows")
    if images and low >= 0 and (2 if bounded else 32) < high <= 255:
        raise CorrdisError("the pixels seem to be in 0-255: divide them by 255")
    if images and bounded and not in_unit_range(x):
        message = f"the pixels run from {low:.4g} to {high:.4g}, but this model takes 0 to 1"
        if training or high > 255:
            raise CorrdisError(f"{message}: rescale them, or train with the gaussian likelihood")
        warnings.warn(f"{message}: use model.preprocess", CorrdisWarning, stacklevel=4)


def training_sample(trainer: Trainer) -> list[Any]:
    """Batches of the training data, the same on every rank, that leave training's order alone."""
    data, loader = trainer.datamodule, trainer.train_dataloader  # type: ignore[attr-defined]
    batches: Any
    if hasattr(data, "batch"):
        batches, size = map(data.batch, itertools.count()), data.batch_size
    elif isinstance(loader, DataLoader) and not isinstance(loader.dataset, IterableDataset):
        generator, size = torch.Generator().manual_seed(Stream.SHUFFLE.torch_seed()), 250
        batches = DataLoader(
            loader.dataset, size, shuffle=True, collate_fn=loader.collate_fn, generator=generator
        )
    else:
        raise CorrdisError(
            "the model cannot measure its inputs' means and scales on a stream: give it a "
            "DataLoader of a dataset with a length, or first call model.x_scale.fit(rows)"
        )
    return list(itertools.islice(batches, max(1, _SAMPLED_ROWS // size)))


def in_range(name: str, value: Number, low: float = 0, high: float = math.inf) -> Number:
    """An argument that must be finite and within these bounds."""
    if not (low <= value <= high and math.isfinite(value)):
        bounds = f"from {low} to {high:,}" if high < math.inf else f"of {low} or more"
        raise CorrdisError(f"{name} is {value}: give a finite number {bounds}")
    return value


def positive(name: str, value: float) -> float:
    """An argument that must be finite and above 0."""
    if not 0 < value < math.inf:
        raise CorrdisError(f"{name} is {value}: give a finite number above 0")
    return value


def one_of(name: str, value: str, literal: Any) -> str:
    """An argument that must be one of the words of a `Literal`."""
    if value not in get_args(literal):
        raise CorrdisError(f"unknown {name} {value!r}: choose {' or '.join(get_args(literal))}")
    return value
