"""The official datasets: find or download the file, check it, and convert it once."""

import shlex
import shutil
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.archives import Archive, open_archive
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.resize import Framing, Size, sides
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.cache import (
    cache_folder,
    cached_file,
    convert_once,
    human_size,
    make_once,
)
from lightning_corrdis.sources.official import catalog
from lightning_corrdis.sources.official.catalog import Dataset, FolderDataset
from lightning_corrdis.sources.official.layouts import image_key, image_shape, read_contents
from lightning_corrdis.sources.own.stack import Stack
from lightning_corrdis.sources.stored import StoredImages

UNASKED_BYTES = 10**9
"""The largest download that `prepare` starts by itself."""


class OfficialSource(GridSource):
    """An official dataset. Once it is converted, its original file is no longer needed."""

    reads_from_disk = True

    def __init__(
        self, dataset: Dataset, resolution: Size, cache: Path, framing: Framing = "stretch"
    ) -> None:
        self.name, self._size = dataset.name, sides(resolution)
        self.shape = (dataset.channels, *self._size)
        self.framing = "stretch" if self._size[0] == self._size[1] else framing
        self._dataset, self._cache = dataset, cache
        converted = {
            space: cached_file(cache, dataset.converted_name(space), resolution, self.framing)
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
        dataset, cache = self._dataset, self._cache
        if dataset.size > UNASKED_BYTES and not dataset.find(cache):
            raise CorrdisError(
                f"{self.name} is a download of {human_size(dataset.size)}: run "
                f"{_command(self.name, cache)}, or put the file at {dataset.location(cache)}"
            )
        path = fetch(dataset, cache)
        shape = (len(self), *self._size, dataset.channels)
        convert_once(self._converted, shape, lambda: self._read(path))

    def images(self, rows: IntArray) -> Tensor:
        return self._stored.images(rows)

    def to(self, device: torch.device) -> None:
        self._stored.to(device)

    def _originals(self) -> Iterator[Array]:
        return GridSource._originals(OfficialSource(self._dataset, catalog.SIDE, self._cache))

    def _read(self, path: Path) -> Iterator[Array]:
        file, _ = _open_or_refuse(self._dataset, path)
        with _blame(self._dataset, path):
            contents = read_contents(file)
            grid = self.space.factors(np.arange(len(self)))
            if contents is None or not np.array_equal(contents.factors, grid):
                raise CorrdisError("its labels are not the whole grid in order")
            levels = (0, 1) if self.name == "dsprites" else (0, 255)
            stack = Stack(file, image_key(file), self._cache, "channels_last", levels)
            yield from stack.blocks(self._size, self.framing)


class AbsentSource(Source):
    """A dataset that is not downloaded yet. It knows its shape and factors, and nothing more."""

    def __init__(self, dataset: FolderDataset, resolution: Size, cache: Path) -> None:
        self.name, self.space = dataset.name, dataset.space
        self.shape = (dataset.channels, *sides(resolution))
        self._dataset, self._cache = dataset, cache

    def __len__(self) -> int:
        return self._dataset.rows

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise CorrdisError(
            f"{self.name} is not here: run {_command(self.name, self._cache)}, or put its files "
            f"{self._dataset.pattern} in {self._cache / self._dataset.folder}"
        )

    @cached_property
    def fingerprint(self) -> None:
        return None

    prepare = images = to = factors = labels = _refuse


def fetch(dataset: Dataset, cache: Path) -> Path:
    """The dataset's file, which is downloaded into the cache unless it is found."""
    if path := dataset.find(cache):
        _open_or_refuse(dataset, path)
        return path
    target = dataset.location(cache)

    def write(arriving: Path) -> None:
        print(f"{dataset.name} is licensed under {dataset.licence}.", file=sys.stderr)
        _download(dataset.name, dataset.url, dataset.checksum, target, arriving)
        try:
            _open(dataset, arriving)
        except CorrdisError as error:
            cause = "what arrived is another file"
            raise _failure(dataset.name, dataset.url, target, cause) from error

    make_once(target, dataset.size, write)
    return target


def fetch_folder(dataset: FolderDataset, cache: Path) -> Path:
    """The dataset's folder, with each file that the cache lacks downloaded and unpacked."""
    folder = cache / dataset.folder
    if (found := dataset.find(cache)) and found != folder:
        return found
    for url, checksum in dataset.urls.items():
        target = folder / url.rpartition("/")[2]
        if not target.with_suffix("").exists():
            make_once(
                target, UNASKED_BYTES, partial(_download, dataset.name, url, checksum, target)
            )
        if target.name.endswith(".tar.gz"):
            _unpack(target, dataset.folder)
    return folder


def _unpack(archive: Path, subfolder: str) -> None:
    """Put the files of one of an archive's folders beside it."""
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                path = Path(member.name)
                if path.parent.name == subfolder and (content := tar.extractfile(member)):
                    with atomic(archive.with_name(path.name)) as file, file.open("wb") as out:
                        shutil.copyfileobj(content, out)
    except (tarfile.TarError, OSError, EOFError) as error:
        raise CorrdisError(
            f"cannot unpack {archive} ({error}): delete it, and run again"
        ) from error


def _command(name: str, cache: Path) -> str:
    flag = "" if cache == cache_folder() else f" --cache {shlex.quote(str(cache))}"
    return f"`corrdis data download {name}{flag}`"


def _download(name: str, url: str, checksum: str | None, target: Path, arriving: Path) -> None:
    import pooch
    import requests

    failure = partial(_failure, name, url, target)
    print(f"Downloading {name} from {url}", file=sys.stderr)
    try:
        with tqdm(total=1, unit="B", unit_scale=True, delay=1, mininterval=1) as bar:
            pooch.HTTPDownloader(progressbar=bar, chunk_size=2**20)(url, arriving, None)
    except requests.RequestException as error:
        if error.response is None:
            raise failure("no connection, or a broken one") from error
        raise failure(f"the server answers {error.response.status_code}") from error
    if checksum:
        algorithm, _, digest = checksum.partition(":")
        if pooch.file_hash(str(arriving), algorithm) != digest:
            raise failure(f"what arrived has the wrong {algorithm} hash")


def _failure(name: str, url: str, target: Path, cause: str) -> CorrdisError:
    return CorrdisError(
        f"cannot download {name} ({cause}): try again, or fetch {url} "
        f"by other means and save it as {target}"
    )


def _open(dataset: Dataset, path: Path) -> tuple[Archive, FactorSpace]:
    """Open the file, and tell its release by the number of images."""
    file = open_archive(path)
    if file is None:
        raise CorrdisError("it cannot be read as npz or HDF5")
    shape = image_shape(file)
    for space in dataset.spaces:
        if shape == (space.combinations, catalog.SIDE, catalog.SIDE, dataset.channels):
            return file, space
    raise CorrdisError(f"its images are {shape}")


def _open_or_refuse(dataset: Dataset, path: Path) -> tuple[Archive, FactorSpace]:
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
