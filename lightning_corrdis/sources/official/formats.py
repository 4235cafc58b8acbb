"""Recognise the formats of the official datasets, and read their labels and pictures.

Cars3D and SmallNORB are read as disentanglement_lib reads them.
"""

import gzip
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
from PIL import Image

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import DSPRITES, SHAPES3D
from lightning_corrdis.io.archives import Archive, Header, InMemory
from lightning_corrdis.io.tables import natural_key
from lightning_corrdis.sources.official import DATASETS, SIDE

BREAST_CANCER_FACTORS = DATASETS["breast_cancer"].space.names
MAX_SIDE = 4096
MAX_CLASSES = 1024

_SHAPES3D_RANGES = np.array([[0, 0, 0, 0.75, 0, -30], [1, 1, 1, 1.25, 3, 30]])
_ELEVATIONS, _AZIMUTHS = 4, 24
_NORB_TYPES = {b"\x55\x4c\x3d\x1e": "u1", b"\x54\x4c\x3d\x1e": "<i4"}
_IDX_BYTES = b"\x00\x00\x08"
_MOST_VALUES = 2**31


def digits() -> InMemory:
    """The 1,797 digits of 8 x 8 px that come with scikit-learn (Alpaydin and Kaynak, 1998)."""
    from sklearn.datasets import load_digits

    data = load_digits()
    images = (data.images * 255 / 16).round().astype("u1")
    return InMemory({"images": images, "factors": {"digit": data.target}}, "digits")


def breast_cancer() -> pd.DataFrame:
    """The 569 biopsies that come with scikit-learn (Wolberg, Street and Mangasarian, 1995)."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    table = pd.DataFrame(data.data, columns=[n.replace(" ", "_") for n in data.feature_names])
    return table.assign(diagnosis=data.target_names[data.target])


def read_idx(folder: Path) -> InMemory | None:
    """MNIST's or Fashion-MNIST's four files, with their test rows; `None` if there is none."""
    if not any(folder.glob("t*idx[13]-ubyte*")):
        return None
    images, labels = (
        [_whole(_find(folder, f"{part}-{kind}-ubyte")) for part in ("train", "t10k")]
        for kind in ("images?idx3", "labels?idx1")
    )
    sides = images[0].shape[1:]
    if len(sides) != 2 or [part.shape for part in images] != [p.shape + sides for p in labels]:
        raise CorrdisError(f"the IDX files in {folder} are not of one set: get them again")
    arrays = {"images": np.concatenate(images), "factors": {"digit": np.concatenate(labels)}}
    is_test = np.repeat([False, True], [len(part) for part in labels])
    return InMemory({**arrays, "is_test": is_test}, str(folder))


def read_folder(folder: Path) -> "FolderArchive | None":
    """The files of Cars3D or SmallNORB, or `None` if the folder has none."""
    for reader in (_Cars, _Norb):
        if any(folder.glob(DATASETS[reader.dataset].pattern)):
            return reader(folder)
    return None


class FolderArchive(Archive):
    """A dataset's pictures as the array `images`, shrunk to 64 px, and their `labels`."""

    dataset: str

    def __init__(self, folder: Path, files: list[Path], labels: Array) -> None:
        self.name, self.files, self.keys = str(folder), files, ["images"]
        self.labels, self._shape = labels, (SIDE, SIDE, DATASETS[self.dataset].channels)

    def _header(self, key: str) -> Header:
        return Header((len(self.labels), *self._shape), np.dtype("u1"))

    def _read(self, key: str) -> Array:
        return np.concatenate(list(self.blocks(key)))

    def _shrunk(self, pictures: Array) -> Array:
        lanczos = Image.Resampling.LANCZOS
        small = [Image.fromarray(picture).resize((SIDE, SIDE), lanczos) for picture in pictures]
        return np.array(small).reshape(-1, *self._shape)


