"""`scores.json`: the scores, and how they were made."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis import __version__
from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError, TooCostlyError
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.schema import Content, Shortcut, Verdict
from lightning_corrdis.text import adaptation
from lightning_corrdis.text.shortcuts import comparison
from lightning_corrdis.text.summary import in_question, summary

FORMAT = 1
Scores = dict[str, float]

REMARKS = ("notes", "skipped", "warnings")
"""The entries of a protocol that gather as records are joined."""
_LIBRARIES = ("numpy", "scikit-learn", "xgboost", "xgboost-cpu", "torch", "pytorch-lightning")


@dataclass(repr=False)
class Record:
    """What an evaluation found. It prints as the commands do.

    Attributes:
        protocol: How the scores were made.
        factors: The factors' names, in the order of the matrices.
        scores: By key. A score that is undefined for these data is absent.
        matrices: By name.
        verdicts: For each judged pair, its `factors`, its `verdict` and the evidence.
        details: The rows and fits behind the scores, which figures need. They are not stored.
        shortcuts: For a wide code or a named target, the candidates; the most harmful first.
    """

    protocol: dict[str, Any] = field(default_factory=dict)
    factors: list[str] = field(default_factory=list)
    scores: Scores = field(default_factory=dict)
    matrices: dict[str, Array] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)
    details: Any = field(default=None, compare=False)
    shortcuts: list[Shortcut] = field(default_factory=list)

    @classmethod
    def read(cls, path: str | Path) -> "Record":
        """The record in a `scores.json` of this release or an earlier one."""
        content = read_scores(path)
        matrices = {name: _array(rows) for name, rows in content.get("matrices", {}).items()}
        protocol, factors = content.get("protocol", {}), content.get("factors", [])
        scores, verdicts = content.get("scores", {}), content.get("verdicts", [])
        return Record(
            protocol, factors, scores, matrices, verdicts, None, content.get("shortcuts", [])
        )

    def __repr__(self) -> str:
        return self.summary

    @property
    def summary(self) -> str:
        """The verdict, its size, one small table and the next command to run."""
        return self.text()

    @property
    def notes(self) -> list[str]:
        """Sentences for the reader."""
        return self.protocol.setdefault("notes", [])

    @property
    def skipped(self) -> dict[str, str]:
        """From keys or patterns, separated by commas, to the reason why they are absent."""
        return self.protocol.setdefault("skipped", {})

    @property
    def warnings(self) -> dict[str, list[str]]:
        """From a cause for doubt to the keys of the scores that it moves."""
        return self.protocol.setdefault("warnings", {})

    def text(self, verbose: bool = False) -> str:
        """The summary; if `verbose`, with every score, and the reason for each absent one."""
        writers = {"adapt": adaptation.summary, "compare": comparison}
        return writers.get(self.protocol.get("command", ""), summary)(self.content(), verbose)

    def verdict(self, first: str, second: str) -> Verdict | None:
        """The verdict on two factors, in either order, if they were judged."""
        return next((v for v in self.verdicts if {*v["factors"]} == {first, second}), None)

    @property
    def conclusion(self) -> str | None:
        """The verdict on the pair in question, or the worst of several; None without one."""
        shown = in_question(self.verdicts)
        return "diverged" if "diverged" in self.protocol else shown[0]["verdict"] if shown else None

    @property
    def verdict_scores(self) -> Scores:
        """The `conclusion` for a logger, which takes only numbers: 1 under its key, and else 0."""
        words = ("entangled", "separate", "undecided", "not_held") if self.verdicts else ()
        return {f"verdict/{word}": float(word == self.conclusion) for word in words}

    def undefined(self, keys: Iterable[str]) -> dict[str, str]:
        """Those of some keys whose scores were skipped, each with the reason."""
        patterns = [(p, why) for entry, why in self.skipped.items() for p in entry.split(", ")]
        absent = [key for key in keys if key not in self.scores]
        return {key: why for key in absent for p, why in patterns if fnmatchcase(key, p)}

    def add(self, scores: Scores, prefix: str = "") -> None:
        """Take in those scores that are defined."""
        self.scores |= {prefix + k: float(v) for k, v in scores.items() if math.isfinite(v)}

    def include(self, other: "Record", prefix: str) -> None:
        """Take in another's scores and matrices under a prefix, and its new reasons for absence."""
        self.add(other.scores, prefix)
        self.matrices |= {prefix + name: matrix for name, matrix in other.matrices.items()}
        for keys, reason in other.skipped.items():
            if not prefix or keys not in self.skipped:
                self.skip(", ".join(prefix + key for key in keys.split(", ")), reason)

    def skip(self, keys: str, reason: str) -> None:
        """Note in the protocol why some scores are absent."""
        self.skipped[keys] = reason

    def note(self, text: str, under: str = "notes") -> None:
        """Add to a list in the protocol, once."""
        if text not in self.protocol.setdefault(under, []):
            self.protocol[under].append(text)

    def warn(self, cause: str, keys: Sequence[str]) -> None:
        """Note in the protocol that something besides the code moves these scores, if any."""
        if keys:
            self.warnings[cause] = list(dict.fromkeys([*self.warnings.get(cause, ()), *keys]))

    def content(self) -> Content:
        """What `write` stores, in strict JSON's types: infinity is "inf", and NaN is `None`."""
        protocol = {k: v for k, v in self.protocol.items() if k not in REMARKS or v}
        content = Content(
            format=FORMAT,
            protocol=plain(protocol),
            factors=self.factors,
            scores=plain(dict(sorted(self.scores.items()))),
            verdicts=plain(self.verdicts),
            matrices=plain(self.matrices),
        )
        if self.shortcuts:
            content["shortcuts"] = plain(self.shortcuts)
        return content

    def write(self, path: str | Path) -> None:
        """Write the record atomically, with the versions of the libraries that made it."""
        content = self.content()
        content["protocol"].setdefault("versions", versions())
        write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


