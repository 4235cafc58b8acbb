"""What every source of images or vectors offers, and how its rows reach a device."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.pixels import Framing
from lightning_corrdis.streams import Stream


class Source(ABC):
    """Images, or vectors, addressed by row number.

    Building a source downloads and converts nothing; `prepare` does the slow work.

    Attributes:
        name: The source's bundled name, or its path.
        space: Its factors. Empty where the rows have no labels.
        shape: (channels, height, width) of what `images` returns, or (features,) for vectors.
        framing: How images of other proportions got that shape.
        split: Each row's part, as in `factors.splits`, if the data come with a split.
        notes: Sentences that tell the user how the data were understood.
        feature_names: For vectors from a table, the names of its columns.
    """

    name: str
    space: FactorSpace
    shape: tuple[int, ...]
    framing: Framing = "stretch"
    split: IntArray | None = None
    notes: tuple[str, ...] = ()
    feature_names: tuple[str, ...] | None = None

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def prepare(self) -> None:
        """Fetch, convert or render what `images` needs. Safe to repeat, and to run in parallel."""

    @abstractmethod
    def images(self, rows: IntArray) -> Tensor:
        """Float32 (rows, *shape): images in [0, 1] and channels-last in memory, or raw vectors."""

    def transformed(self, rows: IntArray, seeds: IntArray) -> Tensor:
        """`images` for training: under the random transforms, if any, that each seed draws."""
        return self.images(rows)

    @abstractmethod
    def to(self, device: torch.device) -> None:
        """Have `images` answer on `device`, from data kept there if they fit."""

    @abstractmethod
    def factors(self, rows: IntArray) -> IntArray:
        """The rows' values (rows, factors) in `space`: binned if continuous, and -1 if missing."""

    @abstractmethod
    def labels(self, rows: IntArray) -> Labels:
        """The rows' labels as the metrics take them: not binned, and NaN if missing."""

    @property
    def in_unit_range(self) -> bool:
        """Whether `images` stays within [0, 1], as a Bernoulli likelihood needs."""
        return len(self.shape) == 3

    @property
    def row_names(self) -> Array | None:
        """Each row's file, relative to its folder, or its id. `None` where rows have neither."""
        return None

    def originals(self) -> Iterator[tuple[str, Array]]:
        """Each row's name and picture, at its own size, as uint8 (height, width, 1 or 3).

        Vectors come as they are, and a row without a name has its number. This needs no `prepare`.
        """
        names = range(len(self)) if self.row_names is None else self.row_names
        return zip(map(str, names), self._originals(), strict=True)

    def _originals(self) -> Iterator[Array]:
        self.prepare()
        for rows in in_batches(np.arange(len(self))):
            yield from self.as_originals(self.images(rows))

    def as_originals(self, images: Tensor) -> Array:
        """A batch of `images`, in the type and the order of axes that `originals` gives."""
        if self.in_unit_range:
            images = (images * 255).round().byte()
        return images.movedim(1, -1).numpy(force=True)

    @cached_property
    def identities(self) -> Array:
        """A 64-bit hash for each row, which decides its part where there is no `split`.

        It comes from the row's name or content, or from its number where it has neither.
        """
        # Stream 0 would be `default_rng(0)`, from which the user may have drawn the labels.
        return Stream.IDENTITIES.rng().integers(2**64, size=len(self), dtype=np.uint64)

    @cached_property
    def subjects(self) -> Array | None:
        """Whose row each is, if rows repeat a patient, a speaker or a video."""
        return self.labels(np.arange(len(self))).subjects

    @cached_property
    def fingerprint(self) -> str | None:
        """Changes with the rows, labels, subjects or split, but not when files are moved."""
        labels = self.labels(np.arange(len(self)))
        described = repr((len(self), labels.names, labels.classes)).encode()
        values = np.nan_to_num(labels.values, nan=np.inf).astype("<f8")
        split = b"" if self.split is None else self.split.astype(np.int8).tobytes()
        return digest([self._content(), described, values.tobytes(), split], self.subjects)

    def _content(self) -> bytes:
        """What stands for the images in the fingerprint."""
        return self.name.encode()


class GridSource(Source):
    """A source with one image for every combination of factors, in C order."""

    subjects = None

    def __len__(self) -> int:
        return self.space.combinations

    def factors(self, rows: IntArray) -> IntArray:
        return self.space.factors(rows)

    def labels(self, rows: IntArray) -> Labels:
        return replace(Labels.on_grid(self.space, self.factors(rows)), exact=True)

    @cached_property
    def fingerprint(self) -> str:
        return digest([self._content(), repr((self.space.names, self.space.sizes)).encode()])


def in_batches(rows: IntArray, size: int = 256) -> list[IntArray]:
    """Row numbers, `size` at a time."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def hashes(contents: Iterable[bytes]) -> Array:
    """A 64-bit hash of each of some contents, the same on every machine."""
    return np.fromiter((int.from_bytes(hashlib.sha256(c).digest()[:8]) for c in contents), "<u8")


def digest(contents: Iterable[bytes], subjects: Array | None = None) -> str:
    """Sixteen characters that stand for some contents, in their order, and for any subjects."""
    whose = () if subjects is None else (str(subject).encode() for subject in subjects)
    return hashlib.sha256(hashes([*contents, *whose]).tobytes()).hexdigest()[:16]


CPU = torch.device("cpu")


def send(array: Array, device: torch.device) -> Tensor:
    """An array as a tensor on `device`. A copy to a GPU is queued, not awaited."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def fits(size: int, device: torch.device) -> bool:
    """Whether `size` bytes can stay on a GPU and leave it two thirds of its free memory."""
    return device.type == "cuda" and 3 * size <= torch.cuda.mem_get_info(device)[0]
