"""Describe a model in plain values, and build it again from them."""

import importlib
import inspect
import warnings
from argparse import ArgumentError
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from jsonargparse import ArgumentParser
from pytorch_lightning.utilities.parsing import get_init_args

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io import origins
from lightning_corrdis.io.run_folders import folder_of
from lightning_corrdis.io.trust import Trust, import_paths

Base = TypeVar("Base")
_BUNDLED = "lightning_corrdis.models"


def class_path(cls: type) -> str:
    """The name under which a class is imported. A bundled model's does not name its file."""
    bundled = cls.__module__.startswith(f"{_BUNDLED}.")
    return f"{_BUNDLED if bundled else cls.__module__}.{cls.__qualname__}"


def find_class(path: str, base: type[Base]) -> type[Base]:
    """The model of that name: `BetaVAE`, or `my_file.MyVAE`."""
    module, _, name = path.rpartition(".")
    try:
        home = importlib.import_module(module or _BUNDLED)
    except ImportError as error:
        raise CorrdisError(
            f"cannot import the model {path} ({error}): run from the folder that holds "
            f"{module}.py, or put that folder on PYTHONPATH"
        ) from error
    models = {
        key: value
        for key, value in (vars(home) | {name: getattr(home, name, None)}).items()
        if isinstance(value, type) and issubclass(value, base) and value is not base
    }
    if name not in models:
        known = f"choose from {', '.join(models)}, or " if models else ""
        raise CorrdisError(f"unknown model {path}: {known}name a subclass of VAE as my_file.MyVAE")
    return models[name]


def check_entry(
    entry: dict[str, Any], path: str | Path, cls: type, given: Mapping[str, Any], trust: bool
) -> None:
    """Refuse a saved model that needs foreign code, and warn of one that is not as it claims.

    Args:
        entry: Our entry in the checkpoint.
        path: The checkpoint.
        cls: The class that the user named.
        given: The arguments that the user gave in place of saved ones.
        trust: Whether the checkpoint may import any code.
    """
    config = entry.get("config", {})
    allowed = Trust.of(config, folder_of(Path(path)), {class_path(cls)}, trust)
    allowed.require("model", entry["model"]["class_path"], "class_path")
    if set(entry["unsaved"]) - set(given):
        allowed.require("model", config.get("model", {}).get("init_args"))
    warn_of_doubts(entry.get("provenance", {}))


def warn_of_doubts(provenance: Mapping[str, Any], data: Mapping[str, Any] | None = None) -> None:
    """Warn that a run diverged, or that its code, or the data with this protocol, have changed."""
    doubts = [f"since it was trained, {change}" for change in origins.changes(provenance, data)]
    for doubt in filter(None, [provenance.get("diverged"), *doubts]):
        warnings.warn(doubt, CorrdisWarning, stacklevel=4)


def constructor_arguments(instance: object) -> dict[str, Any]:
    """What the outermost running `__init__` was given, so that a subclass saves nothing itself."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_back.f_locals.get("self") is instance:
        frame = frame.f_back
    given = get_init_args(frame) if frame else {}
    return {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}


def accepted(cls: type, arguments: dict[str, Any]) -> dict[str, Any]:
    """Those arguments that the constructor of `cls`, or of one of its bases, has by name."""
    own = [vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)]
    names = {name for init in own for name in inspect.signature(init).parameters}
    return {name: value for name, value in arguments.items() if name in names}


def is_plain(value: Any) -> bool:
    """Whether a value can be saved without pickling an object."""
    if isinstance(value, dict):
        return all(map(is_plain, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return type(value) in (int, float, bool, str, type(None))


def saved_arguments(cls: type, entry: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's arguments for `cls`, with those objects rebuilt that its config names."""
    configured = entry.get("config", {}).get("model", {}).get("init_args", {})
    missing = [name for name in entry["unsaved"] if name not in given]
    if unknown := [name for name in missing if name not in configured]:
        raise CorrdisError(
            f"the checkpoint cannot rebuild {' and '.join(unknown)}, which the model got as "
            f"objects: pass them again, as in load_model(path, {unknown[0]}=...)"
        )
    rebuilt = {}
    if missing:
        parser = ArgumentParser(exit_on_error=False)
        parser.add_class_arguments(cls, "model", instantiate=False, fail_untyped=False)
        try:
            built = parser.instantiate(parser.parse_object({"model": configured})).model
        except ArgumentError as error:
            names = ", ".join(import_paths([configured[name] for name in missing]))
            raise CorrdisError(
                f"cannot rebuild the model's {' and '.join(missing)} from {names}: run from the "
                "folder that holds that code, or put that folder on PYTHONPATH"
            ) from error
        rebuilt = {name: built[name] for name in missing}
    return entry["model"]["init_args"] | rebuilt | given
