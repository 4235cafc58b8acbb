"""What a checkpoint may import, and where it may write. It may be a stranger's.

It may name stock classes, those that the user names, and those of a run that the user has trained.
A config can name code in any string, so every string that reads as an import path counts, but for
the settings that are known to be text. Nothing foreign is imported to decide.
"""

import hashlib
import importlib.util
import json
import os
import pkgutil
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.cache import cache_folder
from lightning_corrdis.io.checkpoint_files import migrated
from lightning_corrdis.io.run_folders import LAST

IMPORT_PATH = re.compile(r"[^\W\d]\w*(?:[.:]\w+)+")
REMEDY = "if you trust whoever made it, pass --trust, or trust=True in Python"
_OURS = "lightning_corrdis."
_STOCK = (_OURS, "pytorch_lightning.", "lightning_fabric.", "torch.nn.", "torch.optim.")
_KINDS = {
    "model": "Module Optimizer LRScheduler",
    "data": "StepDataModule Dataset",
    "optimizer": "Optimizer",
    "lr_scheduler": "LRScheduler",
    "evaluation": "Metric",
    "trainer": "Callback Strategy Accelerator Precision ClusterEnvironment CheckpointIO LayerSync",
}
_SECTIONS = (*_KINDS, "adaptation", "checkpoint", "wandb")
_TEXT = {"pair", "confounder", "observed", "continuous", "discrete", "factors", "monitor", "labels"}
_TEXT |= {"image_pairs", "cache", "dirpath", "filename", "name", "project", "entity", "group"}
_CLASSES = {"class_path", "callbacks", "plugins"}
_PLACES = {
    "trainer": "dir|(?<!class_)path|uri|registry|^(filename|logger|profiler)$",
    "wandb": "^(entity|mode)$",
    "data": "^cache$",
}
"""By section, the keys that say where something is written or sent."""
_FILE_NAME = re.compile(r"(?!.*\.\.)(?:[\w=. -]|\{[\w/]+(?::[\d.]*[def])?\})*")
_LONGEST_CONFIG = 2**16


class Trust:
    """What one checkpoint may do.

    Args:
        config: The config that it holds, as it was stored.
        folder: The folder of its run. Code in there may have come along with it.
        named: The import paths that the user has named.
        given: Whether the user lets it do anything.
    """

    def __init__(self, config: Any, folder: Path, named: Collection[str], given: bool) -> None:
        self.config, self.folder, self.given = migrated(config), folder.resolve(), given
        trained_in = _trained_in(config)
        self.is_own = given or str(self.folder) in trained_in
        recorded = import_paths(self.config) if trained_in else ()
        self.named = {*named, *(n for n in recorded if self.is_own or not self._came_along(n))}

    def require(self, section: str, value: Any, key: str = "") -> None:
        """Refuse part of a config that names foreign code."""
        for name in self._foreign(section, value, key):
            raise CorrdisError(f"the checkpoint's {section} would run {name[:100]}: {REMEDY}")

    def allowed_config(self, resuming: bool) -> tuple[dict[str, Any], list[str]]:
        """The config that may be used, and the settings that were left out of it.

        Args:
            resuming: Whether a foreign callback or plugin is refused, and not just left out.
        """
        if self.is_own:
            return self.config, []
        kept = (*_SECTIONS, "format", "seed_everything", "init_from")
        config = {key: value for key, value in self.config.items() if key in kept}
        sections = {key: config.get(key) or {} for key in _SECTIONS}
        if not all(isinstance(part, dict) and _is_plain(part) for part in sections.values()):
            raise CorrdisError("the checkpoint's config is damaged: give one that fit wrote")
        left_out = [
            key for at, keys in _PLACES.items() for key in self._confine(sections[at], keys)
        ]
        trainer = sections["trainer"]
        for key in () if resuming else ("callbacks", "plugins", "strategy", "accelerator"):
            if foreign := self._foreign("trainer", trainer.get(key), key):
                left_out.append(f"trainer.{key} ({', '.join(foreign)})")
                del trainer[key]
        for section, settings in sections.items():
            self.require(section, settings)
        return config, left_out

    def _confine(self, part: Any, keys: str) -> Iterator[str]:
        """Take out each setting that would write or send anything outside the run's folder."""
        for item in part if isinstance(part, list) else ():
            yield from self._confine(item, keys)
        for key, value in list(part.items()) if isinstance(part, dict) else ():
            is_set = value not in (None, False, True)
            if is_set and re.search(keys, str(key)) and self._leaves(key, value):
                yield str(key)
                part[key] = False if key == "logger" else None  # With null, W&B would log instead.
            yield from self._confine(part[key], keys)

    def _leaves(self, key: str, value: Any) -> bool:
        if key == "filename":
            return not _FILE_NAME.fullmatch(str(value))
        if key == "mode":
            return value == "online"
        if key not in ("dirpath", "cache") or re.search("://|::", str(value)):
            return True
        place = Path(str(value)).expanduser().resolve()
        is_cache = key == "cache" and any(place.glob("converted/*.v[0-9]*.np[yz]"))
        return not (is_cache or place.is_relative_to(self.folder))

    def _foreign(self, section: str, value: Any, key: str) -> list[str]:
        names = () if self.given else import_paths(value, key)
        return [name for name in names if not (name in self.named or _is_stock(name, section))]

    def _came_along(self, name: str) -> bool:
        if name.startswith(_STOCK) or name.rpartition(".")[0] in sys.modules:
            return False
        places = [p.resolve() for p in _location(name) or () if not p.is_relative_to(sys.prefix)]
        if (self.folder / LAST.parent).is_dir():
            return any(place.is_relative_to(self.folder) for place in places)
        return any(place.parent == self.folder for place in places)  # It may be the home folder.


