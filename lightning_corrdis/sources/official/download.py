"""Download the official datasets into the cache, and check what is there."""

import shutil
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pooch
import requests
from tqdm import tqdm

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.archives import Archive, open_archive
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.sources.cache import make_once
from lightning_corrdis.sources.official.catalog import SIDE, Dataset
from lightning_corrdis.sources.official.formats import image_shape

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
