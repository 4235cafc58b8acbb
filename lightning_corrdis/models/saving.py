"""Describe a model in plain values, and build it again from them."""

import importlib
import inspect
import warnings
from argparse import ArgumentError
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from jsonargparse import ArgumentParser
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.parsing import get_init_args

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint
from lightning_corrdis.io.provenance import changes
from lightning_corrdis.io.run_folders import folder_of
from lightning_corrdis.io.trust import Trust

_BUNDLED = "lightning_corrdis.models"


def class_path(cls: type) -> str:
    """The name under which a class is imported. A bundled model's does not name its file."""
    bundled = cls.__module__.startswith(f"{_BUNDLED}.")
    return f"{_BUNDLED if bundled else cls.__module__}.{cls.__qualname__}"


def find_class(path: str) -> type:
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
        if isinstance(value, type) and issubclass(value, LightningModule)
    }
    if name not in models:
        known = f"choose from {', '.join(models)}, or " if models else ""
        raise CorrdisError(f"unknown model {path}: {known}name a subclass of VAE as my_file.MyVAE")
    return models[name]


def saved_model(
    cls: type, path: str | Path, given: dict[str, Any], strict: bool | None, trust: bool
) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """A checkpoint's class, the arguments to build it with, and the checkpoint's content.

    Args:
        cls: The class that the user named.
        path: The checkpoint.
        given: The arguments that the user gave in place of saved ones.
        strict: With False, `cls` takes the place of a saved class of another kind.
        trust: Whether the checkpoint may import any code.
    """
    checkpoint = read_checkpoint(path)
    entry = checkpoint[KEY]
    allowed = Trust(entry.get("config", {}), folder_of(Path(path)), {class_path(cls)}, trust)
    allowed.require("model", named := entry["model"]["class_path"], "class_path")
    saved = cls if named == class_path(cls) else find_class(named)
    arguments = entry["model"]["init_args"]
    if objects := [name for name in entry["unsaved"] if name not in given]:
        configured = allowed.config.get("model", {}).get("init_args", {})
        allowed.require("model", configured)
        arguments = arguments | _rebuilt(saved, objects, configured)
    warn_of_doubts(entry.get("provenance", {}))
    if strict is False and not issubclass(saved, cls):
        own = [vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)]
        accepted = {name for init in own for name in inspect.signature(init).parameters}
        saved, arguments = cls, {name: arguments[name] for name in accepted & arguments.keys()}
    return saved, arguments | given, checkpoint


def warn_of_doubts(provenance: Mapping[str, Any], data: Mapping[str, Any] | None = None) -> None:
    """Warn that a run diverged, or that its code, or the data with this protocol, have changed."""
    doubts = [f"since it was trained, {change}" for change in changes(provenance, data)]
    for doubt in filter(None, [provenance.get("diverged"), *doubts]):
        warnings.warn(doubt, CorrdisWarning, stacklevel=4)


def constructor_arguments(instance: object) -> dict[str, Any]:
    """What the outermost running `__init__` was given, so that a subclass saves nothing itself."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_back.f_locals.get("self") is instance:
        frame = frame.f_back
    given = get_init_args(frame) if frame else {}
    return {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}


def is_plain(value: Any) -> bool:
    """Whether a value can be saved without pickling an object."""
    if isinstance(value, dict):
        return all(map(is_plain, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return type(value) in (int, float, bool, str, type(None))


def _rebuilt(cls: type, names: list[str], configured: dict[str, Any]) -> dict[str, Any]:
    """Those arguments of a model that were objects, built again from its config."""
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(cls, "model", instantiate=False, fail_untyped=False)
    if set(names) <= configured.keys():
        with suppress(ArgumentError):
            built = parser.instantiate(parser.parse_object({"model": configured})).model
            return {name: built[name] for name in names}
    raise CorrdisError(
        f"the checkpoint cannot rebuild {' and '.join(names)}: put your own code on PYTHONPATH, "
        f"or pass the objects again, as in load_model(path, {names[0]}=...)"
    )