class _Cars(FolderArchive):
    """A file for each car, in the order of `list.txt` or else of their names."""

    dataset = "cars3d"

    def __init__(self, folder: Path) -> None:
        found = folder.glob(DATASETS[self.dataset].pattern)
        files = sorted(found, key=lambda file: natural_key(file.name))
        if (listed := folder / "list.txt").is_file():
            names = listed.read_text(errors="replace").split()
            order = {name.removesuffix(".mat"): place for place, name in enumerate(names)}
            files.sort(key=lambda file: order.get(file.stem, len(order)))
        labels = np.indices((len(files), _AZIMUTHS, _ELEVATIONS)).reshape(3, -1).T[:, ::-1]
        super().__init__(folder, files, labels)

    def _blocks(self, key: str, step: int) -> Iterator[Array]:
        from scipy.io import loadmat
        from scipy.io.matlab import MatReadError

        for file in self.files:
            try:
                mesh = loadmat(file, variable_names=["im"])["im"]
                if mesh.shape[2:] != (3, _AZIMUTHS, _ELEVATIONS) or mesh.dtype != np.uint8:
                    raise ValueError(mesh.shape)
            except (OSError, ValueError, LookupError, TypeError, MatReadError, zlib.error) as error:
                raise CorrdisError(f"{file} is damaged, or not of Cars3D: get it again") from error
            yield self._shrunk(mesh.transpose(3, 4, 0, 1, 2).reshape(-1, *mesh.shape[:3]))


