"""The one way to open a source: from a name, a path, a class path, or an object in memory."""

import difflib
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from torch.utils.data import Dataset

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.archives import InMemory, open_archive
from lightning_corrdis.io.resize import Framing, Size
from lightning_corrdis.io.tables.columns import SUFFIXES, frame_columns, read_table
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.cache import cache_folder
from lightning_corrdis.sources.official import small
from lightning_corrdis.sources.official.catalog import FOLDERS, NAMES, OFFICIAL, RESERVED
from lightning_corrdis.sources.official.converted import open_contents
from lightning_corrdis.sources.official.download import AbsentSource, OfficialSource
from lightning_corrdis.sources.official.layouts import folder_contents, read_contents
from lightning_corrdis.sources.own.annotations import Annotations, Reading
from lightning_corrdis.sources.own.arrangement import read_folder
from lightning_corrdis.sources.own.dataset import DatasetSource
from lightning_corrdis.sources.own.folder import Folder
from lightning_corrdis.sources.own.source import OwnSource
from lightning_corrdis.sources.own.stack import Stack
from lightning_corrdis.sources.own.tabular import read_archive, read_features
from lightning_corrdis.sources.rendered.dsprites import RenderedDSprites
from lightning_corrdis.sources.rendered.shapes3d import RenderedShapes3D

MAX_RESOLUTION = 1024

_USUAL_SIDE = 64
_FILE_ENDINGS = (*SUFFIXES, ".npz", ".npy", ".h5", ".hdf5", ".zip", ".pt", ".png", ".jpg", ".py")


def open_source(
    source: Any,
    resolution: int | Sequence[int] | None = None,
    *,
    cache: str | None = None,
    labels: Any = None,
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
    layout: str | None = None,
    factors: Sequence[str] = (),
    framing: Framing = "stretch",
    encoding: str | None = None,
    first_release: bool = False,
) -> Source:
    """Open data of any kind. Nothing is downloaded or converted yet.

    Args:
        source: A name that `corrdis data list` shows; a file or folder; a torch Dataset, or a dict
            of one for each part; an array, a DataFrame, or a dict of arrays named as in an npz
            file; or the import path of any of these, or of what returns one when called.
        resolution: The side, or (height, width), to which images are resized. By default 64, or
            the digits' own size. Vectors ignore it.
        cache: The folder for downloads and conversions, if not the usual one.
        labels: For your own data, a table of labels, or `none`. It may be in memory.
        continuous: For your own data, factors to treat as continuous.
        discrete: For your own data, factors to treat as discrete.
        layout: For your own array of images, `channels_first` or `channels_last`.
        factors: For your own data, the columns that are factors. By default all that can be.
        framing: Whether images of other proportions are stretched, or cropped about the centre.
        encoding: Of text tables that are not UTF-8.
        first_release: Read your own data as the first release did, for a run that it stored.

    >>> source = open_source("dsprites_rendered", 32)
    >>> len(source), source.shape
    (737280, (1, 32, 32))
    """
    if framing not in ("stretch", "crop"):
        raise CorrdisError(f"unknown framing {framing!r}: choose stretch or crop")
    factors, continuous, discrete = (
        [names] if isinstance(names, str) else names or ()
        for names in (factors, continuous, discrete)
    )
    reading = Reading(labels, factors, continuous, discrete, layout, encoding, first_release)
    opener = _Opener(checked_size(resolution), framing, cache_folder(cache), reading)
    if not isinstance(source, str | os.PathLike):
        return opener.in_memory(source, None)
    name, path = os.fspath(source), Path(os.path.expanduser(source))  # noqa: PTH111
    # A folder called digits must not take the place of the conditional VAE's default.
    reserved = name in RESERVED or (name == "digits" and resolution is None)
    if not reserved and name and os.path.exists(path):  # noqa: PTH110
        return opener.at_path(path)
    if name.casefold() in NAMES:
        return opener.named(name.casefold())
    return opener.in_memory(_imported(name), name)


