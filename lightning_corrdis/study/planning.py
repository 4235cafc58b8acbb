"""Turn a grid into named runs, pick among them, check their configs, and record the plan.

A study's folder holds `study.json`, with every planned run's flags, and a `runs/NAME` for each.
"""

import functools
import hashlib
import inspect
import json
import pkgutil
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.io.run_folders import require_free
from lightning_corrdis.study.grid import Study, as_arguments
from lightning_corrdis.study.launch.tasks import Task
from lightning_corrdis.training.config_diff import (
    Settings,
    canonical,
    deciding,
    flatten,
    is_number,
    shortening,
)

_MANIFEST_FORMAT = 1
_ALWAYS_NAMED = ("model", "data", "seed_everything", "trainer.max_steps")
_UNORDERED = ("evaluation.extra", "adaptation.labels")


@dataclass(frozen=True)
class PlannedRun:
    """One model to train: its name, the parts that ask for it, its flags and all its settings."""

    name: str
    parts: tuple[str, ...]
    flags: Settings
    settings: Settings

    @property
    def steps(self) -> int:
        """The number of training steps, or -1 where time or a callback ends the run."""
        return int(self.settings["trainer.max_steps"])

    def task(self, out: Path) -> Task:
        """The run in its folder. It is scored even if its parent, in `init_from`, was not."""
        scored = {"evaluation.at_end": True} if self.settings.get("init_from") else {}
        arguments = tuple(as_arguments(self.flags | scored))
        accelerator = str(self.settings["trainer.accelerator"])
        return Task(out.resolve() / "runs" / self.name, arguments, accelerator)


def plan(study: Study) -> list[PlannedRun]:
    """Name each distinct run of a study, seed by seed, so that a study cut short is balanced.

    Runs that differ only in numbers share one pass through the parser, which is slow.
    """
    templates: dict[str, tuple[Settings, Settings]] = {}
    runs: dict[str, PlannedRun] = {}
    for point in study.points:
        flags = {"wandb.group": study.name} | point.flags
        shape = _shape(flags)
        if shape not in templates:
            config = _resolve(flags)
            templates[shape] = canonical(flatten(config)), canonical(_defaults(config))
        template, defaults = templates[shape]
        numbers = {key: canonical(v) for key, v in flags.items() if is_number(v)}
        if "optimizer.lr" in numbers:
            numbers["model.learning_rate"] = numbers.pop("optimizer.lr")
        settings = template | numbers
        name = run_name(settings, defaults)
        run = runs.setdefault(name, PlannedRun(name, (), flags, settings))
        if differing := shortening(settings).items() ^ shortening(run.settings).items():
            raise CorrdisError(
                f"runs that differ only in {min(key for key, _ in differing)} would share a "
                "folder: vary trainer.max_steps instead, or run a study for each value"
            )
        if point.part not in run.parts:
            runs[name] = replace(run, parts=(*run.parts, point.part))
    seeds = list(dict.fromkeys(run.settings["seed_everything"] for run in runs.values()))
    rank = {seed: index for index, seed in enumerate(seeds)}
    return sorted(runs.values(), key=lambda run: rank[run.settings["seed_everything"]])


def run_name(settings: Settings, defaults: Settings) -> str:
    """A readable prefix, then the hash of the scientific settings that are not at their default.

    Defaults are left out so that a release that adds a key renames nothing.
    """
    identity = {
        key: sorted(value) if key in _UNORDERED and value else value
        for key, value in deciding(settings).items()
        if key in _ALWAYS_NAMED or value != defaults.get(key)
    }
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]
    model = str(settings["model"]).rpartition(".")[2][:40]
    prefix = f"{model}-sigma{settings.get('data.sigma')}-seed{settings['seed_everything']}"
    return f"{re.sub(r'[^A-Za-z0-9.-]+', '_', prefix)[:100]}-{digest}"


def select(runs: Sequence[PlannedRun], filters: Sequence[str]) -> list[PlannedRun]:
    """Keep the runs that pass every filter, such as `sigma=0.2,inf` or `part=causal`."""
    chosen = list(runs)
    for text in filters:
        key, _, values = (piece.strip() for piece in text.partition("="))
        try:
            wanted = canonical(yaml.safe_load(f"[{values}]"))
        except yaml.YAMLError:
            wanted = None
        if not key or not wanted:
            raise CorrdisError(f"the filter {text!r} cannot be read: write KEY=VALUE[,VALUE]")
        wanted = {str(value).casefold() for value in wanted}
        held = [_values(run, key) for run in chosen]
        chosen = [
            run
            for run, values_held in zip(chosen, held, strict=True)
            if wanted & {value.casefold() for value in values_held}
        ]
        if not chosen:
            options = ", ".join(sorted(set().union(*held))[:20])
            remedy = f"{key} takes {options}" if options else "use part, config or a config key"
            raise CorrdisError(f"no run has {text}: {remedy}")
    return chosen


