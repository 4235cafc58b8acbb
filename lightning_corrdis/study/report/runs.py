"""The runs under a folder, as one DataFrame with a row for each.

Its index is a run's folder, from the report's. Its columns of floats are the scores, and a plain
key is always from before any remedy. The other columns are the protocol by its dotted keys, the
settings that decide a result under `config.`, and these:

    record     the run's `Record`, if it has one
    missing    why it has no final scores, if it has none
    verdict    the leak's verdict on its pair
    stale      whether its code or its data have changed since it was trained
    replaced   whether its study has set it aside, to train it again
    remarks    what a reader should know of it
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.provenance import CODE, changes
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.run_folders import CONFIG, OTHER_SCORES, REPLACED, SCORES, is_finished
from lightning_corrdis.io.tables import write_table
from lightning_corrdis.study.folder import marked_changes, read_manifest
from lightning_corrdis.text.phrases import some
from lightning_corrdis.training.config_diff import canonical, flatten, scientific

VERDICTS = ("entangled", "undecided", "not_held", "separate")
"""Where several pairs are correlated, a run takes the first of these that any pair has."""
FIRST_COLUMNS = ["finished", "method", "strength", "sigma", "seed", "verdict", "stale", "remarks"]
ADAPTED = re.compile(r"adapted_(?P<budget>\d+)(?:_(?P<map>[a-z_]+))?/(?P<key>.+)")

_CSV_FORMAT = 1
_MAX_RUNS = 100_000
_INTERNAL = ["record", "missing", "replaced"]
_RUN_SUBFOLDERS = {"checkpoints", "figures", OTHER_SCORES.name, REPLACED.name}
_UNTABULATED = re.compile(r"^(skipped|warnings|supervised)\.|\.verdicts$")
_ONE_LEAK = re.compile(r"leak/.+~")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_runs(root: Path) -> pd.DataFrame:
    """Every run under `root`, and those that its study plans. An unreadable one stops nothing."""
    rows: dict[str, dict[str, Any]] = {}
    scores = {}
    for folder in _run_folders(root):
        name = folder.relative_to(root).as_posix()
        try:
            rows[name], scores[name] = _read(folder, name)
        except (AttributeError, KeyError, OSError, TypeError, ValueError, yaml.YAMLError) as error:
            rows[name] = {"missing": f"it cannot be read: {error}"}
    for name in read_manifest(root).get("runs", ()):
        rows.setdefault(f"runs/{name}", {"missing": "not started"})
    if not rows:
        raise CorrdisError(f"{root} holds no runs: give a study's --out, or a folder of runs")
    blank = dict.fromkeys([*FIRST_COLUMNS, *_INTERNAL, "diverged", "pairing", "view"])
    runs = pd.DataFrame([blank | row for row in rows.values()], list(rows), dtype=object)
    runs = runs.astype({"stale": bool, "replaced": bool})
    numbers = pd.DataFrame(list(scores.values()), list(scores), dtype=float).sort_index(axis=1)
    numbers = numbers.where(np.isfinite(numbers))
    return runs.join(numbers.rename(columns=lambda key: f"scores.{key}" if key in runs else key))


def write_csv(path: Path, runs: pd.DataFrame) -> None:
    """Write the runs that have a record, with lists as JSON."""
    table = runs[runs.record.notna()].drop(columns=_INTERNAL).rename_axis("run")
    described = table.select_dtypes(exclude=float).map(_as_cell)
    write_table(path, described.join(table.select_dtypes(float)).copy().reset_index())


def pairs_of(protocol: Mapping[str, Any] | pd.Series) -> list[list[str]]:
    """The pairs of factors that were correlated, or named."""
    if not (isinstance(pair := protocol.get("pair"), list) and pair):
        return []
    return pair if isinstance(pair[0], list) else [pair]


def _as_cell(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return "" if pd.isna(value) else str(value)


def _run_folders(root: Path) -> Iterator[Path]:
    seen, count = set(), 0
    for folder, subfolders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        is_run = bool({SCORES.name, CONFIG.name, "log.txt"} & {*files})
        is_run &= "study.json" not in files
        skipped = {"wandb", *(_RUN_SUBFOLDERS if is_run else ())}
        subfolders[:] = sorted(s for s in subfolders if s not in skipped and s[0] != ".")
        if (count := count + is_run) > _MAX_RUNS:
            raise CorrdisError(f"{root} holds over {_MAX_RUNS:,} runs: report on a subfolder")
        if is_run:
            yield Path(folder)


def _read(folder: Path, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A run's row, and its scores."""
    changed = marked_changes(folder)
    if not (folder / SCORES).exists():
        return {"missing": f"stale: {' and '.join(changed)}" if changed else "no scores yet"}, {}
    record = Record.read(folder / SCORES)
    protocol = record.protocol
    changed = changed or changes({CODE: protocol.get(CODE)})
    replaced = bool(changed) and REPLACED.name in name.split("/")
    missing = None
    if cause := protocol.get("diverged"):
        missing = f"diverged: {cause}"
    elif not is_finished(protocol):
        missing = f"at step {protocol['steps']} of {protocol['max_steps']}".removesuffix(" of -1")
    row = {k: v for k, v in canonical(flatten(protocol)).items() if not _UNTABULATED.search(k)}
    if (folder / CONFIG).exists():
        settings = scientific(flatten(yaml.load((folder / CONFIG).read_bytes(), _LOADER)))
        row |= {f"config.{key}": value for key, value in settings.items()}
    row |= {
        "record": record,
        "pair": protocol.get("pair"),  # A factor's name may look like a number.
        "missing": missing,
        "finished": not missing,
        "format": _CSV_FORMAT,
        "verdict": _verdict(record.verdicts, pairs_of(protocol)),
        "stale": bool(changed),
        "replaced": replaced,
        "remarks": " ".join(_remarks(record, changed, replaced)),
    }
    adaptation = protocol.get("adaptation") or {}
    first_map = (adaptation.get("maps") or ["linear"])[0]
    for stage, own in adaptation.items():
        if isinstance(own, dict) and own.get("verdicts"):
            verdict = _verdict(own["verdicts"], pairs_of(protocol))
            row[_with_map(f"{stage}/verdict", first_map)] = verdict
    scores = {k: v for k, v in record.scores.items() if isinstance(v, int | float)}
    if len(pairs := pairs_of(protocol)) > 1 and not any(map(_ONE_LEAK.match, record.scores)):
        # Earlier releases gave the pairs' mean, which must not be pooled with their largest.
        scores = {re.sub(r"\bleak/pair", "leak/pair_mean", key): v for key, v in scores.items()}
        leaks = pd.Series([v.get("leak") for v in _on_pairs(record.verdicts, pairs)], dtype=float)
        scores |= {"leak/pair": leaks.max()} if leaks.count() else {}
    return row, {_with_map(key, first_map): value for key, value in scores.items()}


