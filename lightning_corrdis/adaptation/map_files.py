"""Keep a map as an npz file of plain arrays."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis.adaptation.maps import Map
from lightning_corrdis.adaptation.predictors import Linear, Network, Predictor, Process
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.archives import Npz
from lightning_corrdis.io.atomic import atomic

FORMAT = 1

_TUPLES = ("pair", "latents", "code_names")
_ARRAYS = ("inputs", "center", "scale")
_SIDES = ("first", "second")
_PREDICTORS = {predictor.name: predictor for predictor in (Linear, Network, Process)}


def save_map(path: str | Path, fitted: Map) -> None:
    """Write a map, whole or not at all."""
    arrays: dict[str, Any] = {"map_format": FORMAT, "kind": fitted.kind}
    arrays |= {key: getattr(fitted, key) for key in (*_TUPLES, *_ARRAYS)}
    for side, predictor, classes in zip(_SIDES, fitted.predictors, fitted.classes, strict=True):
        arrays |= {side: predictor.name, f"{side}_classes": np.array(classes, str)}
        arrays |= {f"{side}_{key}": value for key, value in vars(predictor).items()}
    with atomic(path) as partial, partial.open("wb") as stream:
        np.savez(stream, **arrays)


def load_map(path: str | Path) -> Map:
    """Read a map of this release or an earlier one. Nothing is unpickled."""
    npz = Npz(Path(path))
    if "map_format" not in npz:
        raise CorrdisError(f"{path} is no saved map: give a map_*.npz that corrdis adapt wrote")
    if npz.read("map_format").tolist() != FORMAT:
        raise CorrdisError(f"{path} is not in format {FORMAT}: upgrade lightning-corrdis")
    try:
        parts: dict[str, Any] = {key: tuple(npz.read(key).tolist()) for key in _TUPLES}
        parts |= {key: npz.read(key) for key in _ARRAYS}
        fitted = Map(
            kind=npz.read("kind").item(),
            predictors=tuple(_predictor(npz, side) for side in _SIDES),
            classes=tuple(tuple(npz.read(f"{side}_classes").tolist()) for side in _SIDES),
            **parts,
        )
        # One row finds arrays that do not fit each other.
        works = bool(np.isfinite(fitted(np.zeros((1, len(fitted.code_names))))).all())
    except (LookupError, TypeError, ValueError):
        works = False
    if not works:
        raise CorrdisError(f"the map in {path} is damaged: run corrdis adapt again")
    return fitted


def _predictor(npz: Npz, side: str) -> Predictor:
    predictor: Any = _PREDICTORS[npz.read(side).item()]
    return predictor(*(npz.read(f"{side}_{field.name}") for field in fields(predictor)))
