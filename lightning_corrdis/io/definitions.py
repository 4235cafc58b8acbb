"""Find what a name means in the user's Python files, by reading them and running nothing."""

import ast
import functools
import importlib.util
import symtable
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_OURS = __name__.partition(".")[0]
_INSTALLED = {"site-packages", "dist-packages"}
_DEFINING = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(frozen=True)
class Definition:
    """A name at the top level of a module.

    Attributes:
        name: Its import path.
        text: Its statements, spelled alike however they are laid out. Empty where the module
            lacks the name, or only imports it.
        uses: The import paths that it refers to.
    """

    name: str
    text: str
    uses: tuple[str, ...]

    @property
    def package(self) -> str:
        """The top-level module or package that holds it."""
        return self.name.partition(".")[0]


def find_definition(path: str, package: str = "") -> Definition | None:
    """What an import path leads to, or None where that is in no file of the user's.

    An installed file is the user's only if it is in `package`, or builds on this framework.
    """
    module, file, rest = _locate(path)
    if file is None or module.partition(".")[0] == _OURS:
        return None
    try:
        source = file.read_bytes()
        is_own = module.partition(".")[0] == package or _OURS.encode() in source
        if not is_own and _is_installed(file):
            return None
        parent = module if file.stem == "__init__" else module.rpartition(".")[0]
        return _top_level(module, parent, source).definition(rest)
    except (OSError, SyntaxError, ValueError):
        return None


class _TopLevel:
    """The statements of a module, by the name that they define or alter."""

    def __init__(self, module: str, parent: str, source: bytes) -> None:
        self.module, self.parent = module, parent
        self.statements: dict[str, list[ast.stmt]] = defaultdict(list)
        self.imported: dict[str, list[str]] = defaultdict(list)
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
                continue
            for name in set(_defined(statement)):
                self.statements[name].append(statement)
            if not isinstance(statement, _DEFINING):
                for name, path in self._imports(statement):
                    self.imported[name].append(path)

    def definition(self, rest: list[str]) -> Definition:
        if not rest:  # The module is used as a whole.
            return Definition(self.module, "", tuple(f"{self.module}.{n}" for n in self.statements))
        statements = self.statements.get(rest[0], [])
        uses = set(self._meanings(rest))
        for statement in statements:
            uses.update(self._uses(statement))
        text = ""
        if statements:  # With what it imports, since `import relu as act` is part of a formula.
            names = {name for statement in statements for name in _globals(statement)}
            imports = {name: self.imported[name] for name in sorted(names & self.imported.keys())}
            text = repr([_spelled(statements), imports])
        return Definition(f"{self.module}.{rest[0]}", text, tuple(sorted(uses)))

    def _uses(self, statement: ast.stmt) -> Iterator[str]:
        inner, names = list(self._imports(statement)), _globals(statement)
        for chain in _chains(statement):
            yield from (".".join([path, *chain[1:]]) for name, path in inner if name == chain[0])
            if chain[0] in names:
                yield from self._meanings(chain)

    def _meanings(self, chain: list[str]) -> Iterator[str]:
        if chain[0] in self.statements:
            yield f"{self.module}.{chain[0]}"
        elif chain[0] not in self.imported:
            yield from (".".join([starred, *chain]) for starred in self.imported.get("*", ()))
        yield from (".".join([path, *chain[1:]]) for path in self.imported.get(chain[0], ()))

    def _imports(self, statement: ast.stmt) -> Iterator[tuple[str, str]]:
        for node in ast.walk(statement):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    yield (alias.asname, alias.name) if alias.asname else (top, top)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    relative = "." * node.level + (node.module or "")
                    home = importlib.util.resolve_name(relative, self.parent)
                    for alias in node.names:
                        yield alias.asname or alias.name, f"{home}.{alias.name}".removesuffix(".*")


_top_level = functools.lru_cache(maxsize=256)(_TopLevel)


def _locate(path: str) -> tuple[str, Path | None, list[str]]:
    """The longest module at the start of an import path, its file, and the names after it."""
    module, *rest = path.split(".")
    file, folders = getattr(sys.modules.get(module), "__file__", None), []
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(module):
            file, folders = spec.origin, list(map(Path, spec.submodule_search_locations or ()))
    while rest and folders:
        folders = [folder / rest[0] for folder in folders]
        files = [
            f for d in folders for f in (d / "__init__.py", d.with_suffix(".py")) if f.exists()
        ]
        if not files and not any(folder.is_dir() for folder in folders):
            break
        module, file = f"{module}.{rest.pop(0)}", files[0] if files else None
    return module, Path(file) if file and str(file).endswith(".py") else None, rest


def _is_installed(file: Path) -> bool:
    return bool(_INSTALLED & set(file.parts)) or file.is_relative_to(sysconfig.get_path("stdlib"))


def _defined(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds or alters, as `TABLE["a"] = 1` and `TABLE.pop()` do."""
    if isinstance(node, _DEFINING):
        yield node.name
        return
    altered = node if isinstance(getattr(node, "ctx", None), ast.Store) else None
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        altered = node.value.func if isinstance(node.value.func, ast.Attribute) else None
    while isinstance(altered, ast.Attribute | ast.Subscript):
        altered = altered.value
    if isinstance(altered, ast.Name):
        yield altered.id
    for child in ast.iter_child_nodes(node):
        yield from _defined(child)


def _chains(node: ast.AST) -> Iterator[list[str]]:
    """Each name that is read, with the attributes after it."""
    start, attributes = node, list[str]()
    while isinstance(start, ast.Attribute):
        attributes.insert(0, start.attr)
        start = start.value
    if isinstance(start, ast.Name):
        yield [start.id, *attributes]
    else:
        for child in ast.iter_child_nodes(start):
            yield from _chains(child)


@functools.lru_cache(maxsize=1024)
def _globals(statement: ast.stmt) -> set[str]:
    names, scopes = set(), [symtable.symtable(ast.unparse(statement), "", "exec")]
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        # A class body reads the global of a name until it has assigned its own.
        in_function = isinstance(scope, symtable.Function)
        symbols = [s for s in scope.get_symbols() if s.is_global() or not in_function]
        names |= {symbol.get_name() for symbol in symbols if symbol.is_referenced()}
    return names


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