def remember(config: Mapping[str, Any], folder: Path) -> None:
    """Note in the user's cache that they have trained with this config in this folder."""
    if str(folder.resolve()) not in _trained_in(config):
        with suppress(OSError):  # Without the note, the run only asks for --trust.
            _note(config).parent.mkdir(parents=True, exist_ok=True)
            with _note(config).open("a", encoding="utf-8") as lines:
                print(folder.resolve(), file=lines)


def import_paths(value: Any, key: str = "") -> Iterator[str]:
    """Whatever in a config could make its parser, or this package, import something.

    >>> list(import_paths({"monitor": "os.name", "f": ["os.abort", "faces.npz"], "plugins": "X"}))
    ['os.abort', 'X']
    """
    if isinstance(value, Mapping):
        for inner, part in value.items():
            yield from import_paths(part, str(inner))
    elif isinstance(value, list | tuple | set):
        for part in value:
            yield from import_paths(part, key)
    elif isinstance(value, str) and key not in _TEXT:
        is_importable = IMPORT_PATH.fullmatch(value) and _location(value) is not None
        if key in _CLASSES or is_importable or _hides_code(value, key):
            yield value


def _hides_code(text: str, key: str) -> bool:
    """Whether a string is YAML, or names a file of YAML, that the parser would read code from."""
    content = text
    with suppress(OSError, ValueError, RuntimeError):
        if (path := Path(text).expanduser()).is_file():
            with path.open(encoding="utf-8") as file:
                content = file.read(_LONGEST_CONFIG)
    try:
        if len(content) == _LONGEST_CONFIG:  # A table begins as one string, and a config does not.
            nodes = (event for event in yaml.parse(content) if isinstance(event, yaml.NodeEvent))
            return not getattr(next(nodes, None), "value", None)
        loaded = yaml.safe_load(content)
        return loaded != text and any(import_paths(loaded, key))
    except (yaml.YAMLError, ValueError):
        return False
    except RecursionError:
        return True


def _is_plain(part: Any) -> bool:
    """Whether it is free of the parser's other spellings, which `fit` never stores."""
    if isinstance(part, dict):
        nested = all(isinstance(part.get(key) or {}, dict) for key in ("init_args", "dict_kwargs"))
        return nested and not re.search("[.+]", str([*part])) and _is_plain([*part.values()])
    return not isinstance(part, list) or all(map(_is_plain, part))


def _is_stock(name: str, section: str) -> bool:
    """Whether it is a class of the kind that the section takes, and needs no foreign import.

    Those are ours, Lightning's and torch's, and subclasses of ours that are imported already.
    """
    is_path = IMPORT_PATH.fullmatch(name) and "__main__" not in re.split("[.:]", name)[1:]
    if not is_path or os.path.isfile(name):  # noqa: PTH113  The parser would read it as a config.
        return False
    module, _, attribute = name.rpartition(".")
    found = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    with suppress(ImportError, AttributeError, ValueError):
        found = pkgutil.resolve_name(name) if name.startswith(_STOCK) else found
    ancestors = found.__mro__ if isinstance(found, type) else [object]
    is_stock = name.startswith(_STOCK) and ancestors[0].__module__.startswith(_STOCK)
    kinds = {cls.__name__ for cls in ancestors if cls.__module__.startswith((*_STOCK, "torch."))}
    is_known = is_stock or any(cls.__module__.startswith(_OURS) for cls in ancestors)
    return is_known and not kinds.isdisjoint(_KINDS.get(section, "").split())


def _location(name: str) -> list[Path] | None:
    """The file or folders of an import path's top-level module; None if there is no such module."""
    top = re.split("[.:]", name)[0]
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(top):
            files = [spec.origin] if spec.has_location and spec.origin else []
            return list(map(Path, [*files, *(spec.submodule_search_locations or ())]))
    return [] if top in sys.modules else None


def _trained_in(config: Any) -> list[str]:
    with suppress(OSError):
        return _note(config).read_text(encoding="utf-8").splitlines()
    return []


def _note(config: Any) -> Path:
    text = json.dumps(config, default=repr, skipkeys=True)
    return cache_folder() / "own-runs" / hashlib.sha256(text.encode()).hexdigest()
