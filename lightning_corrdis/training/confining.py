"""Cut a checkpoint's config down to what it may do: import known code, and write in its folder."""

import copy
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io import trust as trusting
from lightning_corrdis.io.trust import Trust
from lightning_corrdis.training.config import Config

_CLASSES = ("model", "data", "optimizer", "lr_scheduler")
_SECTIONS = (*_CLASSES, "evaluation", "adaptation", "checkpoint", "wandb", "trainer")
_VALUES = ("format", "seed_everything", "init_from")
_OBJECTS = ("callbacks", "logger", "profiler", "plugins", "strategy", "accelerator")
_PLACE = re.compile(r"dir|path|uri")
_FILE_NAMES = ("filename", "name", "version", "sub_dir", "filename_suffix")
_FILE_NAME = re.compile(r"(?!.*\.\.)(?:[\w=. -]|\{[\w/]+(?::[\d.]*[def])?\})*")
_LOCAL_LOGGERS = ("CSVLogger", "TensorBoardLogger")


def confined(stored: Config, trust: Trust, needs_trainer: bool) -> tuple[Config, list[str]]:
    """The config that may be used, and the settings that were left out of it.

    Args:
        stored: The config in a checkpoint.
        trust: What that checkpoint may do.
        needs_trainer: Whether a trainer's foreign callback is refused, and not just left out.
    """
    if trust.is_whole:
        return stored, []
    config = copy.deepcopy({k: v for k, v in stored.items() if k in (*_SECTIONS, *_VALUES)})
    _require_plain(config)
    left_out = list(_keep_inside(config, trust.folder))
    for section in _SECTIONS:
        settings = config.get(section) or {}
        for key in _OBJECTS if section == "trainer" and not needs_trainer else ():
            items = _items(settings.get(key))
            kept = [item for item in items if not trust.foreign(section, item, key)]
            if len(kept) < len(items):
                left_out += trust.foreign(section, items, key)
                _put(settings, key, kept)
        trust.require(section, settings)
    return config, left_out


def require_inside(checkpoint: dict[str, Any]) -> None:
    """Refuse callbacks' states by which a ModelCheckpoint would delete files outside its folder."""
    if re.search(r"""[/\\'"]\.\.[/\\]|://|::""", repr(checkpoint.get("callbacks"))):
        raise CorrdisError(
            "the checkpoint's callbacks name files outside its folder: if you trust whoever "
            "made it, pass --trust"
        )


def remember(config: Config, folder: Path) -> None:
    """Let the user's own run do again what they asked for, if a stranger's would not be let."""
    leaves = any(_keep_inside(copy.deepcopy(config), folder.resolve()))
    if leaves or not all(trusting.is_stock(key, config.get(key)) for key in _SECTIONS):
        trusting.remember(config, folder)


def without(stored: Config, keys: Collection[str]) -> Config:
    """A config without some of its trainer's settings. One that is switched off stays so."""
    trainer = {k: v for k, v in stored["trainer"].items() if k not in keys or v is False}
    return stored | {"trainer": trainer}


def _require_plain(config: Config) -> None:
    """Refuse the parser's other spellings, such as dotted keys, which `fit` never stores."""
    sections = [config.get(key) or {} for key in _SECTIONS]
    is_plain = all(isinstance(section, dict) for section in sections)
    if is_plain:
        own = [config[key] for key in _CLASSES if config.get(key)]
        objects = [item for key in _OBJECTS for item in _items(config["trainer"].get(key))]
        specs = [spec for spec in (*own, *objects) if isinstance(spec, dict)]
        parts = [spec.get(part) or {} for spec in specs for part in ("init_args", "dict_kwargs")]
        is_plain = (
            all(isinstance(spec.get("class_path"), str) for spec in specs)
            and all({*spec} <= {"class_path", "init_args", "dict_kwargs"} for spec in specs)
            and all(isinstance(part, dict) for part in parts)
            and all(str(key).isidentifier() for part in (*sections, *parts) for key in part)
        )
    if not is_plain:
        raise CorrdisError("the checkpoint's config is damaged: give one that corrdis fit wrote")


def _keep_inside(config: Config, folder: Path) -> Iterator[str]:
    """Take out each setting that would write or send anything outside a folder, and name it."""
    trainer, tracking = config["trainer"], config.get("wandb") or {}
    for key in ("default_root_dir", "model_registry"):
        if trainer.pop(key, None):
            yield f"trainer.{key}"
    for key in ("entity", "mode"):
        if tracking.get(key) and (key == "entity" or tracking[key] == "online"):
            yield f"wandb.{key} {tracking.pop(key)}"
    for part in ("init_args", "dict_kwargs"):
        data = config["data"].get(part) or {}
        if data.get("cache") and not _is_cache(Path(str(data["cache"])).expanduser(), folder):
            yield f"data.cache {data.pop('cache')}"
    loggers = _items(trainer.get("logger"))
    if remote := [spec for spec in loggers if _is_remote(spec)]:
        yield from (spec["class_path"] for spec in remote)
        _put(trainer, "logger", [spec for spec in loggers if spec not in remote])
    for key in _OBJECTS:
        for spec in _items(trainer.get(key)):
            if isinstance(spec, dict):
                yield from _write_inside(spec, folder)


def _write_inside(spec: dict[str, Any], folder: Path) -> Iterator[str]:
    name = spec["class_path"].rpartition(".")[2]
    for arguments in (spec.get("init_args") or {}, spec.get("dict_kwargs") or {}):
        for key, value in list(arguments.items()):
            if not isinstance(value, str):
                continue
            if key in _FILE_NAMES:
                if not _FILE_NAME.fullmatch(value):
                    yield f"{name}'s {key} {arguments.pop(key)}"
            elif _PLACE.search(key) and not _is_inside(value, folder):
                yield f"{name}'s {key} {value}"
                arguments[key] = str(
                    folder / ("checkpoints" if name == "ModelCheckpoint" else "logs")
                )


def _is_remote(spec: Any) -> bool:
    path = spec["class_path"] if isinstance(spec, dict) else ""
    return path.startswith(trusting.STOCK) and not path.endswith(_LOCAL_LOGGERS)


def _is_cache(place: Path, folder: Path) -> bool:
    """Whether a folder is the run's own, or one that the user already keeps a cache in."""
    return _is_inside(str(place), folder) or any(place.glob("converted/*.v[0-9]*.np[yz]"))


def _is_inside(place: str, folder: Path) -> bool:
    is_address = "://" in place or "::" in place
    return not is_address and Path(place).expanduser().resolve().is_relative_to(folder)


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _put(trainer: dict[str, Any], key: str, items: list[Any]) -> None:
    if items:
        trainer[key] = items
    elif key == "logger":
        trainer[key] = False  # Or W&B would take its place.
    else:
        del trainer[key]
