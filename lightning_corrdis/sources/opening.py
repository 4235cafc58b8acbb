"""The one way to open a source: from a name, a path, a class path, or an object in memory."""

import difflib
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import h5py
import numpy as np
import pandas as pd
from torch.utils.data import Dataset

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io import tables
from lightning_corrdis.io.archives import ARRAY_SUFFIXES, Archive, Hdf5, InMemory, open_archive
from lightning_corrdis.io.cache import cache_folder
from lightning_corrdis.io.pixels import Framing, Size
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.official import NAMES, RESERVED, formats
from lightning_corrdis.sources.official.sources import open_layout, open_named
from lightning_corrdis.sources.own.dataset import DatasetSource
from lightning_corrdis.sources.own.files import Folder, Stack
from lightning_corrdis.sources.own.layouts import read_folder
from lightning_corrdis.sources.own.legacy import factor_columns
from lightning_corrdis.sources.own.source import OwnSource, Reading
from lightning_corrdis.text.phrases import listing

MAX_RESOLUTION = 1024

_ROW_ARRAYS = ("images", "vectors", "features", "embeddings", "codes", "x", "data")
_FILE_ENDINGS = (*tables.TABLE_SUFFIXES, *ARRAY_SUFFIXES, ".zip", ".py")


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
    subject: Any = None,
    exact_labels: bool = False,
    ignore: Sequence[str] = (),
    missing: Sequence[str | float] = (),
    pair: Sequence[Any] | None = None,
    first_release: bool = False,
    legacy_columns: bool = False,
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
        subject: For your own data, the column or array that says whose row each is, a value for
            each row, or `none`. By default a repeating column with a name such as `patient_id`.
        exact_labels: Whether your labels are known to have no errors.
        ignore: For your own data, columns that are neither features nor factors.
        missing: For your own data, values that mean that a row has no label.
        pair: Columns that you will correlate or judge. They are factors, whatever they are called.
        first_release: Read your own data as the first release did, for a run that it stored.
        legacy_columns: Choose features and factors' kinds as release 0.2 did, for its runs.

    >>> source = open_source("dsprites_rendered", 32)
    >>> len(source), source.shape
    (737280, (1, 32, 32))
    """
    if framing not in ("stretch", "crop"):
        raise CorrdisError(f"unknown framing {framing!r}: choose stretch or crop")
    if subject is None and (first_release or legacy_columns):
        subject = "none"
    columns = tables.Declared((), factors or None, continuous, discrete, encoding, "--data.")
    columns = replace(columns, subject=subject, exact_labels=exact_labels, ignore=ignore, pair=pair)
    columns = replace(columns, missing=missing, legacy=first_release or legacy_columns)
    reading = Reading(labels, columns, layout, first_release, legacy_columns)
    size = checked_size(resolution)
    opener = _Opener(size or 64, size is not None, cache_folder(cache), framing, reading)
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


@dataclass(frozen=True)
class _Opener:
    """Opens each kind of source under one set of options."""

    size: Size
    size_is_given: bool
    cache: Path
    framing: Framing
    reading: Reading

    def named(self, name: str) -> Source:
        if name == "digits":
            return self._digits(formats.digits())
        if name == "breast_cancer":
            factors = self.reading.columns.factors or formats.BREAST_CANCER_FACTORS
            reading = replace(self.reading, columns=replace(self.reading.columns, factors=factors))
            return replace(self, reading=reading).in_memory(formats.breast_cancer(), name)
        self._refuse_options(name)
        return open_named(name, self.size, self.cache, self.framing)

    def at_path(self, path: Path) -> Source:
        if path.is_dir() and (digits := formats.read_idx(path)):
            return self._digits(digits)
        archive: Archive | None = None
        if not path.is_dir():  # Earlier releases took AnnData and MATLAB files as plain HDF5.
            plain = self.reading.columns.legacy and h5py.is_hdf5(path)
            archive = Hdf5(path) if plain else open_archive(path)
        if self.reading.labels is None and (archive or path.is_dir()):
            official = open_layout(path, archive, self.size, self.cache, self.framing)
            if official is not None:
                self._refuse_options(str(path))
                return official
        if archive:
            return self._arrays(archive)
        if path.is_dir():
            known = read_folder(path.resolve(), self.reading)
            paths = np.array(known.ids, "T")
            files = Folder(path.resolve(), paths, self.cache, self.reading.columns.legacy)
            return OwnSource(str(path), files, known, self.size, self.cache, self.framing)
        return self._features(self.reading.read(path), str(path), path.parent)

    def in_memory(self, data: Any, name: str | None) -> Source:
        if isinstance(data, Source):
            return data
        name = name or type(data).__name__
        if isinstance(data, pd.DataFrame):
            return self._features(tables.read_table(data), name, Path())
        parts = list(data.values()) if isinstance(data, Mapping) else [data]
        if parts and all(map(_is_dataset, parts)):
            return DatasetSource(name, data, self.size, self.framing, self.reading)
        if not (isinstance(data, Mapping | list) or hasattr(data, "shape")):
            raise CorrdisError(f"{name} is no data: give a Dataset, an array or a DataFrame")
        return self._arrays(InMemory(data if isinstance(data, Mapping) else {"images": data}, name))

    def _arrays(self, archive: Archive) -> Source:
        """The array `images` or `vectors`, with `factors`, `split` and `ids` beside it."""
        key, reading = _rows_key(archive), self.reading
        stack = Stack(archive, key, self.cache, reading.layout, legacy=reading.columns.legacy)
        table = tables.archive_table(archive, key, reading.columns, factors=not reading.has_table)
        if reading.has_table:
            beside = archive.files[0].parent if archive.files else Path()
            table = tables.join_labels(table, reading.table(beside), reading.columns)
        known, read = reading.settle(table), {key, *map(str.casefold, table)}
        unread = [other for other in archive.keys if other not in read]
        if unread and reading.labels is None and not (known.labels.names or "factors" in archive):
            warnings.warn(
                f"{archive.name} has no array 'factors', so its rows have no labels: "
                f"if they are in {listing(unread)}, name them in --data.factors",
                CorrdisWarning,
                stacklevel=2,
            )
        if others := [file.name for file in archive.files[1:]]:
            known = replace(known, notes=(f"Read with it: {listing(others)}.", *known.notes))
        return OwnSource(archive.name, stack, known, self.size, self.cache, self.framing)

    def _features(self, table: pd.DataFrame, name: str, beside: Path) -> Source:
        """A table's columns of numbers as vectors, and its other columns as their labels."""
        labels = self.reading.table(beside) if self.reading.has_table else None
        columns, plain = self.reading.columns, tables.Declared(subject="none")
        kept = factor_columns(table, plain) if self.reading.legacy_columns else []
        names = tables.feature_names(table, columns, labels is not None, kept)
        if labels is not None and not columns.legacy:
            ids = [n for n in labels if n in table and table[n].is_unique and labels[n].is_unique]
            names = [name for name in names if name not in ids]
        remedy = "fill it in, delete the row, or name the column in --data.factors"
        vectors = InMemory({"vectors": tables.finite(table[names], remedy)}, name)
        rest = table.drop(columns=names)
        known = self.reading.settle(
            rest if labels is None else tables.join_labels(rest, labels, columns)
        )
        note = f"The features are {listing(names, 4)}. To score one, name it in --data.factors."
        known = replace(known, code_names=tuple(names), notes=(note, *known.notes))
        return OwnSource(name, Stack(vectors, "vectors", self.cache), known, self.size, self.cache)

    def _digits(self, archive: InMemory) -> Source:
        """Digits keep their own size, and their split was obeyed in the first release too."""
        size = self.size if self.size_is_given else archive.shape("images")[1]
        columns = replace(self.reading.columns, factors=None, continuous=(), discrete=())
        reading = Reading(self.reading.labels, columns)
        return replace(self, size=size, reading=reading)._arrays(archive)

    def _refuse_options(self, name: str) -> None:
        options = vars(self.reading.columns) | vars(self.reading)
        options["labels"] = self.reading.labels is not None
        options["subject"] = str(options["subject"]).casefold() != "none"
        fixed = ("labels", "continuous", "discrete", "layout", "factors", "subject", "ignore")
        if given := [option for option in (*fixed, "missing") if options[option]]:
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


def _rows_key(archive: Archive) -> str:
    """The array to train on: one of a usual name, or else the only one that has rows of numbers."""
    if usual := [key for key in _ROW_ARRAYS if key in archive]:
        return usual[0]
    others = [key for key in archive.keys if key not in ("factors", "labels")]
    wide = [key for key in others if len(archive.shape(key)) > 1]
    return wide[0] if len(wide) == 1 else "images"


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
