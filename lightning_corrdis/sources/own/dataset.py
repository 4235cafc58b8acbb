"""Any torch Dataset as a source, with the user's own transforms."""

import copy
import random
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset
from tqdm import tqdm

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.factors.splits import parts_named
from lightning_corrdis.io.archives import as_array
from lightning_corrdis.io.pixels import (
    Framing,
    Size,
    channels_first,
    convert,
    cropped,
    pixels_of,
    sides,
    to_tensor,
)
from lightning_corrdis.io.tables import join_labels, read_table
from lightning_corrdis.sources.base import hashes, send
from lightning_corrdis.sources.own.source import LabelledSource, Reading
from lightning_corrdis.streams import Stream

_INPUTS = ("image", "img", "pixel_values", "x", "input", "features", "vector")
_SAMPLED_ROWS, _ROWS_TO_FIND_A_LABEL = 32, 200
_ROUNDING = 1e-3


class DatasetSource(LabelledSource):
    """A map-style Dataset, whose items are read when a batch needs them.

    An item is a picture or a vector; a tuple of that and its labels; or a dict with the key
    `image` or `x`. The global generators of torch, NumPy and Python are seeded for each item, so
    random transforms that draw from them repeat on a resume and agree between ranks.

    Args:
        name: What to call it in messages and records.
        dataset: The Dataset, or one for each part, as in `{"train": a, "test": b}`.
        resolution: The size to which pictures are brought, after the user's transforms.
        framing: Whether pictures of other proportions are stretched or cropped.
        reading: How to read the labels. Given `labels`, no pass over the items is needed.
    """

    def __init__(
        self,
        name: str,
        dataset: Dataset[Any] | Mapping[str, Dataset[Any]],
        resolution: Size,
        framing: Framing,
        reading: Reading,
    ) -> None:
        parts = dict(dataset) if isinstance(dataset, Mapping) else {"": dataset}
        for part in parts.values():
            if isinstance(part, IterableDataset) or not hasattr(part, "__len__") or not len(part):
                raise CorrdisError(
                    f"{name} is empty, or has no length: give a Dataset with __len__ and "
                    "__getitem__, since batches are drawn by row number"
                )
        self.name = name
        self._dataset: ConcatDataset[Any] = ConcatDataset(parts.values())
        self._size, self.framing, self._layout = sides(resolution), framing, reading.layout
        self._device, rows = torch.device("cpu"), len(self._dataset)
        sampled = np.unique(np.linspace(0, rows - 1, _SAMPLED_ROWS).astype(int))
        first = self._inputs(sampled, sampled)
        self.shape = max(tuple(tensor.shape) for tensor in first)
        sample = self._stacked(sampled, first)
        self._in_unit_range = sample.ndim == 4 and bool(abs(sample - 0.5).max() < 0.5 + _ROUNDING)
        self._sample = sample.numpy().tobytes()
        if not torch.equal(sample, self.images(sampled)):
            self._sample = b""
            warnings.warn(
                f"{name} gives different items for one row and seed, so a resumed run will not "
                "equal an unbroken one: draw from the global generator of torch, NumPy or Python",
                CorrdisWarning,
                stacklevel=2,
            )
        table = pd.DataFrame(index=range(rows))
        table.attrs["file"] = name
        if reading.has_table:
            table = join_labels(table, reading.table(Path()), reading.columns)
        elif labels := self._scan():
            table = read_table(labels)
            table.attrs["file"] = name
        known = reading.settle(table)
        if isinstance(dataset, Mapping):
            if None in (named := [*parts_named(parts).values()]):
                raise CorrdisError(
                    f"{name} has the parts {', '.join(parts)}: call them train, validation and test"
                )
            counts = np.diff([0, *self._dataset.cumulative_sizes])
            known = replace(known, split=np.repeat(np.array(named, np.int8), counts))
        super().__init__(name, known)

    @property
    def in_unit_range(self) -> bool:
        return self._in_unit_range

    @cached_property
    def identities(self) -> Array:
        names = self.row_names
        return super().identities if names is None else hashes(name.encode() for name in names)

    def prepare(self) -> None:
        """Items are read as they are needed."""

    def __deepcopy__(self, memo: Any) -> Self:
        """A source with a device of its own. It shares the Dataset, which may hold an open file."""
        return copy.copy(self)

    def to(self, device: torch.device) -> None:
        self._device = device

    def images(self, rows: IntArray) -> Tensor:
        """The rows under one fixed draw of the random transforms, as scores need them."""
        return self.transformed(rows, rows)

    def transformed(self, rows: IntArray, seeds: IntArray) -> Tensor:
        """The rows, each under the random transforms that its seed draws."""
        return send(self._stacked(rows, self._inputs(rows, seeds)).numpy(), self._device)

    def _content(self) -> bytes:
        return self._sample

    def _originals(self) -> Iterator[Array]:
        for row in range(len(self)):
            with _own_generators():
                values = self._values(self._item(row, row)[0])
            if values.dtype == np.uint8 or self.in_unit_range:
                values = convert(values, (0, 255 if values.dtype == np.uint8 else 1))
            yield values

    def _item(self, row: int, seed: int) -> tuple[Any, Any]:
        """An item's input and its labels."""
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        item = self._dataset[row]
        if isinstance(item, Mapping):
            key = next((key for key in _INPUTS if key in item), None)
            if key is None:
                raise CorrdisError(
                    f"an item of {self.name} has the keys {list(item)}: call its input image or x"
                )
            return item[key], {name: value for name, value in item.items() if name != key}
        if isinstance(item, tuple | list) and not np.isscalar(item[0]):
            return item[0], item[1] if len(item) == 2 else item[1:]
        return item, ()

    def _values(self, value: Any) -> Array:
        """A vector, or a picture (height, width, channels), on its own scale."""
        if isinstance(value, Image.Image):
            return pixels_of(value)
        array, found = as_array(value), f"an item of {self.name}"
        if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 3:
            raise CorrdisError(
                f"{found} has shape {array.shape} and holds {array.dtype}: "
                "return a picture or a vector"
            )
        if array.ndim < 3:
            return array.astype(np.float32) if array.ndim == 1 else array[..., None]
        as_torch = isinstance(value, Tensor) and self._layout is None and array.shape[-1] > 4
        first = as_torch or channels_first(found, array.shape, self._layout, "--data.layout ")
        return array.transpose(1, 2, 0) if first else array

    def _inputs(self, rows: IntArray, seeds: IntArray) -> list[Tensor]:
        with _own_generators():
            items = [self._item(r, s) for r, s in zip(rows.tolist(), seeds.tolist(), strict=True)]
        return [self._sized(self._values(value)) for value, _ in items]

    def _sized(self, values: Array) -> Tensor:
        if values.ndim == 1:
            return torch.from_numpy(values)
        if values.dtype == np.uint8:
            small = convert(values[None], (0, 255), self._size, self.framing)
            return to_tensor(torch.from_numpy(small.copy()))[0]
        block = cropped(values[None], self._size) if self.framing == "crop" else values[None]
        picture = torch.from_numpy(block.astype(np.float32)).permute(0, 3, 1, 2)
        if picture.shape[2:] != self._size:
            low, high = picture.aminmax()
            picture = interpolate(picture, self._size, mode="bilinear", antialias=True)
            picture.clamp_(low, high)
        return picture[0]

    def _stacked(self, rows: IntArray, inputs: Sequence[Tensor]) -> Tensor:
        batch = torch.empty(len(inputs), *self.shape[1:], self.shape[0]).movedim(-1, 1)
        for place, (row, tensor) in enumerate(zip(rows, inputs, strict=True)):
            grey = tensor.ndim == len(self.shape) == 3 and len(tensor) == 1
            if (tensor.shape != self.shape and not grey) or not tensor.isfinite().all():
                raise CorrdisError(
                    f"item {row} of {self.name} has NaN, or the shape {tuple(tensor.shape)} where "
                    f"others have {self.shape}: give every item finite values of one kind"
                )
            batch[place] = tensor
        return batch

    def _scan(self) -> dict[str, list[Any]]:
        """Every item's labels by name, unless the sampled items have none."""
        count = len(self._dataset)
        some = Stream.SHUFFLE.rng().permutation(count)[:_ROWS_TO_FIND_A_LABEL].tolist()
        cells: dict[str, list[Any]] = defaultdict(lambda: [None] * count)
        with _own_generators():
            if any(_may_be_labelled(self._item(row, row)[1]) for row in (0, count - 1, *some)):
                for row in tqdm(range(count), "Reading labels", delay=1, mininterval=1):
                    for name, value in _flat(self._item(row, row)[1]).items():
                        cells[name][row] = value
        whole = self._dataset.datasets[0]
        while isinstance(whole, Subset) and not hasattr(whole, "factor_names"):
            whole = whole.dataset
        names = getattr(whole, "factor_names", None)
        if names is None or not cells:
            return dict(cells)
        if {*names} <= {*cells}:  # Labels in a dict keep their names.
            return {name: cells[name] for name in names} | cells
        if len(names) != len(cells):
            raise CorrdisError(
                f"{self.name} has {len(names)} factor_names but {len(cells)} labels in an item: "
                "give each label a name"
            )
        return dict(zip(names, cells.values(), strict=True))


