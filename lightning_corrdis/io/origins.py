"""What made a result: fingerprints of the user's code, and what has changed since.

Code is read and never imported, so the names in someone else's record run nothing.
"""

import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from lightning_corrdis.io.definitions import find_definition

CODE = "code"
"""The key of a protocol that holds the result of `fingerprint_code`."""
DATA = "fingerprint"
"""The key of a protocol that holds the fingerprint of the data."""

_IMPORT_PATH = re.compile(r"[^\W\d]\w*(\.\w+)+")
_MOST_NAMED = 4


def fingerprint_code(*named: Any) -> dict[str, str]:
    """A hash for each of the user's classes, functions and constants that these rest on.

    Base classes, helpers and constants are followed through the user's own files. Comments,
    docstrings and layout do not count, and neither do this package and installed libraries.

    Args:
        named: Classes, functions, import paths, or any part of a config that holds them.

    >>> fingerprint_code({"class_path": "torch.optim.AdamW"}, dict, "faces.npz")
    {}
    """
    found: dict[str, str] = {}
    waiting = [(path, "") for path in _import_paths(named)]
    seen = set()
    while waiting:
        if (wanted := waiting.pop()) in seen:
            continue
        seen.add(wanted)
        if definition := find_definition(*wanted):
            if definition.text:
                found[definition.name] = _digest(definition.text)
            waiting += [(path, definition.package) for path in definition.uses]
    return dict(sorted(found.items()))


def changed_code(recorded: Mapping[str, str]) -> list[str]:
    """The recorded names whose code reads otherwise today. Files that are not here are unknown."""
    changed = []
    for name, digest in recorded.items():
        package = name.partition(".")[0]
        today = find_definition(name, package) if package != "__main__" else None
        if today and _digest(today.text) != digest:
            changed.append(name)
    return changed


def changes(recorded: Mapping[str, Any], data: Mapping[str, Any] | None = None) -> list[str]:
    """What has changed since a run, in words. What it did not record counts as unchanged.

    Args:
        recorded: The protocol of its scores, or the provenance in its checkpoint.
        data: The protocol of its datamodule today, if the data are to be compared too.

    >>> then = {"source": "a.npz", "fingerprint": "1f", "split": {"training": 320, "test": 80}}
    >>> changes(then, then | {"fingerprint": "c4", "split": {"training": 321, "test": 80}})
    ['the data in a.npz have changed (400 rows then, 401 now)']
    """
    found = []
    if names := changed_code(recorded.get(CODE) or {}):
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        found.append(f"the code of {', '.join(names[:_MOST_NAMED])}{more} has changed")
    then = {**recorded, **recorded.get("data", {}), **recorded.get("trained_on", {})}
    if data and then.get(DATA) and data.get(DATA) and then[DATA] != data[DATA]:
        before, now = _rows(then), _rows(data)
        rows = f" ({before:,} rows then, {now:,} now)" if before and now and before != now else ""
        where = f" in {data['source']}" if data.get("source") else ""
        found.append(f"the data{where} have changed{rows}")
    return found


def _rows(protocol: Mapping[str, Any]) -> int:
    split = protocol.get("split")
    return sum(split.values()) if isinstance(split, Mapping) else 0


def _digest(text: str) -> str:
    # The letter keeps a hash such as 123e45 from being read as a number.
    return "c" + hashlib.sha256(text.encode()).hexdigest()[:15]


def _import_paths(named: Any) -> Iterator[str]:
    if isinstance(named, Mapping | list | tuple | set):
        for part in named.values() if isinstance(named, Mapping) else named:
            yield from _import_paths(part)
    elif inspect.isclass(named) or inspect.isfunction(named):
        yield f"{named.__module__}.{named.__qualname__}"
    elif isinstance(named, str) and _IMPORT_PATH.fullmatch(named):
        yield named