class Findings(Record):
    """The `Record` of one metric, which is written with its scores first.

    A score that is not finite is listed under `skipped` when the record joins the others.
    """

    def __init__(
        self,
        scores: Scores | None = None,
        matrices: dict[str, Array] | None = None,
        verdicts: Sequence[Verdict] = (),
        notes: Sequence[str] = (),
        skipped: dict[str, str] | None = None,
        warnings: dict[str, list[str]] | None = None,
        protocol: dict[str, Any] | None = None,
        details: Any = None,
    ) -> None:
        remarks = dict(zip(REMARKS, ([*notes], skipped or {}, warnings or {}), strict=True))
        protocol = remarks | (protocol or {})
        super().__init__(protocol, [], scores or {}, matrices or {}, [*verdicts], details)

    @contextmanager
    def unless_costly(self, keys: str) -> Iterator[None]:
        """Leave the block, and list `keys` as skipped, if it asks for work that is too costly."""
        try:
            yield
        except TooCostlyError as reason:
            self.skip(keys, str(reason))


def read_scores(path: str | Path) -> dict[str, Any]:
    """The content of a `scores.json` of this release or an earlier one."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise CorrdisError(f"cannot read {path} ({error.strerror}): check the path") from error
    except ValueError as error:
        raise CorrdisError(f"{path} is not JSON ({error}): score the run again") from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise CorrdisError(f"{path} has no format version: give a scores.json that corrdis wrote")
    if content["format"] > FORMAT:
        raise CorrdisError(f"{path} has format {content['format']}: upgrade lightning-corrdis")
    return content


def versions() -> dict[str, str]:
    """The versions of the libraries that a score depends on."""
    found = {"lightning-corrdis": __version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def plain(value: Any) -> Any:
    """`value` in the types that strict JSON has.

    >>> plain({"sigma": math.inf, "row": np.array([1.0, np.nan])})
    {'sigma': 'inf', 'row': [1.0, None]}
    """
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _array(rows: Any) -> Array:
    array = np.array(rows)
    return array if array.dtype.kind in "biuf" else np.array(rows, float)