def check(runs: Sequence[PlannedRun]) -> None:
    """Parse and build every distinct setting of each section, and each way of combining classes."""
    from lightning_corrdis.training import config

    seen: set[str] = set()
    # In grid order one setting changes at a time; shuffled, each check covers several new ones.
    for run in random.Random(0).sample(runs, len(runs)):
        if not run.settings["evaluation.at_end"]:
            raise CorrdisError("a study's run is finished once scored: set evaluation.at_end true")
        ends = map(run.settings.get, ("trainer.max_time", "trainer.callbacks"))
        if run.steps == -1 and not any(ends):
            raise CorrdisError("with max_steps -1 a run never ends: set trainer.max_time too")
        sections: dict[str, Settings] = {}
        for key, value in run.flags.items():
            sections.setdefault(key.split(".")[0], {})[key] = value
        sections["data"] = sections.get("data", {}) | {"config": run.flags["config"]}
        pieces = {_shape(run.flags), *map(repr, sections.values())}
        if not pieces <= seen:
            with _blaming(run.flags):
                config.build(config.parse(as_arguments(run.flags)))
            seen |= pieces


def write_manifest(out: Path, name: str, runs: Sequence[PlannedRun]) -> None:
    """Record the whole plan, so that a report can say how much of it is done."""
    require_free(out, "study")
    read_manifest(out)
    planned = {run.name: {"parts": run.parts, "flags": as_arguments(run.flags)} for run in runs}
    manifest = {"format": _MANIFEST_FORMAT, "name": name, "runs": planned}
    write_text(out / "study.json", json.dumps(manifest))


def read_manifest(out: Path) -> dict[str, Any]:
    """The plan that `out` holds; empty where it is no study's folder."""
    if not (path := out / "study.json").is_file():
        return {}
    with suppress(ValueError, KeyError, TypeError):
        manifest = json.loads(path.read_bytes())
        if manifest["format"] == _MANIFEST_FORMAT and isinstance(manifest["runs"], dict):
            return manifest
    raise CorrdisError(f"{path} is no plan that this release reads: move it away, or upgrade")


def _values(run: PlannedRun, key: str) -> set[str]:
    if key == "part":
        return set(run.parts)
    settings = run.settings | {"config": run.flags["config"]}
    for name in ({"seed": "seed_everything"}.get(key, key), f"data.{key}", f"model.{key}"):
        if name in settings:
            return {str(settings[name])}
    return set()


def _shape(flags: Settings) -> str:
    return repr({key: 0 if is_number(value) else value for key, value in flags.items()})


@contextmanager
def _blaming(flags: Settings) -> Iterator[None]:
    try:
        yield
    except CorrdisError as error:
        own = {key: value for key, value in flags.items() if key != "wandb.group"}
        raise CorrdisError(f"in the run `{' '.join(as_arguments(own))}`: {error}") from None


def _resolve(flags: Settings) -> dict[str, Any]:
    from lightning_corrdis.training import config

    with _blaming(flags):
        return config.resolve(as_arguments(flags))


def _defaults(config: dict[str, Any]) -> Settings:
    """What each key of a resolved config would be if nothing set it."""
    return _section_defaults() | _class_defaults(config, "")


@functools.cache
def _section_defaults() -> Settings:
    bare = _resolve({})
    return flatten({key: value for key, value in bare.items() if key not in ("model", "data")})


def _class_defaults(tree: Any, prefix: str) -> Settings:
    if not isinstance(tree, Mapping):
        return {}
    defaults: Settings = {}
    if "class_path" in tree:
        for base in reversed(getattr(pkgutil.resolve_name(tree["class_path"]), "__mro__", ())):
            for name, parameter in inspect.signature(base.__init__).parameters.items():
                if parameter.default is not parameter.empty:
                    defaults[prefix + name] = parameter.default
        tree = tree.get("init_args") or {}
    for key, value in tree.items():
        defaults |= _class_defaults(value, f"{prefix}{key}.")
    return defaults
