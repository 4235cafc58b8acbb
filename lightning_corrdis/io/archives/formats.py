"""Other libraries' files of arrays. Each library is imported only when its file is opened."""

import pickle
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.archives.base import Archive, Hdf5, Header, as_array

_SPARSE_VALUES = 2**22
"""About the most values that are held of a sparse matrix."""


class H5ad(Hdf5):
    """An AnnData file: `x`, each `obsm/NAME`, and the table `obs` as `factors` and `ids`."""

    def __init__(self, path: Path) -> None:
        self.name, self.files = str(path), [path]
        self._io = _extra("anndata.io", path)
        with self._guard(), h5py.File(path, "r", locking=False) as file:
            places = ["X"] * ("X" in file) + [f"obsm/{name}" for name in file.get("obsm", ())]
            if "obs" not in file or file["obs"].attrs.get("encoding-type") != "dataframe":
                raise CorrdisError(f"{path} has no table obs: write it again with anndata")
            self.obs: pd.DataFrame = self._io.read_elem(file["obs"])
        self._places = {place.casefold(): place for place in places}
        self.keys = [*self._places, "factors", "ids"]

    def _header(self, key: str) -> Header:
        if key not in self._places:
            return Header((len(self.obs),), np.dtype(str))
        with self._entry(key) as entry:
            if _is_sparse(entry):
                return Header(tuple(map(int, entry.attrs["shape"])), entry["data"].dtype)
            array = self._read(key) if isinstance(entry, h5py.Group) else entry
            return Header(array.shape, array.dtype)

    def _read(self, key: str) -> Array:
        if key not in self._places:
            return as_array(self.obs.index if key == "ids" else self.obs)
        with self._entry(key) as entry:
            return as_array(self._io.read_elem(entry))

    def _blocks(self, key: str, step: int) -> Iterator[Array]:
        with self._entry(key) as entry:
            if not _is_sparse(entry):
                yield from super()._blocks(key, step)
                return
            for band in _bands(entry):
                for start in range(0, band.shape[0], step):
                    yield band[start : start + step].toarray()


def _is_sparse(entry: Any) -> bool:
    return entry.attrs.get("encoding-type") in ("csr_matrix", "csc_matrix")


def _bands(entry: Any) -> Iterator[Any]:
    """A sparse matrix, some rows at a time. If it is stored by columns, each band takes a pass.

    anndata's `sparse_dataset` loads all of such a matrix, and in 0.12.6 fails with SciPy 1.17.
    """
    from scipy.sparse import csr_array, hstack

    (rows, columns), pointers = map(int, entry.attrs["shape"]), entry["indptr"][()]
    share = _SPARSE_VALUES / max(1, int(pointers[-1]))
    height, width = (max(1, int(share * side)) for side in (rows, columns))

    def lines(first: int, count: int, length: int) -> Any:
        bounds = pointers[first : first + count + 1]
        data, places = (entry[name][bounds[0] : bounds[-1]] for name in ("data", "indices"))
        part = csr_array((data, places, bounds - bounds[0]), shape=(len(bounds) - 1, length))
        part.check_format()
        return part

    for top in range(0, rows, height):
        if entry.attrs["encoding-type"] == "csr_matrix":
            yield lines(top, height, columns)
        else:
            strips = (lines(left, width, rows).T for left in range(0, columns, width))
            yield hstack([strip[top : top + height] for strip in strips]).tocsr()


class Loaded(Archive):
    """The arrays of a torch, safetensors or MATLAB file. Its other entries are not listed."""

    def __init__(self, path: Path, main: str) -> None:
        self.name, self.files = str(path), [path]
        with self._guard():
            found = LOADERS[path.suffix.lower()](path)
        if not (isinstance(found, Mapping) or hasattr(found, "shape")):
            raise CorrdisError(
                f"{path} holds a {type(found).__name__}: save one tensor, or a dict of them"
            )
        self._arrays: dict[str, Array] = {}
        for name, values in found.items() if isinstance(found, Mapping) else [(main, found)]:
            with suppress(TypeError, ValueError, IndexError, RuntimeError):
                self._arrays[str(name).casefold()] = as_array(values)
        self.keys = list(self._arrays)

    def _read(self, key: str) -> Array:
        return self._arrays[key]


def _torch(path: Path) -> Any:
    try:
        return import_module("torch").load(
            path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path)
        )
    except (pickle.UnpicklingError, IndexError) as error:
        raise CorrdisError(
            f"{path} holds more than tensors, and Python objects are never loaded: "
            "save a tensor, or a dict of tensors and lists, with torch.save"
        ) from error


def _safetensors(path: Path) -> Any:
    library = _extra("safetensors", path)
    try:  # NumPy has no bfloat16.
        return import_module("safetensors.torch").load_file(path)
    except library.SafetensorError as error:
        raise ValueError(error) from error


def _matlab(path: Path) -> Any:
    from scipy.io import matlab

    if h5py.is_hdf5(path):
        with h5py.File(path, "r", locking=False) as file:
            return _matlab_entry(file)
    try:
        found = matlab.loadmat(str(path), appendmat=False, simplify_cells=True)
    except (matlab.MatReadError, IndexError, TypeError) as error:
        raise ValueError(error) from error
    return {name: values for name, values in found.items() if not name.startswith("__")}


def _matlab_entry(entry: Any) -> Any:
    """Version 7.3 is HDF5, with the axes reversed, text as UTF-16 and cells as references."""
    if isinstance(entry, h5py.Group):
        return {name: _matlab_entry(entry[name]) for name in entry if not name.startswith("#")}
    values, kind = np.asarray(entry[()]).T, entry.attrs.get("MATLAB_class")
    if entry.attrs.get("MATLAB_empty"):
        return ""
    if kind == b"char":
        return np.squeeze([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    if kind == b"cell":
        cells = [str(_matlab_entry(entry.file[cell])) for cell in values.flat]
        values = np.reshape(cells, values.shape)
    return values.squeeze()


def _extra(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        extra = module.partition(".")[0]
        raise CorrdisError(
            f'{path} needs {extra}: run `pip install ".[{extra}]"` in the clone'
        ) from error


LOADERS: dict[str, Callable[[Path], Any]] = {
    ".pt": _torch,
    ".pth": _torch,
    ".safetensors": _safetensors,
    ".mat": _matlab,
}
