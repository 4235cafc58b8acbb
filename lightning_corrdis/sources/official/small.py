"""Small datasets that are held in memory: scikit-learn's, and MNIST's IDX files."""

import gzip
import math
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.archives import InMemory
from lightning_corrdis.io.tables.cells import TEXT, Column
from lightning_corrdis.sources.own.annotations import Reading

_MOST_BYTES = 2**31


def bundled_digits() -> InMemory:
    """The 1,797 digits of 8 x 8 px that come with scikit-learn (Alpaydin and Kaynak, 1998)."""
    from sklearn.datasets import load_digits

    data = load_digits()
    images = (data.images * 255 / 16).round().astype("u1")
    return InMemory({"images": images, "factors": {"digit": data.target}}, "digits")


def breast_cancer(reading: Reading) -> tuple[list[Column], Reading]:
    """The 569 biopsies that come with scikit-learn (Wolberg, Street and Mangasarian, 1995).

    Unless `reading` names others, the factors are the diagnosis and the mean texture.
    """
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    cells = {n.replace(" ", "_"): c for n, c in zip(data.feature_names, data.data.T, strict=True)}
    cells["diagnosis"] = data.target_names[data.target].astype(TEXT)
    columns = [Column(str(name), values, "breast_cancer") for name, values in cells.items()]
    return columns, replace(reading, factors=reading.factors or ("diagnosis", "mean_texture"))


def read_idx(folder: Path) -> InMemory:
    """The four files of MNIST or Fashion-MNIST, gzipped or not, with their own test rows."""
    images, digits = (
        [_read_idx(folder, f"{part}-{kind}", axes) for part in ("train", "t10k")]
        for kind, axes in (("images", 3), ("labels", 1))
    )
    counts = [len(part) for part in images]
    if counts != [len(part) for part in digits] or images[0].shape[1:] != images[1].shape[1:]:
        raise CorrdisError(f"the IDX files in {folder} are not of one set: download them again")
    arrays = {"images": np.concatenate(images), "factors": {"digit": np.concatenate(digits)}}
    return InMemory({**arrays, "is_test": np.repeat([False, True], counts)}, str(folder))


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
