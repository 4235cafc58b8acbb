"""A study's folder: its plan, and the runs whose code, data or parent have changed since.

study.json              every planned run's flags
runs/NAME/stale.json    what has changed, while the run is stale
replaced/N/NAME/        a stale run that the Nth redoing moved out of the way
"""

import functools
import itertools
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io import provenance
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.io.run_folders import REPLACED, require_free, scored_protocol
from lightning_corrdis.study import grid
from lightning_corrdis.study.grid import PlannedRun, as_arguments
from lightning_corrdis.study.launch import Task
from lightning_corrdis.training.config_diff import differences, flatten

FORMAT = 1
_MARK = "stale.json"
_LEGACY = {"data.legacy_columns": True}


def plan(study: grid.Study, out: Path) -> list[PlannedRun]:
    """A study's runs. If an earlier release began it on resampled rows, it goes on with those."""
    from lightning_corrdis.sources.resampling import is_benchmark

    def resamples_own_rows(run: PlannedRun) -> bool:
        sigma, *data = (run.settings.get(f"data.{key}") for key in ("sigma", "source", "labels"))
        return sigma is not None and grid.uses_sigma(run.settings) and not is_benchmark(*data)

    then = grid.plan(study, as_released=True) if (out / "runs").is_dir() else []
    begun = [run for run in then if _is_legacy(_stored_config(run.task(out)))]
    if not any(map(resamples_own_rows, begun)):
        return grid.plan(study)
    return [
        replace(run, flags=run.flags | {"data.sigma": run.settings["data.sigma"]} | _LEGACY)
        if resamples_own_rows(run)
        else run
        for run in then
    ]


def write_manifest(out: Path, name: str, runs: Sequence[PlannedRun]) -> None:
    """Record the whole plan, so that a report can say how much of it is done."""
    require_free(out, "study")
    read_manifest(out)
    planned = {run.name: {"parts": run.parts, "flags": as_arguments(run.flags)} for run in runs}
    manifest = {"format": FORMAT, "name": name, "runs": planned}
    write_text(out / "study.json", json.dumps(manifest))


def read_manifest(out: Path) -> dict[str, Any]:
    """The plan that `out` holds; empty where it is no study's folder."""
    if not (path := out / "study.json").is_file():
        return {}
    with suppress(ValueError, KeyError, TypeError):
        manifest = json.loads(path.read_bytes())
        if manifest["format"] == FORMAT and isinstance(manifest["runs"], dict):
            return manifest
    raise CorrdisError(f"{path} is no plan that this release reads: move it away, or upgrade")


def find_stale(tasks: Mapping[Task, PlannedRun]) -> dict[Task, list[str]]:
    """The finished and unfinished runs that today's code or data would not give, with reasons."""
    stale, today = {}, {}
    weights_in = functools.cache(_weights_in)
    for task, run in tasks.items():
        if not (recorded := _recorded(task)):
            continue
        # Reading the data can be slow, and neither σ nor the seed changes them.
        own = {k: v for k, v in run.settings.items() if k.startswith(("data", "init_from"))}
        own.pop("data.sigma", None)
        stored = _stored_config(task)
        own["legacy"] = _is_legacy(stored)
        if repr(own) not in today:
            today[repr(own)] = _today(run, own["legacy"])
        config, data = today[repr(own)]
        reasons = provenance.changes(recorded, data)
        # A run's name has the path of `data.table`, and its config what the file held.
        has_table = stored and config and run.settings.get("data.table")
        if has_table and "data.table" in differences(stored, config):
            reasons.append(f"the table in {run.settings['data.table']} has changed")
        parent = recorded.get("parent")
        if parent and weights_in(parent["path"]) not in (None, parent["weights"]):
            reasons.append(f"the first weights, in {parent['path']}, have changed")
        if reasons:
            stale[task] = reasons
    return stale


def mark(tasks: Iterable[Task], stale: Mapping[Task, list[str]]) -> None:
    """Leave word for the report in each stale run's folder, and take it back from the others."""
    for task in tasks:
        if task in stale:
            write_text(task.folder / _MARK, json.dumps({"format": FORMAT, "changes": stale[task]}))
        else:
            (task.folder / _MARK).unlink(missing_ok=True)


def marked_changes(folder: Path) -> list[str]:
    """What a study found changed for the run in this folder."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return list(map(str, json.loads((folder / _MARK).read_bytes())["changes"]))
    return []


def set_aside(tasks: Collection[Task], out: Path) -> Path:
    """Move runs, whole, into a new folder under `replaced`, so that they start from nothing."""
    for task in tasks:
        if (lock := task.lock()) is None:
            raise CorrdisError(f"a process is still training {task.folder}: stop it first")
        lock.release()
    places = (out / REPLACED / str(number) for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir(parents=True)
    for task in tasks:
        task.folder.rename(place / task.folder.name)
    return place


def _recorded(task: Task) -> dict[str, Any]:
    if task.is_over() or not task.checkpoint.exists():
        return scored_protocol(task.folder)
    from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint

    with suppress(CorrdisError):  # The run itself will say that its checkpoint is damaged.
        return read_checkpoint(task.checkpoint)[KEY].get("provenance", {})
    return {}


def _today(run: PlannedRun, legacy_columns: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config that `fit` would give a run now, and its data's protocol, unless they are gone."""
    from lightning_corrdis.training import config
    from lightning_corrdis.training.request import Request

    with suppress(CorrdisError):
        request = Request.parse("fit", as_arguments(run.flags))
        if legacy_columns and (key := "data.init_args.legacy_columns") in request.settings:
            request.settings[key] = True  # As on resuming, its table is read as it was then.
        return request.config, config.build(request.settings).data.protocol
    return {}, {}


def _weights_in(checkpoint: str) -> str | None:
    from lightning_corrdis.io.checkpoint_files import hash_weights, read_checkpoint

    with suppress(CorrdisError):
        return hash_weights(read_checkpoint(checkpoint)["state_dict"])
    return None


def _is_legacy(stored: Any) -> bool:
    return bool(stored and flatten(stored).get("data.legacy_columns", True))


def _stored_config(task: Task) -> Any:
    with suppress(OSError, yaml.YAMLError):
        return yaml.safe_load((task.folder / "config.yaml").read_bytes())
    return None
