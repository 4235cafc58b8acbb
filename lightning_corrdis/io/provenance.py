"""What made a result: hashes of the user's classes, and what has changed since a run.

Sources are read and never imported, so the names in someone else's record run nothing.
"""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from lightning_corrdis.text.phrases import some

CODE, DATA = "code", "fingerprint"
"""The keys of a protocol that hold the result of `hash_classes`, and the data's fingerprint."""
_DEFINITION = ast.ClassDef | ast.FunctionDef


def hash_classes(paths: Iterable[str]) -> dict[str, str]:
    """A hash of the source of each imported class or function of the user's, and of its bases.

    The other classes and functions of its file count too, where it names them. Comments,
    docstrings and layout do not count, and neither do this package and installed libraries.
    """
    waiting, hashes = list[str](), dict[str, str]()
    for module, _, name in (path.replace(":", ".").rpartition(".") for path in paths):
        named = getattr(sys.modules.get(module), name, None)
        classes = filter(_is_users, getattr(named, "__mro__", [named]))
        waiting += [f"{each.__module__}.{each.__qualname__}" for each in classes]
    while waiting:
        if (path := waiting.pop()) not in hashes and (found := _read(path)):
            hashes[path] = found[0]
            waiting += found[1]
    return dict(sorted(hashes.items()))


def changes(recorded: Mapping[str, Any], data: Mapping[str, Any] | None = None) -> list[str]:
    """What has changed since a run, in words. What is not recorded, or not here, is unchanged.

    Args:
        recorded: The protocol of its scores, or the provenance in its checkpoint.
        data: The protocol of its datamodule today, if the data are to be compared too.
    """
    hashes = (recorded.get(CODE) or {}).items()
    names = [path for path, then in hashes if (today := _read(path)) and today[0] != then]
    found = [f"the code of {some(names, 4)} has changed"] if names else []
    then = {**recorded, **recorded.get("data", {}), **recorded.get("trained_on", {})}
    if data and then.get(DATA) and data.get(DATA) and then[DATA] != data[DATA]:
        found.append(f"the data in {data.get('source', 'its source')} have changed")
    return found


def _is_users(thing: Any) -> bool:
    """Whether it builds on this package, or else lies outside the installed libraries."""
    file = getattr(sys.modules.get(getattr(thing, "__module__", "")), "__file__", None)
    if not (file and hasattr(thing, "__qualname__")) or _is_ours(thing):
        return False
    is_installed = {"site-packages", "dist-packages"} & {*Path(file).parts}
    is_library = is_installed or Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    return not is_library or any(map(_is_ours, getattr(thing, "__mro__", ())))


def _is_ours(thing: Any) -> bool:
    return thing.__module__.startswith("lightning_corrdis.")


def _read(path: str) -> tuple[str, list[str]] | None:
    """A definition's hash, and the paths that the names in it would have in its own file.

    Stored runs hold these hashes, so the text that is hashed must keep its form.
    """
    module, _, name = path.rpartition(".")
    body = _statements(module)
    if not (own := [node for node in body if isinstance(node, _DEFINITION) and node.name == name]):
        return None
    nodes = [node for definition in own for node in ast.walk(definition)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    used = {node.id for node in names} - {n.id for n in names if isinstance(n.ctx, ast.Store)}
    used -= {node.arg for node in nodes if isinstance(node, ast.arg)}
    imports: dict[str, list[str]] = {}
    for node in (n for top in body if not isinstance(top, _DEFINITION) for n in ast.walk(top)):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            origin = alias.name if alias.asname else alias.name.partition(".")[0]
            bound = alias.asname or origin
            if isinstance(node, ast.ImportFrom):
                home = module.split(".")[: -node.level] if node.level else []
                origin = ".".join(filter(None, [*home, node.module, alias.name]))
            imports.setdefault(bound, []).append(origin)
    text = repr([_spelled(own), {key: imports[key] for key in sorted(used & imports.keys())}])
    # The letter keeps a hash such as 123e45 from being read as a number.
    return f"c{hashlib.sha256(text.encode()).hexdigest()[:15]}", [f"{module}.{n}" for n in used]


def _statements(module: str) -> list[ast.stmt]:
    """The top level of a module's file, which is found without importing its package."""
    top, *inner = module.split(".")
    with suppress(AttributeError, ImportError, OSError, SyntaxError, TypeError, ValueError):
        spec: Any = None if top == "__main__" else importlib.util.find_spec(top)
        for name in inner:
            spec = PathFinder.find_spec(name, list(spec.submodule_search_locations))
        return ast.parse(Path(spec.origin).read_bytes()).body
    return []


def _spelled(node: Any) -> Any:
    """A tree without docstrings, and without the empty fields that each new Python adds."""
    if isinstance(node, list):
        return [_spelled(item) for item in node if not _is_remark(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {key: _spelled(value) for key, value in ast.iter_fields(node) if value is not None}
    return type(node).__name__, {key: value for key, value in fields.items() if value != []}


def _is_remark(node: Any) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, ast.Pass)
