"""Handwritten digits: scikit-learn's, which need no download, and MNIST's IDX files."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, BoolArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.resize import resize
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.devices import CPU, send

_MOST_BYTES = 2**31


class Digits(Source):
    """Small grey images in memory, with the one factor `digit`.

    Attributes:
        is_test: The rows of the official test set, if there is one.
    """

    def __init__(
        self, name: str, pixels: Array, digits: Array, side: int | None, is_test: BoolArray | None
    ) -> None:
        self.name, self.is_test, self._digits = name, is_test, digits.astype(np.int64)
        self._pixels = resize(pixels[..., None], side or pixels.shape[1])
        self.space = FactorSpace(("digit",), (int(digits.max()) + 1,))
        self.shape = (1, self._pixels.shape[1], self._pixels.shape[2])
        self._device = CPU

    @classmethod
    def bundled(cls, side: int | None = None) -> "Digits":
        """The 1,797 digits of 8 x 8 px that come with scikit-learn (Alpaydin and Kaynak, 1998)."""
        from sklearn.datasets import load_digits

        data = load_digits()
        return cls("digits", (data.images * 255 / 16).round().astype("u1"), data.target, side, None)

    @classmethod
    def from_idx(cls, folder: Path, side: int | None = None) -> "Digits":
        """The four files of MNIST or Fashion-MNIST, gzipped or not."""
        images, digits = (
            [_read_idx(folder, f"{part}-{kind}", axes) for part in ("train", "t10k")]
            for kind, axes in (("images", 3), ("labels", 1))
        )
        counts = [len(part) for part in images]
        if counts != [len(part) for part in digits] or images[0].shape[1:] != images[1].shape[1:]:
            raise CorrdisError(f"the IDX files in {folder} are not of one set: download them again")
        is_test = np.repeat([False, True], counts)
        return cls(str(folder), np.concatenate(images), np.concatenate(digits), side, is_test)

    def __len__(self) -> int:
        return len(self._pixels)

    def prepare(self) -> None:
        """They are in memory already."""

    def images(self, rows: IntArray) -> Tensor:
        return send(self._pixels[rows], self._device).permute(0, 3, 1, 2) / 255

    def to(self, device: torch.device) -> None:
        self._device = device

    def factors(self, rows: IntArray) -> IntArray:
        return self._digits[rows, None]

    def labels(self, rows: IntArray) -> Labels:
        return Labels.on_grid(self.space, self.factors(rows))


def holds_idx(folder: Path) -> bool:
    """Whether a folder has any of MNIST's files."""
    return folder.is_dir() and any(folder.glob("t*idx[13]-ubyte*"))


def _read_idx(folder: Path, stem: str, axes: int) -> Array:
    name = f"{stem}-idx{axes}-ubyte"
    found = sorted(path for path in folder.glob(f"{stem}[-.]idx{axes}-ubyte*") if path.is_file())
    if not found:
        raise CorrdisError(f"{folder} lacks {name}: put that file there, gzipped or not")
    damaged = CorrdisError(f"{found[0]} is damaged, or no IDX file of bytes: download it again")
    try:
        with (gzip.open if found[0].suffix == ".gz" else open)(found[0], "rb") as file:
            magic, *shape = np.frombuffer(file.read(4 + 4 * axes), ">u4", 1 + axes).tolist()
            if magic != 0x800 + axes or not 0 < math.prod(shape) <= _MOST_BYTES:
                raise damaged
            return np.frombuffer(file.read(math.prod(shape)), "u1").reshape(shape)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged from error
