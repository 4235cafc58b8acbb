"""Read the scores of every run under a folder, and write them as one table."""

import csv
import json
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.origins import CODE, changes
from lightning_corrdis.io.record import read_scores
from lightning_corrdis.io.run_folders import REPLACED, is_finished
from lightning_corrdis.io.tables import as_text
from lightning_corrdis.study.launch.tasks import read_manifest
from lightning_corrdis.study.settings import Settings, canonical, flatten, scientific
from lightning_corrdis.study.staleness import marked_changes

CSV_FORMAT = 1
MAX_RUNS = 100_000
VERDICTS = ("entangled", "undecided", "not_held", "separate")
"""Where several pairs are correlated, a run takes the first of these that any pair has."""
_RUN_SUBFOLDERS = {"checkpoints", "figures", "other-scores", REPLACED.name, "wandb"}
_ADAPTED = re.compile(r"adapted_(\d+)(?:_([a-z_]+))?/(.+)")
_UNTABULATED = re.compile(r"^(skipped|warnings|supervised)\.|\.verdicts$")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class RunRecord:
    """What one run, audit or adaptation wrote.

    Attributes:
        name: Its folder, from the report's.
        protocol: With flat, dotted keys.
        settings: The scientific part of its config, if it has one.
        scores: By key. Plain keys are always from before any adaptation.
        verdicts: As in `scores.json`; none where it was scored without the leak.
        remarks: What a reader should know of it. They go on the page and into `results.csv`.
        stale: Whether its code or its data have changed since it was trained.
    """

    name: str
    protocol: Settings
    settings: Settings
    scores: dict[str, float]
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    stale: bool = False

    @property
    def replaced(self) -> bool:
        """Whether its study has set it aside, to train it again."""
        return self.stale and REPLACED.name in self.name.split("/")

    @property
    def finished(self) -> bool:
        """Whether these are the scores of the last step."""
        return is_finished(self.protocol) and not self.protocol.get("diverged")

    @property
    def pairs(self) -> list[list[str]]:
        """The pairs of factors that were correlated, or named."""
        pair = self.protocol.get("pair") or []
        return [pair] if pair and not isinstance(pair[0], list) else pair

    @property
    def verdict(self) -> str | None:
        """The leak's verdict on its pair."""
        only = [entry["factors"] for entry in self.verdicts if len(self.verdicts) == 1]
        pairs = [set(canonical(pair)) for pair in self.pairs or only]
        found = {v["verdict"] for v in self.verdicts if set(canonical(v["factors"])) in pairs}
        return next((verdict for verdict in VERDICTS if verdict in found), None)

    @property
    def seed(self) -> Any:
        """The seed of its training."""
        return self.protocol.get("seed")

    @property
    def method(self) -> str:
        """The model's name; audited codes have none."""
        return str(self.protocol.get("method") or "codes")

    @property
    def strength(self) -> Any:
        """The weight of the method's regularizer, if it has one."""
        return self.protocol.get("strength")

    @property
    def label(self) -> str:
        """Its method and strength, such as `BetaVAE (4)`."""
        return self.method + ("" if self.strength is None else f" ({self.strength})")

    @property
    def sigma(self) -> str:
        """Such as "0.2", "inf" or "none"."""
        return spelled(self.protocol.get("sigma"))

    @property
    def paired(self) -> bool:
        """Whether it was trained with weak supervision."""
        return self.protocol.get("pairing") is not None


@dataclass
class Collection:
    """The runs under a folder, and by name the reason for each that has no final scores."""

    root: Path
    title: str
    results: list[RunRecord] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)


def spelled(value: Any) -> str:
    """A setting as a reader would write it.

    >>> spelled([["size", "shape"], None])
    '[[size, shape], none]'
    """
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    return "none" if value is None else str(value)


def adapted_key(key: str, labels: int | str, kind: str) -> str:
    """The key of a score after adaptation, here and in `results.csv`."""
    return f"adapted_{labels}_{kind}/{key}"


def adaptations(results: list[RunRecord]) -> list[tuple[str, int]]:
    """The maps and label counts that any of these runs was adapted with."""
    keys = {key for result in results for key in result.scores}
    found = {(match[2], int(match[1])) for key in keys if (match := _ADAPTED.fullmatch(key))}
    return sorted(found, key=lambda item: (item[0] != "linear", item))


