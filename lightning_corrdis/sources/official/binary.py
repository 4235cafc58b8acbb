"""Cars3D and SmallNORB, read from their folders as disentanglement_lib reads them."""

import gzip
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.archives import Archive, Header
from lightning_corrdis.io.tables.labelling import natural_key
from lightning_corrdis.sources.official.catalog import SIDE

_ELEVATIONS, _AZIMUTHS = 4, 24
_NORB_TYPES: dict[int, np.dtype] = {507333717: np.dtype("u1"), 507333716: np.dtype("<i4")}
_MOST_VALUES = 2**31


class _Shrunk(Archive):
    """Pictures as the array `images`, shrunk to 64 px, beside the array `labels`."""

    channels: int
    labels: Array

    def __init__(self, folder: Path, files: list[Path]) -> None:
        self.name, self.files, self.keys = str(folder), files, ["images", "labels"]

    def _header(self, key: str) -> Header:
        if key == "labels":
            return Header(self.labels.shape, self.labels.dtype)
        return Header((len(self.labels), SIDE, SIDE, self.channels), np.dtype("u1"))

    def _read(self, key: str) -> Array:
        return self.labels if key == "labels" else np.concatenate(list(self.blocks(key)))

    def _shrunk(self, pictures: Array) -> Array:
        small = [
            Image.fromarray(p).resize((SIDE, SIDE), Image.Resampling.LANCZOS) for p in pictures
        ]
        return np.array(small).reshape(-1, SIDE, SIDE, self.channels)


class Cars(_Shrunk):
    """The files `car_*_mesh.mat`, in the order of `list.txt` or else of their names.

    The labels are elevation, azimuth and object.
    """

    channels = 3

    def __init__(self, folder: Path) -> None:
        files = sorted(folder.glob("car_*_mesh.mat"), key=lambda file: natural_key(file.name))
        if (listed := folder / "list.txt").is_file():
            names = listed.read_text(errors="replace").split()
            order = {name.removesuffix(".mat"): place for place, name in enumerate(names)}
            files.sort(key=lambda file: order.get(file.stem, len(order)))
        super().__init__(folder, files)
        self.labels = np.indices((len(files), _AZIMUTHS, _ELEVATIONS)).reshape(3, -1).T[:, ::-1]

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


class Norb(_Shrunk):
    """Both halves of SmallNORB from the first camera, gzipped or not.

    The labels are category, elevation, azimuth and lighting. The instance is no factor.
    """

    channels = 1

    def __init__(self, folder: Path) -> None:
        files = []
        for half in ("training", "testing"):
            for kind in ("dat", "cat", "info"):
                pattern = f"smallnorb-*-{half}-{kind}.mat"
                if not (found := sorted(folder.glob(f"{pattern}*"))):
                    raise CorrdisError(f"{folder} lacks {pattern}: put it there, gzipped or not")
                files.append(found[0])
        super().__init__(folder, files)

    @cached_property
    def labels(self) -> Array:  # type: ignore[override]
        halves = []
        for pictures, categories, infos in (self.files[:3], self.files[3:]):
            with _matrix(pictures) as (header, _):
                category, info = _whole(categories), _whole(infos)
            rows = header.shape[0]
            if (len(header.shape), category.shape, info.shape) != (4, (rows,), (rows, 4)):
                raise CorrdisError(f"the files in {self.name} are not of one set: get them again")
            halves.append(np.c_[category, info[:, 1], info[:, 2] // 2, info[:, 3]])
        return np.concatenate(halves)

    def _blocks(self, key: str, step: int) -> Iterator[Array]:
        for file in self.files[::3]:
            with _matrix(file) as (((count, *row), _), stream):
                for start in range(0, count, step):
                    shape = (min(step, count - start), *row)
                    cameras = np.frombuffer(stream.read(math.prod(shape)), "u1").reshape(shape)
                    yield self._shrunk(cameras[:, 0])


@contextmanager
def _matrix(file: Path) -> Iterator[tuple[Header, IO[bytes] | gzip.GzipFile]]:
    """NORB's format: a magic number, the number of axes, three sizes or more, and the values."""
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
            magic, axes = np.frombuffer(stream.read(8), "<i4", 2).tolist()
            sizes = np.frombuffer(stream.read(4 * min(max(3, axes), 4)), "<i4", axes).tolist()
            if not 0 < math.prod(sizes) < _MOST_VALUES:
                raise ValueError(sizes)
            yield Header(tuple(sizes), _NORB_TYPES[magic]), stream
    except CorrdisError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zlib.error) as error:
        raise CorrdisError(f"{file} is damaged, or not of SmallNORB: get it again") from error


def _whole(file: Path) -> Array:
    with _matrix(file) as ((shape, dtype), stream):
        return np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