class _Opener:
    """Opens each kind of source under one set of options."""

    def __init__(self, size: Size | None, framing: Framing, cache: Path, reading: Reading) -> None:
        self._asked, self._size = size, size or _USUAL_SIDE
        self._framing: Framing = framing
        self._cache, self._reading = cache, reading

    def named(self, name: str) -> Source:
        size, cache, framing = self._size, self._cache, self._framing
        if name == "breast_cancer":
            columns, reading = small.breast_cancer(self._reading)
            return self._own(name, *read_features(columns, reading, cache, Path()))
        if name == "digits":
            return self._digits(small.bundled_digits())
        self._refuse_options(name)
        if name in OFFICIAL:
            return OfficialSource(OFFICIAL[name], size, cache, framing)
        if name in FOLDERS:
            folder = FOLDERS[name].find(cache)
            if contents := folder and folder_contents(folder):
                FOLDERS[name].require_whole(contents.archive.name, len(contents.factors))
                return open_contents(name, contents, size, cache, framing, self._reading)
            return AbsentSource(FOLDERS[name], size, cache)
        rendered = RenderedShapes3D if name == RenderedShapes3D.name else RenderedDSprites
        return rendered(size, framing)

    def at_path(self, path: Path) -> Source:
        name, cache, reading = str(path), self._cache, self._reading
        if path.is_dir() and small.holds_idx(path):
            return self._digits(small.read_idx(path))
        archive = None if path.is_dir() else open_archive(path)
        if reading.labels is None:
            contents = read_contents(archive) if archive else folder_contents(path)
            if contents is not None:
                self._refuse_options(name)
                return open_contents(name, contents, self._size, cache, self._framing, reading)
        if archive:
            return self._own(name, *read_archive(archive, reading, cache))
        if path.is_dir():
            found = read_folder(path.resolve(), reading)
            assert found.names is not None
            return self._own(name, Folder(path.resolve(), found.names, cache), found)
        if path.suffix.lower() in SUFFIXES:
            columns = read_table(path, encoding=reading.encoding).columns
            return self._own(name, *read_features(columns, reading, cache, path.parent))
        raise CorrdisError(
            f"{path} is no folder, table, or .npz, .npy or .h5 file: give --data.source one of "
            "those, and unpack an archive first"
        )

    def in_memory(self, data: Any, name: str | None) -> Source:
        if isinstance(data, Source):
            return data
        name = name or type(data).__name__
        if hasattr(data, "columns"):
            columns = frame_columns(data, name)
            return self._own(name, *read_features(columns, self._reading, self._cache, Path()))
        parts = list(data.values()) if isinstance(data, Mapping) else [data]
        if parts and all(map(_is_dataset, parts)):
            return DatasetSource(name, data, self._size, self._framing, self._reading)
        if not (isinstance(data, Mapping | list) or hasattr(data, "shape")):
            raise CorrdisError(f"{name} is no data: give a Dataset, an array or a DataFrame")
        archive = InMemory(data if isinstance(data, Mapping) else {"images": data}, name)
        return self._own(name, *read_archive(archive, self._reading, self._cache))

    def _digits(self, archive: InMemory) -> Source:
        """MNIST's split was obeyed in the first release too."""
        reading = Reading(self._reading.labels)
        stack, found = read_archive(archive, reading, self._cache)
        size = self._asked or stack.size[0]
        return OwnSource(archive.name, stack, found, size, self._cache, self._framing)

    def _own(self, name: str, files: Folder | Stack, found: Annotations) -> Source:
        return OwnSource(name, files, found, self._size, self._cache, self._framing)

    def _refuse_options(self, name: str) -> None:
        options = ("labels", "continuous", "discrete", "layout", "factors")
        if given := [o for o in options if getattr(self._reading, o) not in (None, (), [], "")]:
            raise CorrdisError(
                f"{name} has a fixed layout and discrete factors: leave out {' and '.join(given)}"
            )


def checked_size(resolution: int | Sequence[int] | None) -> Size | None:
    """(height, width) from a side or from both, within the limits."""
    if resolution is None:
        return None
    given = list(resolution) if isinstance(resolution, Sequence) else [resolution]
    if len(given) not in (1, 2) or not all(1 <= side <= MAX_RESOLUTION for side in given):
        raise CorrdisError(
            f"the resolution is {resolution}: choose from 1 to {MAX_RESOLUTION} pixels, "
            "as in 64, or as in [48,64] for a height and a width"
        )
    return int(given[0]), int(given[-1])


def _is_dataset(data: Any) -> bool:
    """Torch's own classes, and others that act like them, such as Hugging Face's."""
    indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    array = hasattr(data, "dtype") or hasattr(data, "columns")
    plain = isinstance(data, Mapping | list | tuple | str | range)
    return isinstance(data, Dataset) or (indexed and not array and not plain)


def _imported(name: str) -> Any:
    """What an import path such as `my_file.Birds` names, called if it is a class or a function."""
    module, *inside = name.replace(":", ".").split(".")
    importable = inside and all(map(str.isidentifier, (module, *inside)))
    if not importable or name.lower().endswith(_FILE_ENDINGS) or find_spec(module) is None:
        close = [] if Path(name).suffix else difflib.get_close_matches(name.casefold(), NAMES, n=1)
        hint = f" (did you mean {close[0]}?)" if close else ""
        if name.casefold() == "mnist":
            hint = " (for MNIST, give the folder with its IDX files)"
        raise CorrdisError(
            f"no dataset, file or folder is called {name!r}{hint}: "
            f"check the path, or choose from {', '.join(NAMES)}"
        )
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise CorrdisError(f"cannot import {name} ({error}): check the class path") from error
    if not callable(found) or (_is_dataset(found) and not isinstance(found, type)):
        return found
    try:
        signature(found).bind()
    except TypeError as error:
        raise CorrdisError(
            f"{name} needs arguments ({error}): give the source as a class_path with init_args, "
            "or name a function that builds it"
        ) from None
    return found()
