"""Which code a checkpoint may import. It may be a stranger's, so nothing is imported to decide.

A config can name code wherever it holds a string, so every string that reads as an import path
counts, but for the settings that are known to be text.
"""

import hashlib
import importlib.util
import json
import os
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.cache_folder import cache_folder
from lightning_corrdis.io.definitions import find_definition
from lightning_corrdis.io.run_folders import LAST

_OURS = ("lightning_corrdis.",)
STOCK = (*_OURS, "pytorch_lightning.", "lightning_fabric.", "torch.nn.", "torch.optim.")
_BASES = {
    "model": {"Module", "Optimizer", "LRScheduler"},
    "data": {"StepDataModule", "Dataset"},
    "optimizer": {"Optimizer"},
    "lr_scheduler": {"LRScheduler"},
    "evaluation": {"Metric"},
    "trainer": {"Callback", "Logger", "Profiler", "Strategy", "Accelerator", "Precision"}
    | {"ClusterEnvironment", "CheckpointIO", "LayerSync"},
}
_TEXT = {"pair", "confounder", "observed", "continuous", "discrete", "factors", "monitor"}
_TEXT |= {"labels", "image_pairs", "cache", "init_from", "save_dir", "dirpath", "filename"}
_TEXT |= {"name", "project", "entity", "group"}
_CLASSES = {"class_path", "logger", "callbacks", "plugins"}
IMPORT_PATH = re.compile(r"[^\W\d]\w*(?:[.:]\w+)+")
_LONGEST_CONFIG = 2**16
_MOST_HOPS = 20


@dataclass
class Trust:
    """What one checkpoint may import.

    Attributes:
        folder: The folder that it lies in. Code in there may have come along with it.
        named: The import paths that the user has named.
        is_whole: Whether it may do anything: the user said so, or trained it in this very folder.
    """

    folder: Path
    named: set[str] = field(default_factory=set)
    is_whole: bool = False
    _remembered: set[str] = field(default_factory=set)
    _packages: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, config: Any, folder: Path, named: set[str], given: bool = False) -> "Trust":
        """The trust in a stored config, which is greater if the user has run it before."""
        folder, folders = folder.resolve(), []
        with suppress(OSError):
            folders = _receipt(config).read_text(encoding="utf-8").splitlines()
        remembered = set(import_paths(config)) if folders else set()
        return cls(folder, named, given or str(folder) in folders, remembered)

    def foreign(self, section: str, value: Any, key: str = "") -> list[str]:
        """The code that part of a config names, and that may not be imported."""
        names = [] if self.is_whole else import_paths(value, key)
        return [name for name in names if not self._allows(name, section)]

    def require(self, section: str, value: Any, key: str = "") -> None:
        """Refuse part of a config that names foreign code."""
        for name in self.foreign(section, value, key):
            where = "which is not known as a class of yours"
            if self._came_along(name):
                where = "which lies in the checkpoint's own folder"
            raise CorrdisError(
                f"the checkpoint's {section} would run the code {name[:100]}, {where}: if you "
                "trust whoever made it, pass --trust, or trust=True in Python"
            )

    def _allows(self, name: str, section: str) -> bool:
        if name in self.named:
            return True
        is_imported = name.rpartition(".")[0] in sys.modules
        if not is_imported and self._came_along(name):
            return False
        if name in self._remembered:
            return True
        if not IMPORT_PATH.fullmatch(name) or "__main__" in re.split("[.:]", name)[1:]:
            return False
        if os.path.isfile(name):  # noqa: PTH113  The parser would read it as a config.
            return False
        if name.startswith(STOCK):
            return _is_expected(name, section, STOCK)
        if _location(name) is None:
            return True  # Importing it fails, with a message that says what to do.
        if self._is_own(name, section):
            return _is_expected(name, section)
        return is_imported and _builds_on_ours(name, section)

    def _is_own(self, name: str, section: str) -> bool:
        """Whether the user's files define it as a class for this framework or for its networks."""
        package, definition = _package(name), find_definition(name)
        for _ in range(_MOST_HOPS):  # A package may only pass the name on.
            if definition and not definition.text and definition.uses:
                definition = find_definition(definition.uses[0], package)
        if not (definition and definition.text.startswith("[[('ClassDef'")):
            return False
        roots = (*_OURS, "torch.") if section in ("model", "data") else _OURS
        if any(path.startswith(roots) for path in _rests_on(name, package)):
            self._packages.add(package)
        return package in self._packages

    def _came_along(self, name: str) -> bool:
        places = [] if name.startswith(STOCK) else _location(name) or []
        places = [place.resolve() for place in places if not place.is_relative_to(sys.prefix)]
        if (self.folder / LAST.parent).is_dir():
            return any(place.is_relative_to(self.folder) for place in places)
        return any(place.parent == self.folder for place in places)  # It may be the home folder.


def remember(config: Mapping[str, Any], folder: Path) -> None:
    """Note in the user's cache that they have trained with this config in this folder."""
    if not Trust.of(config, folder, set()).is_whole:
        with suppress(OSError):  # Without the note, the run only asks for --trust more often.
            (receipt := _receipt(config)).parent.mkdir(parents=True, exist_ok=True)
            with receipt.open("a", encoding="utf-8") as lines:
                print(folder.resolve(), file=lines)


def is_stock(section: str, value: Any) -> bool:
    """Whether part of a config names nothing but our, Lightning's and torch's usual classes."""
    names = import_paths(value)
    return all(name.startswith(STOCK) and _is_expected(name, section, STOCK) for name in names)


def import_paths(value: Any, key: str = "") -> Iterator[str]:
    """Whatever in a config could make its parser, or this package, import something.

    >>> list(import_paths({"monitor": "os.name", "f": ["os.abort", "faces.npz"], "logger": "X"}))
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


def _receipt(config: Any) -> Path:
    text = json.dumps(config, default=repr, skipkeys=True)
    return cache_folder() / "own-runs" / hashlib.sha256(text.encode()).hexdigest()


def _package(name: str) -> str:
    return re.split("[.:]", name)[0]


def _location(name: str) -> list[Path] | None:
    """The file or folders of an import path's top-level module; None if there is no such module."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(_package(name)):
            files = [spec.origin] if spec.has_location and spec.origin else []
            return list(map(Path, [*files, *(spec.submodule_search_locations or ())]))
    return [] if _package(name) in sys.modules else None


def _rests_on(name: str, package: str) -> set[str]:
    """The import paths that a definition uses, followed through the user's files."""
    found, waiting = set(), [name]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            definition = find_definition(path, package)
            waiting += definition.uses if definition else ()
    return found


def _ancestors(name: str) -> tuple[type, ...]:
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        return ()
    return found.__mro__ if isinstance(found, type) else ()


def _is_expected(name: str, section: str, homes: tuple[str, ...] = ("",)) -> bool:
    """Whether it is a class of the kind that the section takes. This imports it."""
    ancestors = _ancestors(name)
    bases = {cls.__name__ for cls in ancestors if cls.__module__.startswith((*STOCK, "torch."))}
    return bool(bases & _BASES.get(section, set())) and ancestors[0].__module__.startswith(homes)


def _builds_on_ours(name: str, section: str) -> bool:
    modules = (cls.__module__ for cls in _ancestors(name))
    return any(module.startswith(_OURS) for module in modules) and _is_expected(name, section)
