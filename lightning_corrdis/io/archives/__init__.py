"""The one reader of named arrays, in files or in memory. It runs no code from a file."""

import zipfile
from pathlib import Path

import h5py

from lightning_corrdis.io.archives.base import (
    MAX_ARRAY_BYTES,
    MAX_ROWS,
    Archive,
    Hdf5,
    Header,
    InMemory,
    NpyFiles,
    Npz,
    as_array,
)
from lightning_corrdis.io.archives.formats import LOADERS, H5ad, Loaded

__all__ = [
    "ARRAY_SUFFIXES", "MAX_ARRAY_BYTES", "MAX_ROWS", "Archive", "H5ad", "Hdf5", "Header",
    "InMemory", "Loaded", "Npz", "as_array", "open_archive",
]  # fmt: skip

ARRAY_SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".h5ad", *LOADERS)


def open_archive(path: Path, main: str = "images") -> Archive | None:
    """A file's arrays, or `None` if it is of another kind. An array without a name is `main`."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return NpyFiles(path, main)
    if suffix == ".h5ad":
        return H5ad(path)
    if suffix in LOADERS:
        return Loaded(path, main)
    other_zip = suffix in (".zip", ".xlsx", ".xlsm", ".ods", ".ckpt")
    if suffix == ".npz" or (not other_zip and zipfile.is_zipfile(path)):
        return Npz(path)
    return Hdf5(path) if suffix in (".h5", ".hdf5") or h5py.is_hdf5(path) else None
