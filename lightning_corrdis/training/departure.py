"""How a command departs from the run that its checkpoint holds: in settings, data or code."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io import origins
from lightning_corrdis.io.run_folders import LAST
from lightning_corrdis.training.config import Config

_INCIDENTAL = {"data.cache", "data.num_workers", "model.compile"}
_TUNABLE = {"model.learning_rate", "data.batch_size", "lr_scheduler"}
_TUNABLE |= {"trainer.precision", "trainer.gradient_clip_val"}
"""What a run may change on its way. Its protocol then says so."""
_FILES = {"data.source", "data.labels", "data.image_pairs"}
_READING = {f"data.{name}" for name in ("factors", "continuous", "discrete", "layout", "encoding")}
_READING |= {"data.split", "data.task"}
"""With `_FILES`, the settings on which the data's fingerprint depends."""
_SPLITTING = {"data.held_out", "data.validation", "data.split"}


@dataclass(frozen=True)
class Departure:
    """The differences between a checkpoint's run and what a command is about to use.

    Attributes:
        asked: In words, by key, the changed settings that make it another run.
        tuned: In words, the changed settings that leave it the same run.
        unasked: In words, what has changed in the files of its data and its code.
        is_other_data: Whether the flags name data that the run has never seen.
    """

    asked: dict[str, str]
    tuned: list[str]
    unasked: list[str]
    is_other_data: bool

    @classmethod
    def between(
        cls, before: Config, now: Config, provenance: Mapping[str, Any], data: Mapping[str, Any]
    ) -> "Departure":
        """Compare two configs, and a checkpoint's provenance with the data's protocol today."""
        old, new = _flat(before), _flat(now)
        changed = {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
        changed -= _INCIDENTAL
        trained_on = provenance.get("data", {}).get(origins.DATA)
        is_same = bool(trained_on) and trained_on == data.get(origins.DATA)
        for key in changed & _FILES:
            if (is_same and key != "data.image_pairs") or _has_moved(old.get(key), new.get(key)):
                changed.remove(key)
        words = {
            k: f"{k} changed from {_short(old.get(k))} to {_short(new.get(k))}"
            for k in sorted(changed)
        }
        asked = {key: text for key, text in words.items() if key not in _TUNABLE}
        is_read_alike = not changed & (_FILES | _READING)
        return cls(
            asked,
            [text for key, text in words.items() if key in _TUNABLE],
            origins.changes(provenance, data if is_read_alike else None),
            "data.source" in changed,
        )

    @property
    def is_another_run(self) -> bool:
        """Whether its scores are not the run's own."""
        return bool(self.asked or self.unasked)

    def sentences(self, training: bool) -> list[str]:
        """Each change that bears on the result."""
        settings = [*self.asked.values(), *(self.tuned if training else ())]
        return settings + self.unasked

    def check_resuming(self, checkpoint: Path, in_place: bool, accepted: bool) -> None:
        """Refuse to train over a run with what is no longer that run."""
        anew = f"start a new run from its weights with --init_from {checkpoint}"
        if self.asked and in_place:
            first = self.asked.get("data.source") or next(iter(self.asked.values()))
            raise CorrdisError(
                f"{first}, which makes another run that would replace this one: {anew}"
            )
        self._require_accepted(accepted, f"{anew}, or ")

    def check_scoring(self, accepted: bool) -> None:
        """Refuse scores that would not be what they claim to be."""
        if (keys := sorted(self.asked.keys() & _SPLITTING)) and not (
            self.is_other_data or accepted
        ):
            raise CorrdisError(
                f"{self.asked[keys[0]]}, which would score rows that were trained on: "
                "leave it out, or pass --accept_changes"
            )
        self._require_accepted(accepted, "")

    def _require_accepted(self, accepted: bool, remedy: str) -> None:
        if self.unasked and not accepted:
            raise CorrdisError(
                f"since this run was trained, {' and '.join(self.unasked)}: undo that, or "
                f"{remedy}go on with --accept_changes"
            )


def _flat(config: Config) -> dict[str, Any]:
    """The settings that decide the weights, by their flags' names."""
    parent = config["init_from"] and config["init_from"].removesuffix(f"{os.sep}{LAST}")
    flat = {"seed_everything": config["seed_everything"], "init_from": parent}
    flat |= {f"trainer.{k}": v for k, v in config["trainer"].items() if f"trainer.{k}" in _TUNABLE}
    flat["lr_scheduler"] = (config.get("lr_scheduler") or {}).get("class_path")
    for section in ("model", "data"):
        spec = config[section]
        arguments = spec.get("init_args", {}) | spec.get("dict_kwargs", {})
        flat[section] = spec["class_path"]
        flat |= {f"{section}.{key}": value for key, value in arguments.items()}
    return flat


def _has_moved(old: Any, new: Any) -> bool:
    """Whether a path is gone, and its name turns up elsewhere. A fingerprint then checks it."""
    if not (isinstance(old, str) and isinstance(new, str) and Path(old).is_absolute()):
        return False
    return Path(old).name == Path(new).name and not Path(old).exists()


def _short(value: Any) -> str:
    text = "null" if value is None else str(value)
    return text if len(text) <= 70 else f"...{text[-67:]}"