def collect(root: Path) -> Collection:
    """Read every run under `root`. One that cannot be read is noted, and stops nothing."""
    if not root.is_dir():
        raise CorrdisError(f"{root} is no folder: give a study's --out, or a folder of runs")
    manifest = read_manifest(root) or {"name": root.resolve().name, "runs": {}}
    collection = Collection(root, str(manifest.get("name")))
    collection.missing = {f"runs/{name}": "not started" for name in manifest["runs"]}
    for folder in _run_folders(root):
        name = folder.relative_to(root).as_posix()
        changed = " and ".join(marked_changes(folder))
        collection.missing[name] = f"stale: {changed}" if changed else "no scores yet"
        if not (folder / "scores.json").exists():
            continue
        try:
            result = _read(folder, name)
        except CorrdisError as error:
            collection.missing[name] = str(error)
            continue
        collection.results.append(result)
        if result.finished:
            del collection.missing[name]
        elif cause := result.protocol.get("diverged"):
            collection.missing[name] = f"diverged: {cause}"
        else:
            progress = "at step {steps} of {max_steps}".format(**result.protocol)
            collection.missing[name] = progress.removesuffix(" of -1")
    return collection


def write_csv(path: Path, results: list[RunRecord]) -> None:
    """Write a row for each run: its name, protocol and settings, then its scores."""
    rows = [
        {"run": result.name, "finished": result.finished, "format": CSV_FORMAT}
        | {"stale": result.stale, "verdict": result.verdict, "remarks": " ".join(result.remarks)}
        | {k: v for k, v in result.protocol.items() if not _UNTABULATED.search(k)}
        | {f"config.{key}": value for key, value in result.settings.items()}
        for result in results
    ]
    first = ["run", "finished", "method", "strength", "sigma", "seed", "verdict", "stale"]
    described = list(dict.fromkeys([*first, *(key for row in rows for key in row)]))
    scores = sorted({key for result in results for key in result.scores})
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, [*described, *scores]))
        for row, result in zip(rows, results, strict=True):
            cells = [_cell(row.get(key)) for key in described]
            writer.writerow([*cells, *map(result.scores.get, scores)])


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return as_text(value) if isinstance(value, str) else value


def _run_folders(root: Path) -> list[Path]:
    found, seen = [], set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        is_run = not {"scores.json", "config.yaml", "log.txt"}.isdisjoint(files)
        is_run = is_run and "study.json" not in files
        skipped = {"wandb", *(_RUN_SUBFOLDERS if is_run else ())}
        subfolders[:] = sorted(s for s in subfolders if s not in skipped and s[0] != ".")
        if is_run:
            found.append(Path(folder))
        if len(found) > MAX_RUNS:
            raise CorrdisError(f"{root} holds over {MAX_RUNS:,} runs: report on a subfolder")
    return found


def _read(folder: Path, name: str) -> RunRecord:
    content = read_scores(folder / "scores.json")
    if not all(isinstance(content.get(part), dict) for part in ("protocol", "scores")):
        raise CorrdisError("its scores.json lacks a protocol or scores: score the run again")
    protocol = canonical(flatten(content["protocol"]))
    if not all(isinstance(protocol.get(key), int | None) for key in ("steps", "max_steps")):
        raise CorrdisError("its scores.json has no whole number of steps: score the run again")
    first_map = (protocol.get("adaptation.maps") or ["linear"])[0]
    scores = {}
    for key, value in content["scores"].items():
        if isinstance(value, int | float) and math.isfinite(value):
            # A run leaves its first map unnamed, and runs may differ in which that is.
            match = _ADAPTED.fullmatch(key)
            named = adapted_key(match[3], match[1], match[2] or first_map) if match else key
            scores[named] = float(value)
    verdicts = content.get("verdicts") or []
    if not all(isinstance(v, dict) and {"factors", "verdict"} <= v.keys() for v in verdicts):
        raise CorrdisError("its scores.json has verdicts that cannot be read: score the run again")
    settings = _settings(folder / "config.yaml")
    changed = marked_changes(folder) or changes({CODE: content["protocol"].get(CODE)})
    run = RunRecord(name, protocol, settings, scores, verdicts, _remarks(content), bool(changed))
    if changed:
        fate = "Replaced, and in no table or plot" if run.replaced else "Stale"
        run.remarks.insert(0, f"{fate}: {' and '.join(changed)} since it was trained.")
    return run


def _remarks(content: dict[str, Any]) -> list[str]:
    if cause := content["protocol"].get("diverged"):
        return [f"Diverged: {cause}"]
    remarks = [f"Changed on resuming: {said}" for said in content["protocol"].get("changes") or ()]
    if "verdicts" not in content and content.get("factors"):
        remarks.append("An earlier release scored it, without the leak.")
    for cause, keys in (content["protocol"].get("warnings") or {}).items():
        remarks.append(f"Take care with {', '.join(keys)}: {cause.rstrip('.')}.")
    return remarks


def _settings(path: Path) -> Settings:
    if not path.exists():
        return {}
    try:
        return scientific(flatten(yaml.load(path.read_bytes(), _LOADER)))
    except (yaml.YAMLError, OSError):
        raise CorrdisError("its config.yaml cannot be read: restore the file") from None