def _with_map(key: str, first_map: str) -> str:
    """A run leaves its first map unnamed, and runs may differ in which that is."""
    if match := ADAPTED.fullmatch(key):
        return f"adapted_{match['budget']}_{match['map'] or first_map}/{match['key']}"
    return key


def _on_pairs(verdicts: Sequence[Any], pairs: list[list[str]]) -> list[Any]:
    return [v for v in verdicts if {*v["factors"]} in map(set, pairs)]


def _verdict(verdicts: Sequence[Mapping[str, Any]], pairs: list[list[str]]) -> str | None:
    if pairs or len(verdicts) > 1:
        verdicts = _on_pairs(verdicts, pairs)
    return next((word for word in VERDICTS if any(v["verdict"] == word for v in verdicts)), None)


def _remarks(record: Record, changed: list[str], replaced: bool) -> Iterator[str]:
    if changed:
        fate = "Replaced, and in no table or plot" if replaced else "Stale"
        yield f"{fate}: {' and '.join(changed)} since it was trained."
    if cause := record.protocol.get("diverged"):
        yield f"Diverged: {cause}"
    for change in record.protocol.get("changes") or ():
        yield f"Changed on resuming: {change}"
    for cause, keys in record.protocol.get("warnings", {}).items():
        yield f"Take care with {some(keys, 3)}: {cause.rstrip('.')}."
