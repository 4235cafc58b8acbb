"""`scores.json`: the scores, and how they were made."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis import __version__
from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import write_text

FORMAT = 1
Scores = dict[str, float]

_LIBRARIES = ("numpy", "scikit-learn", "xgboost", "xgboost-cpu", "torch", "pytorch-lightning")


@dataclass
class Record:
    """What an evaluation found.

    Attributes:
        protocol: How the scores were made.
        factors: The factors' names, in the order of the matrices.
        scores: By key. A score that is undefined for these data is absent.
        matrices: By name.
        verdicts: For each judged pair, its `factors`, its `verdict` and the evidence.
    """

    protocol: dict[str, Any] = field(default_factory=dict)
    factors: list[str] = field(default_factory=list)
    scores: Scores = field(default_factory=dict)
    matrices: dict[str, Array] = field(default_factory=dict)
    verdicts: list[dict[str, Any]] = field(default_factory=list)

    def add(self, scores: Scores, prefix: str = "") -> None:
        """Take in those scores that are defined."""
        self.scores |= {prefix + k: float(v) for k, v in scores.items() if math.isfinite(v)}

    def skip(self, keys: str, reason: str) -> None:
        """Note in the protocol why some scores are absent."""
        self.protocol.setdefault("skipped", {})[keys] = reason

    def note(self, text: str, under: str = "notes") -> None:
        """Add to a list in the protocol, once."""
        if text not in self.protocol.setdefault(under, []):
            self.protocol[under].append(text)

    def warn(self, cause: str, keys: Sequence[str]) -> None:
        """Note in the protocol that something besides the code moves these scores, if any."""
        if keys:
            warnings = self.protocol.setdefault("warnings", {})
            warnings[cause] = list(dict.fromkeys([*warnings.get(cause, ()), *keys]))

    def write(self, path: str | Path) -> None:
        """Write strict JSON, atomically: infinity becomes "inf", and NaN null."""
        content = {
            "format": FORMAT,
            "protocol": {**self.protocol, "versions": versions()},
            "factors": self.factors,
            "scores": dict(sorted(self.scores.items())),
            "verdicts": self.verdicts,
            "matrices": self.matrices,
        }
        write_text(path, json.dumps(plain(content), indent=1, ensure_ascii=False) + "\n")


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
