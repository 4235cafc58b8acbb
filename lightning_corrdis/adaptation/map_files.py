"""Keep a map as an npz file of plain arrays.

The paper's maps are written in format 1, so that every release reads them. Format 2 holds the
other kinds: an array for each field, and `part.field` for the fields of a part.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis.adaptation.balancing import Eraser, Reweighter
from lightning_corrdis.adaptation.kinds import KINDS, CodeMap
from lightning_corrdis.adaptation.maps import Map
from lightning_corrdis.adaptation.predictors import Linear, Network, Process
from lightning_corrdis.adaptation.unmixing import Unmixer
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.archives import Npz
from lightning_corrdis.io.atomic import atomic

FORMAT = 2

_TUPLES = ("pair", "latents", "code_names")
_ARRAYS = ("inputs", "center", "scale")
_SIDES = ("first", "second")
_PREDICTORS = {predictor.name: predictor for predictor in (Linear, Network, Process)}
_MAPS: dict[tuple[str, str], type[CodeMap]] = {("1", kind): Map for kind in KINDS}
_MAPS |= {("2", each.kind): each for each in (Unmixer, Reweighter, Eraser)}


def save_map(path: str | Path, fitted: CodeMap) -> None:
    """Write a map, whole or not at all."""
    arrays: dict[str, Any]
    if isinstance(fitted, Map):
        arrays = {"map_format": 1, "kind": fitted.kind}
        arrays |= {key: getattr(fitted, key) for key in (*_TUPLES, *_ARRAYS)}
        for side, predictor, classes in zip(_SIDES, fitted.predictors, fitted.classes, strict=True):
            arrays |= {side: predictor.name, f"{side}_classes": np.array(classes, str)}
            arrays |= _flattened(predictor, f"{side}_")
    else:
        arrays = {"map_format": FORMAT, **dict(_flattened(fitted))}
    with atomic(path) as partial, partial.open("wb") as stream:
        np.savez(stream, **arrays)


def load_map(path: str | Path) -> CodeMap:
    """Read a map of this release or an earlier one. Nothing is unpickled."""
    npz = Npz(Path(path))
    if "map_format" not in npz:
        raise CorrdisError(f"{path} is no saved map: give a map_*.npz that corrdis adapt wrote")
    version, kind = (str(npz.read(key)) for key in ("map_format", "kind"))
    if (version, kind) not in _MAPS:
        raise CorrdisError(f"{path} is a map of a later format: upgrade lightning-corrdis")
    try:
        fitted = _first_format(npz) if version == "1" else _built(_MAPS[version, kind], npz)
        # One row finds arrays that do not fit each other.
        row = fitted(np.zeros((1, len(fitted.code_names))))
        works = bool(np.isfinite(row).all() and fitted.describe())
    except (LookupError, TypeError, ValueError):
        works = False
    if not works:
        raise CorrdisError(f"the map in {path} is damaged: run corrdis adapt again")
    return fitted


def _first_format(npz: Npz) -> Map:
    parts: dict[str, Any] = {key: tuple(npz.read(key).tolist()) for key in _TUPLES}
    parts |= {key: npz.read(key) for key in _ARRAYS}
    return Map(
        kind=npz.read("kind").item(),
        predictors=tuple(_built(_PREDICTORS[npz.read(s).item()], npz, f"{s}_") for s in _SIDES),
        classes=tuple(tuple(npz.read(f"{side}_classes").tolist()) for side in _SIDES),
        **parts,
    )


def _flattened(part: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in vars(part).items():
        if is_dataclass(value):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, np.array(value, str) if isinstance(value, tuple) else value


def _built(cls: Any, npz: Npz, prefix: str = "") -> Any:
    def read(name: str, kind: Any) -> Any:
        if is_dataclass(kind):
            return _built(kind, npz, f"{name}.")
        array = npz.read(name)
        if array.dtype.kind in "fiu":
            return array
        return tuple(array.tolist()) if array.ndim else array.item()

    return cls(*(read(prefix + field.name, field.type) for field in fields(cls)))
