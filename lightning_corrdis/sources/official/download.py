"""The official datasets: find or download the file, check it, and convert it once."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.containers import Container, open_container
from lightning_corrdis.sources.base import GridSource
from lightning_corrdis.sources.cache import (
    cache_folder,
    cached_file,
    convert_once,
    human_size,
    make_once,
)
from lightning_corrdis.sources.official import catalog
from lightning_corrdis.sources.official.catalog import Dataset
from lightning_corrdis.sources.official.layouts import image_shape, read_contents, read_images
from lightning_corrdis.sources.stored import StoredImages

UNASKED_BYTES = 10**9
"""The largest download that `prepare` starts by itself."""


class OfficialSource(GridSource):
    """An official dataset. Once it is converted, its original file is no longer needed."""

    def __init__(self, dataset: Dataset, resolution: int, cache: Path) -> None:
        self.name = dataset.name
        self.shape = (dataset.channels, resolution, resolution)
        self._dataset, self._cache = dataset, cache
        converted = {
            space: cached_file(cache, dataset.converted_name(space), resolution)
            for space in dataset.spaces
        }
        if path := dataset.find(cache):
            _, self.space = _open_or_refuse(dataset, path)
        else:
            self.space = next((s for s in converted if converted[s].exists()), dataset.spaces[0])
        self._converted = converted[self.space]
        self._stored = StoredImages(self._converted)

    def prepare(self) -> None:
        if self._converted.exists():
            return
        dataset, (channels, side, _) = self._dataset, self.shape
        if dataset.size > UNASKED_BYTES and not dataset.find(self._cache):
            flag = (
                "" if self._cache == cache_folder() else f" --cache {shlex.quote(str(self._cache))}"
            )
            raise CorrdisError(
                f"{self.name} is a download of {human_size(dataset.size)}: run `corrdis data "
                f"download {self.name}{flag}`, or put the file at {dataset.location(self._cache)}"
            )
        path = fetch(dataset, self._cache)
        convert_once(self._converted, (len(self), side, side, channels), lambda: self._read(path))

    def images(self, rows: IntArray) -> Tensor:
        return self._stored.images(rows)

    def to(self, device: torch.device) -> None:
        self._stored.to(device)

    def _read(self, path: Path) -> Iterator[Array]:
        file, _ = _open_or_refuse(self._dataset, path)
        with _blame(self._dataset, path):
            contents = read_contents(file)
            grid = self.space.factors(np.arange(len(self)))
            if contents is None or not np.array_equal(contents.factors, grid):
                raise CorrdisError("its labels are not the whole grid in order")
            yield from read_images(file, self.shape[-1])


def fetch(dataset: Dataset, cache: Path) -> Path:
    """The dataset's file, which is downloaded into the cache unless it is found."""
    if path := dataset.find(cache):
        _open_or_refuse(dataset, path)
        return path
    target = dataset.location(cache)
    make_once(target, dataset.size, lambda partial: _download(dataset, partial, target))
    return target


def _download(dataset: Dataset, partial: Path, target: Path) -> None:
    import pooch
    import requests

    def failure(cause: str) -> CorrdisError:
        return CorrdisError(
            f"cannot download {dataset.name} ({cause}): try again, or fetch {dataset.url} "
            f"by other means and save it as {target}"
        )

    print(f"Downloading {dataset.name} ({dataset.licence}) from {dataset.url}", file=sys.stderr)
    try:
        with tqdm(total=dataset.size, unit="B", unit_scale=True, delay=1, mininterval=1) as bar:
            pooch.HTTPDownloader(progressbar=bar, chunk_size=2**20)(dataset.url, partial, None)
    except requests.RequestException as error:
        if error.response is None:
            raise failure("no connection, or a broken one") from error
        raise failure(f"the server answers {error.response.status_code}") from error
    if dataset.checksum:
        algorithm, _, digest = dataset.checksum.partition(":")
        if pooch.file_hash(str(partial), algorithm) != digest:
            raise failure(f"what arrived has the wrong {algorithm} hash")
    try:
        _open(dataset, partial)
    except CorrdisError as error:
        raise failure("what arrived is another file") from error


def _open(dataset: Dataset, path: Path) -> tuple[Container, FactorSpace]:
    """Open the file, and tell its release by the number of images."""
    file = open_container(path)
    if file is None:
        raise CorrdisError("it cannot be read as npz or HDF5")
    shape = image_shape(file)
    for space in dataset.spaces:
        if shape == (space.combinations, catalog.SIDE, catalog.SIDE, dataset.channels):
            return file, space
    raise CorrdisError(f"its images are {shape}")


def _open_or_refuse(dataset: Dataset, path: Path) -> tuple[Container, FactorSpace]:
    with _blame(dataset, path):
        return _open(dataset, path)


@contextmanager
def _blame(dataset: Dataset, path: Path) -> Iterator[None]:
    """Whatever is wrong with an official file, the remedy is to get it again."""
    try:
        yield
    except CorrdisError as error:
        cause = str(error).removeprefix(str(path)).strip(": ").partition(": ")[0]
        raise CorrdisError(
            f"{path} is not the whole {dataset.name} file ({cause}): delete it to download it "
            f"again, or replace it with {dataset.url}"
        ) from error