def _may_be_labelled(labels: Any) -> bool:
    """Whether an item has a label, or a `None` where other items may have one."""
    labels = [*labels.values()] if isinstance(labels, Mapping) else labels
    if isinstance(labels, tuple | list):
        return any(map(_may_be_labelled, labels))
    return labels is None or bool(_flat(labels))


def _flat(labels: Any, name: str = "") -> dict[str, Any]:
    """Labels of any nesting as single values by name. Those without one are numbered.

    >>> _flat((3, {"size": np.array([0.5, 2.0])}))
    {'factor_0': 3, 'size_0': 0.5, 'size_1': 2.0}
    """
    if isinstance(labels, Tensor | np.ndarray | np.generic):
        return {} if labels.ndim > 1 else _flat(labels.tolist(), name)
    if isinstance(labels, Mapping):
        return {k: v for key, value in labels.items() for k, v in _flat(value, str(key)).items()}
    if isinstance(labels, tuple | list):
        if name and len(labels) == 1:
            return _flat(labels[0], name)
        parts = (_flat(value, f"{name or 'factor'}_{i}") for i, value in enumerate(labels))
        return {key: value for part in parts for key, value in part.items()}
    return {name or "label": labels} if isinstance(labels, str | int | float) else {}


@contextmanager
def _own_generators() -> Iterator[None]:
    """Leave the global generators as they were, whatever is seeded or drawn meanwhile."""
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        random.setstate(states[2])