class _Norb(FolderArchive):
    """Both halves from the first camera. The instance, or which toy it is, is no factor."""

    dataset = "smallnorb"

    def __init__(self, folder: Path) -> None:
        files, labels = [], []
        for half in ("training", "testing"):
            own = [_find(folder, f"smallnorb-*-{half}-{k}.mat") for k in ("dat", "cat", "info")]
            with _opened(own[0]) as ((shape, _), _):
                category, info = _whole(own[1]), _whole(own[2])
            if (len(shape), category.shape, info.shape) != (4, shape[:1], (shape[0], 4)):
                raise CorrdisError(f"the files in {folder} are not of one set: get them again")
            files += own
            labels.append(np.c_[category, info[:, 1], info[:, 2] // 2, info[:, 3]])
        super().__init__(folder, files, np.concatenate(labels))

    def _blocks(self, key: str, step: int) -> Iterator[Array]:
        for file in self.files[::3]:
            with _opened(file) as (((count, *row), _), stream):
                for start in range(0, count, step):
                    shape = (min(step, count - start), *row)
                    cameras = np.frombuffer(stream.read(math.prod(shape)), "u1").reshape(shape)
                    yield self._shrunk(cameras[:, 0])


def _find(folder: Path, pattern: str) -> Path:
    if not (found := sorted(filter(Path.is_file, folder.glob(f"{pattern}*")))):
        raise CorrdisError(f"{folder} lacks {pattern}: put that file there, gzipped or not")
    return found[0]


@contextmanager
def _opened(file: Path) -> Iterator[tuple[Header, IO[bytes] | gzip.GzipFile]]:
    """The header of an array in MNIST's or NORB's format, and a stream at its first value."""
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
            magic = stream.read(4)
            if magic[:3] == _IDX_BYTES:
                dtype, sizes = "u1", np.frombuffer(stream.read(4 * magic[3]), ">u4", magic[3])
            else:  # NORB gives the number of axes, and then three sizes or more.
                dtype, axes = _NORB_TYPES[magic], int.from_bytes(stream.read(4), "little")
                sizes = np.frombuffer(stream.read(16 if axes > 3 else 12), "<i4", axes)
            if not len(sizes) or not 0 < math.prod(sizes.tolist()) <= _MOST_VALUES:
                raise ValueError(sizes)
            yield Header(tuple(sizes.tolist()), np.dtype(dtype)), stream
    except CorrdisError:
        raise
    except (OSError, ValueError, LookupError, EOFError, zlib.error) as error:
        raise CorrdisError(f"{file} is damaged, or of another format: get it again") from error


def _whole(file: Path) -> Array:
    with _opened(file) as ((shape, dtype), stream):
        return np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def read_labels(file: Archive) -> Labels | None:
    """The factors that vary in a file, or `None` if it is in none of the layouts."""
    if isinstance(file, FolderArchive):
        return _numbered(file, "labels", file.labels, DATASETS[file.dataset].space.names)
    if file.shape("factors"):
        return None
    if file.shape("imgs"):
        return _dsprites(file)
    return _shapes3d(file) if file.shape("labels") else _mpi3d(file)


def image_shape(file: Archive) -> tuple[int, int, int, int]:
    """(rows, height, width, channels) of a file's images."""
    key = image_key(file)
    stored = file.shape(key)
    shape = (*stored, 1) if len(stored) == 3 else stored
    if len(shape) != 4 or shape[3] not in (1, 3) or 0 in shape or max(shape[1:]) > MAX_SIDE:
        raise CorrdisError(
            f"{file.name}: array {key!r} has shape {stored}: save it as (rows, height, width) or "
            f"(rows, height, width, 3), at most {MAX_SIDE} pixels a side"
        )
    return shape[0], shape[1], shape[2], shape[3]


def image_key(file: Archive) -> str:
    """The name of a file's array of images."""
    return "imgs" if file.shape("imgs") else "images"


def _dsprites(file: Archive) -> Labels | None:
    key = next(filter(file.shape, ("latents_classes", "latents/classes")), None)
    if key is None:
        return None
    labels = file.read(key)
    numbers = labels.dtype.kind in "iuf" and np.isfinite(labels).all()
    if labels.shape[1:] not in ((5,), (6,)) or not numbers:
        raise CorrdisError(
            f"{file.name}: array {key!r} is {labels.dtype} {labels.shape}: give it a number in "
            f"each of dSprites' columns: color (optional), {', '.join(DSPRITES.names)}"
        )
    return _numbered(file, key, labels, ("color", *DSPRITES.names)[-labels.shape[1] :])


def _shapes3d(file: Archive) -> Labels | None:
    """Users also call their arrays `images` and `labels`, so the values must be Shapes3D's."""
    if file.shape("labels")[1:] != (len(SHAPES3D),) or file.shape("images")[3:] != (3,):
        return None
    labels = file.read("labels")
    low, high = _SHAPES3D_RANGES
    if labels.dtype.kind != "f" or not np.all((labels > low - 1e-6) & (labels < high + 1e-6)):
        return None
    if np.any(np.greater([len(np.unique(column)) for column in labels.T], SHAPES3D.sizes)):
        return None
    return _numbered(file, "labels", labels, SHAPES3D.names)


def _mpi3d(file: Archive) -> Labels | None:
    """MPI3D has no labels: they follow from the row, and its release from the number of rows."""
    for space in DATASETS["mpi3d_real"].spaces:
        if file.shape("images") == (space.combinations, SIDE, SIDE, 3):
            return Labels.on_grid(space, space.factors(np.arange(space.combinations)))
    return None


def _numbered(file: Archive, key: str, labels: Array, names: tuple[str, ...]) -> Labels:
    """Number each column's values from 0, and drop the columns that never change."""
    if len(labels) != (rows := image_shape(file)[0]):
        raise CorrdisError(
            f"{file.name} has {rows:,} images but {len(labels):,} rows in {key!r}: "
            "save one row of labels for each image"
        )
    columns, classes = [], {}
    for name, column in zip(names, labels.T, strict=True):
        values = np.unique(column)
        if len(values) > MAX_CLASSES:
            raise CorrdisError(
                f"{file.name}: {name} has {len(values):,} classes in {key!r}, past the limit of "
                f"{MAX_CLASSES:,}: name the arrays 'images' and 'factors' for continuous labels"
            )
        if len(values) > 1:
            columns.append(np.searchsorted(values, column))
            classes[name] = tuple(f"{value:.4g}" for value in values)
    if not classes:
        raise CorrdisError(f"{file.name}: no factor varies in {key!r}: keep more of the rows")
    indices = np.stack(columns, axis=1, dtype=np.float64)
    return Labels(tuple(classes), indices, tuple(classes.values()), (True,) * len(classes))
