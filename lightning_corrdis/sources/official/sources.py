"""Sources for the named datasets and for files in an official layout, and their downloads."""

import shlex
import shutil
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pooch
import requests
import torch
from torch import Tensor
from tqdm import tqdm

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.archives import Archive, open_archive
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.cache import (
    cache_folder,
    cached_file,
    convert_once,
    human_size,
    make_once,
)
from lightning_corrdis.io.pixels import Framing, Size, sides
from lightning_corrdis.io.tables import archive_table, settle
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.official import DATASETS, SIDE, Dataset
from lightning_corrdis.sources.official.formats import (
    image_key,
    image_shape,
    read_folder,
    read_labels,
)
from lightning_corrdis.sources.own.files import Stack
from lightning_corrdis.sources.own.source import OwnSource
from lightning_corrdis.sources.rendered.dsprites import RenderedDSprites
from lightning_corrdis.sources.rendered.shapes3d import RenderedShapes3D
from lightning_corrdis.sources.stored import StoredImages

UNASKED_BYTES = 10**9
"""The largest download that `prepare` starts by itself."""


def open_named(name: str, size: Size, cache: Path, framing: Framing) -> Source:
    """A rendered or an official dataset."""
    for rendered in (RenderedShapes3D, RenderedDSprites):
        if name == rendered.name:
            return rendered(size, framing)
    dataset = DATASETS[name]
    if not dataset.pattern:
        return OfficialSource(dataset, size, cache, framing)
    folder = dataset.find(cache)
    source = None if folder is None else open_layout(folder, None, size, cache, framing, name)
    if source is None:
        return AbsentSource(dataset, size, cache)
    if len(source) != dataset.rows:
        raise CorrdisError(
            f"{folder} has {len(source):,} of the {dataset.rows:,} images of {name}: add the other "
            "files, or give the folder's path as the source to use these alone"
        )
    return source


def open_layout(
    path: Path, archive: Archive | None, size: Size, cache: Path, framing: Framing, name: str = ""
) -> Source | None:
    """A file's arrays or a folder, or `None` if it is in none of the official layouts.

    It is a grid if it has every combination exactly once and no split; else it is like a user's.
    """
    archive = read_folder(path) if archive is None else archive
    if archive is None or (labels := read_labels(archive)) is None:
        return None
    key = image_key(archive)
    listed = settle(archive_table(archive, key, factors=False))
    rows = replace(listed, labels=replace(labels, exact=True))
    stack = Stack(archive, key, cache, "channels_last")
    source = OwnSource(name or str(path), stack, rows, size, cache, framing)
    if source.space == DATASETS["mpi3d_complex"].space:
        source.notes += ("With so many rows it is mpi3d_complex, or an early release of MPI3D.",)
    if source.split is not None or len(source) != source.space.combinations:
        return source
    order = np.full(len(source), -1)
    order[source.space.rows(labels.values.astype(np.int64))] = np.arange(len(source))
    return FileGrid(source, order) if order.min() >= 0 else source


class OfficialSource(GridSource):
    """An official dataset in one file. Once it is converted, that file is no longer needed."""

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
            _, self.space = open_official(dataset, path)
        else:
            self.space = next((s for s in converted if converted[s].exists()), dataset.space)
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
        return GridSource._originals(OfficialSource(self._dataset, SIDE, self._cache))

    def _read(self, path: Path) -> Iterator[Array]:
        file, _ = open_official(self._dataset, path)
        with blaming(self._dataset, path):
            labels, grid = read_labels(file), self.space.factors(np.arange(len(self)))
            if labels is None or not np.array_equal(labels.values, grid):
                raise CorrdisError("its labels are not the whole grid in order")
            del labels, grid
            levels = (0, 1) if self.name == "dsprites" else (0, 255)
            stack = Stack(file, image_key(file), self._cache, "channels_last", levels)
            yield from stack.blocks(self._size, self.framing)


class FileGrid(GridSource):
    """A file that holds a complete grid, in any order.

    Args:
        file: Its rows as they lie.
        order: For each row of the grid, its row in `file`.
    """

    def __init__(self, file: OwnSource, order: IntArray) -> None:
        self.name, self.space, self.shape = file.name, file.space, file.shape
        self.framing, self.notes = file.framing, file.notes
        self._file, self._order = file, order

    def prepare(self) -> None:
        self._file.prepare()

    def images(self, rows: IntArray) -> Tensor:
        return self._file.images(self._order[rows])

    def to(self, device: torch.device) -> None:
        self._file.to(device)

    def labels(self, rows: IntArray) -> Labels:
        return self._file.labels(self._order[rows])

    def _content(self) -> bytes:
        return self._file.identities[self._order].tobytes()


