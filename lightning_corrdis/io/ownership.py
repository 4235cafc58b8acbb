"""A command replaces or deletes only what it wrote itself, and nobody has changed since.

Each folder that we write to has a hidden manifest, with one line of JSON for each write. Lines are
only appended, and before their file takes its place, so several processes need no lock and a
killed one leaves nothing unaccounted for.
"""

import hashlib
import itertools
import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.atomic import atomic, remove_partials
from lightning_corrdis.io.earlier_files import earlier_files
from lightning_corrdis.io.run_folders import require_writable

MANIFEST = ".corrdis-written"
FORMAT = 1

Entry = dict[str, Any]
"""A `file`, the command that it is `by`, and each `sha256` it may have: null while it grows."""


@dataclass
class Output:
    """The files of one command in one folder. Their names are relative to it.

    Attributes:
        folder: Where the user told it to write.
        command: Whose files it may replace.
        inputs: What it reads. Anything that is no path is passed over.
        remedy: What the user can do about a file that is in the way, besides moving it.
        is_earlier: Knows this command's file by its content, where the manifest does not list it.
    """

    folder: Path
    command: str
    inputs: Iterable[Any] = ()
    remedy: str = "choose another --out"
    is_earlier: Callable[[Path], bool] | None = None
    _written: set[str] = field(default_factory=set, init=False)

    def require(self, *names: str | Path) -> None:
        """Refuse files that cannot be written. Call it before the long work."""
        for name in names:
            if objection := self._objection(Path(name)):
                raise CorrdisError(f"{objection}: move it away, or {self.remedy}")
        require_writable(self.folder, self.remedy)
        if self._listed() and not os.access(manifest := self.folder / MANIFEST, os.W_OK):
            raise CorrdisError(f"cannot add to {manifest}: make it writable, or {self.remedy}")

    def require_inside(self, *folders: str | Path) -> None:
        """Refuse subfolders that lead elsewhere, where their files' names are not yet known."""
        for name in folders:
            if detour := self._detour(Path(name)):
                raise CorrdisError(f"{detour}: move it away, or {self.remedy}")

    def write(self, name: str | Path, content: bytes | Callable[[Path], object]) -> Path:
        """Write a file atomically, from bytes or by a function of a path, and say where it lies.

        The work is done by now, so a file that may not be replaced gets a numbered neighbour.
        """
        name = Path(name)
        if objection := self._objection(name):
            beside = Path(name.name) if self._detour(name.parent) else name
            numbered = (beside.with_stem(f"{beside.stem}-{n}") for n in itertools.count(2))
            name = next(other for other in numbered if not self._objection(other))
            problem = f"{objection}, so it stays, and the new file is {self.folder / name}"
            warnings.warn(problem, CorrdisWarning, stacklevel=2)
        path = self.folder / name
        remove_partials(path.parent, path.stem)
        with atomic(path) as partial:
            content(partial) if callable(content) else partial.write_bytes(content)
            self._note(name, _hashes(partial, path))
        return path

    @contextmanager
    def growing(self, name: Path) -> Iterator[None]:
        """Let the block write and append to a file, which is hashed only once, at the end."""
        self.require(name)
        self._note(name, None)
        try:
            yield
        finally:
            with suppress(OSError):
                self._note(name, _hashes(self.folder / name))

    def remove_older(self) -> None:
        """Delete what this command wrote here before and not this time, unless it has changed."""
        for name, entry in self._entries().items():
            is_older = entry["by"] == self.command and name not in self._written
            if is_older and not self._objection(Path(name)):
                (self.folder / name).unlink(missing_ok=True)

    def sweep(self, *folders: str | Path) -> None:
        """Delete what killed commands left half written, here and in these subfolders."""
        for name in ".", *folders:
            if not self._detour(Path(name)):
                remove_partials(self.folder / name)

    def _objection(self, name: Path) -> str | None:
        """Why a file may be neither replaced nor deleted, if so. Every writer asks this."""
        path = self.folder / name
        if detour := self._detour(name.parent):
            return detour
        if any(_is_same(path, given) for given in self.inputs):
            return f"{path} is this command's input"
        if not os.path.lexists(path):
            return None
        if path.is_symlink() or not path.is_file():
            return f"{path} is a link or a folder"
        if not path.stat().st_size:
            return None
        # The file is read before the manifest, as another rank may be replacing it.
        found, entry = _hashes(path), self._entries().get(name.as_posix())
        if entry is None:
            is_ours = self.is_earlier and self.is_earlier(path)
            return None if is_ours else f"{path} was not written by corrdis {self.command}"
        if entry["by"] != self.command:
            return f"{path} is a result of corrdis {entry['by']}"
        if entry["sha256"] is not None and found[0] not in entry["sha256"]:
            return f"{path} has been changed since corrdis wrote it"
        return None

    def _detour(self, subfolder: Path) -> str | None:
        path = self.folder / subfolder
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.folder)):
            return f"{path} is a link that leaves {self.folder}"
        if subfolder.parts and os.path.lexists(path) and not path.is_dir():
            return f"{path} is no folder"
        return None

    def _entries(self) -> dict[str, Entry]:
        listed = self._listed()
        return self._inherited(listed) | listed

    def _listed(self) -> dict[str, Entry]:
        """The manifest's last entry for each file."""
        path, entries = self.folder / MANIFEST, {}
        if path.is_symlink():
            raise CorrdisError(f"{path} is a link: move it away, or {self.remedy}")
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            with suppress(ValueError, KeyError, TypeError):  # A line that a full disk cut short.
                entry = json.loads(line)
                if entry["format"] > FORMAT:
                    break
                entries[entry["file"]] = {key: entry[key] for key in ("by", "sha256")}
        else:
            return entries
        raise CorrdisError(f"{path} has format {entry['format']}: upgrade lightning-corrdis")

    def _inherited(self, listed: dict[str, Entry]) -> dict[str, Entry]:
        """Entries for an earlier release's files, until this command has listed its own."""
        if any(entry["by"] == self.command for entry in listed.values()):
            return {}
        paths = earlier_files(self.folder, self.command)
        named = {path.relative_to(self.folder).as_posix(): path for path in paths}
        unlisted = named.keys() - listed.keys()
        return {name: {"by": self.command, "sha256": _hashes(named[name])} for name in unlisted}

    def _note(self, name: Path, hashes: list[str] | None) -> None:
        entries = self._inherited(self._listed())
        entries[name.as_posix()] = {"by": self.command, "sha256": hashes}
        lines = [json.dumps({"format": FORMAT, "file": file} | e) for file, e in entries.items()]
        with (self.folder / MANIFEST).open("ab", buffering=0) as manifest:
            manifest.write("".join(f"\n{line}" for line in lines).encode())
        self._written.add(name.as_posix())


def _is_same(path: Path, given: Any) -> bool:
    with suppress(OSError, RuntimeError, ValueError):
        if isinstance(given, str | os.PathLike):
            read = Path(given).expanduser()
            return path.resolve() == read.resolve() or path.samefile(read)
    return False


def _hashes(*paths: Path) -> list[str]:
    found = []
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            found.append(hashlib.file_digest(file, "sha256").hexdigest())
    return found