class AbsentSource(Source):
    """A dataset that is not downloaded yet. It knows its shape and factors, and nothing more."""

    subjects = None

    def __init__(self, dataset: Dataset, resolution: Size, cache: Path) -> None:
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


def _command(name: str, cache: Path) -> str:
    flag = "" if cache == cache_folder() else f" --cache {shlex.quote(str(cache))}"
    return f"`corrdis data download {name}{flag}`"


_ROOM_FOR_UNKNOWN_SIZE = 10**9


def fetch(dataset: Dataset, cache: Path) -> Path:
    """The dataset's file or folder. What is not found is downloaded into the cache."""
    found, folder = dataset.find(cache), cache / dataset.folder
    if found and not dataset.pattern:
        open_official(dataset, found)
    if found and found != folder:
        return found
    for url in dataset.downloads:
        target = dataset.location(cache, url)
        if not (target.suffix == ".gz" and target.with_suffix("").exists()):
            size = dataset.size or _ROOM_FOR_UNKNOWN_SIZE
            make_once(target, size, partial(_download, dataset, url, target))
        if target.name.endswith(".tar.gz"):
            _unpack(target)
    return folder if dataset.pattern else dataset.location(cache)


def open_official(dataset: Dataset, path: Path) -> tuple[Archive, FactorSpace]:
    """A dataset's file, and the factors of its release, which the number of images tells."""
    with blaming(dataset, path):
        if (file := open_archive(path)) is None:
            raise CorrdisError("it cannot be read as npz or HDF5")
        shape = image_shape(file)
        for space in dataset.spaces:
            if shape == (space.combinations, SIDE, SIDE, dataset.channels):
                return file, space
        raise CorrdisError(f"its images are {shape}")


@contextmanager
def blaming(dataset: Dataset, path: Path) -> Iterator[None]:
    """Whatever is wrong with an official file, the remedy is to get it again."""
    try:
        yield
    except CorrdisError as error:
        cause = str(error).removeprefix(str(path)).strip(": ").partition(": ")[0]
        raise CorrdisError(
            f"{path} is not the whole {dataset.name} file ({cause}): delete it to download it "
            f"again, or replace it with {dataset.url}"
        ) from error


def _download(dataset: Dataset, url: str, target: Path, arriving: Path) -> None:
    licence = f" (licence: {dataset.licence})" if dataset.licence else ""
    print(f"Downloading {dataset.name}{licence} from {url}", file=sys.stderr)
    try:
        _retrieve(url, dataset.downloads[url], target, arriving)
        if not dataset.pattern:
            open_official(dataset, arriving)
    except (requests.RequestException, ValueError) as error:
        if not isinstance(error, requests.RequestException):
            cause = "what arrived is another file, or a damaged one"
        elif error.response is None:
            cause = "no connection, or a broken one"
        else:
            cause = f"the server answers {error.response.status_code}"
        raise CorrdisError(
            f"cannot download {dataset.name} ({cause}): try again, or fetch {url} "
            f"by other means and save it as {target}"
        ) from error


def _retrieve(url: str, checksum: str | None, target: Path, arriving: Path) -> None:
    """pooch works in a folder of its own, so that the next try clears what a killed one left."""
    scratch = target.with_name(f".{target.name}.download")
    shutil.rmtree(scratch, ignore_errors=True)
    pooch.get_logger().setLevel("WARNING")
    try:
        with tqdm(total=1, unit="B", unit_scale=True, delay=1, mininterval=1) as bar:
            downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=2**20)
            file = pooch.retrieve(url, checksum, target.name, scratch, downloader=downloader)
        arriving.touch()
        shutil.copymode(arriving, file)  # pooch's files are private, but a cache may be shared.
        Path(file).replace(arriving)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _unpack(archive: Path) -> None:
    """Put beside an archive the files of its folder that is named like the one it lies in."""
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                path = Path(member.name)
                if path.parent.name == archive.parent.name and (content := tar.extractfile(member)):
                    with atomic(archive.with_name(path.name)) as file, file.open("wb") as out:
                        shutil.copyfileobj(content, out)
    except (tarfile.TarError, OSError, EOFError) as error:
        raise CorrdisError(
            f"cannot unpack {archive} ({error}): delete it, and run again"
        ) from error
