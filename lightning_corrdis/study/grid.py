"""Read a study file, spell out its grid as named runs, pick among them and check their configs."""

import hashlib
import inspect
import itertools
import json
import math
import pkgutil
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.launch import Task
from lightning_corrdis.training.config_diff import (
    Settings,
    canonical,
    deciding,
    flatten,
    is_number,
    shortening,
)

FORMAT = 1
MAX_RUNS = 100_000
MAX_BYTES = 1_000_000
_BLOCK_KEYS = ("config", "set", "axes", "models")
_RESERVED = ("ckpt_path", "trainer.default_root_dir")
_ALWAYS_NAMED = ("model", "data", "seed_everything", "trainer.max_steps")
_UNORDERED = ("evaluation.extra", "adaptation.labels")


@dataclass(frozen=True)
class Point:
    """One cell of the grid: the part that it belongs to, and its flags without their dashes."""

    part: str
    flags: Settings


@dataclass(frozen=True)
class Study:
    """A named grid."""

    name: str
    points: list[Point]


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


def bundled_studies() -> dict[str, Path]:
    """The studies that ship with the package, by name."""
    folder = Path(str(resources.files("lightning_corrdis.configs"))) / "studies"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_study(name_or_file: str | Path) -> Study:
    """Read a bundled study by its name, or a YAML file."""
    path = bundled_studies().get(str(name_or_file), Path(name_or_file).expanduser())
    if not path.is_file():
        raise CorrdisError(
            f"there is no study {str(name_or_file)!r}: "
            f"give a YAML file or one of {', '.join(bundled_studies())}"
        )
    try:
        tree = _block(_load(path), "the study", ("format", "name", *_BLOCK_KEYS, "parts"))
        if tree.get("format", FORMAT) != FORMAT:
            raise CorrdisError(f"format {tree['format']!r} is not {FORMAT}: upgrade the package")
        grids = list(_grids(tree, path.parent))
        if sum(math.prod(map(len, axes.values())) for _, axes in grids) > MAX_RUNS:
            raise CorrdisError(f"it has over {MAX_RUNS:,} runs: split it into several studies")
        points = [point for part, axes in grids for point in _points(part, axes)]
    except CorrdisError as error:
        raise CorrdisError(f"{path}: {error}") from None
    return Study(str(tree.get("name") or path.stem), points)


def plan(study: Study, as_released: bool = False) -> list[PlannedRun]:
    """Name each distinct run of a study, seed by seed, so that a study cut short is balanced.

    Runs that differ only in numbers share one pass through the parser, which is slow. With
    `as_released`, all data have a benchmark's default σ, as they had up to release 0.2.
    """
    from lightning_corrdis.sources.resampling import BENCHMARK_SIGMA, settled_sigma
    from lightning_corrdis.training import config

    bare = flatten({k: v for k, v in config.resolve([]).items() if k not in ("model", "data")})
    templates: dict[str, tuple[Settings, Settings]] = {}
    runs: dict[str, PlannedRun] = {}
    for point in study.points:
        flags = {"wandb.group": study.name} | point.flags
        if (shape := _shape(flags)) not in templates:
            tree = _tried(config.resolve, flags)
            template, defaults = canonical(flatten(tree)), canonical(bare | _defaults(tree, ""))
            if defaults.get("data.sigma") == "auto":
                defaults["data.sigma"] = BENCHMARK_SIGMA  # Names leave it out, whatever the data.
            if template.get("data.sigma") == "auto":
                data = template.get("data.source"), template.get("data.labels")
                is_idle = as_released or not uses_sigma(template)
                template["data.sigma"] = (
                    BENCHMARK_SIGMA if is_idle else settled_sigma("auto", *data)
                )
            templates[shape] = template, defaults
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
    return sorted(runs.values(), key=lambda run: seeds.index(run.settings["seed_everything"]))


def uses_sigma(settings: Settings) -> bool:
    """Whether a run has a pair for its σ to correlate."""
    has_pair = settings.get("data.pair") or settings.get("data.confounder")
    return bool(has_pair) and not settings.get("data.table")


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


def check(runs: Sequence[PlannedRun]) -> None:
    """Parse and build every distinct setting of each section, and each way of combining classes."""
    from lightning_corrdis.training import config

    seen: set[str] = set()
    # In grid order one setting changes at a time; shuffled, each check covers several new ones.
    for run in random.Random(0).sample(runs, len(runs)):
        if not run.settings["evaluation.at_end"]:
            raise CorrdisError("a study's run is finished once scored: set evaluation.at_end true")
        ends = map(
            run.settings.get, ("trainer.max_time", "trainer.max_epochs", "trainer.callbacks")
        )
        if run.steps == -1 and not any(ends):
            raise CorrdisError("with max_steps -1 a run never ends: set trainer.max_time too")
        sections: dict[str, Settings] = {}
        for key, value in run.flags.items():
            sections.setdefault(key.split(".")[0], {})[key] = value
        sections["data"] = sections.get("data", {}) | {"config": run.flags["config"]}
        pieces = {_shape(run.flags), *map(repr, sections.values())}
        if not pieces <= seen:
            _tried(lambda arguments: config.build(config.parse(arguments)), run.flags)
            seen |= pieces


def as_arguments(flags: Settings) -> list[str]:
    """Spell flags for `corrdis fit`: the base config first, and a class before its arguments.

    >>> as_arguments({"data.sigma": float("inf"), "model": "VAE", "config": "quickstart"})
    ['--config', 'quickstart', '--model', 'VAE', '--data.sigma', '.inf']
    """
    arguments = []
    for key in sorted(flags, key=lambda key: (key != "config", key.count("."))):
        value = flags[key]
        if not isinstance(value, str):
            value = yaml.safe_dump([value], default_flow_style=True, width=MAX_BYTES).strip()[1:-1]
        arguments += [f"--{key}={value}"] if value.startswith("-") else [f"--{key}", value]
    return arguments


class _UniqueKeysLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would drop a sweep without a word."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                line = key.start_mark.line + 1
                raise CorrdisError(f"line {line} repeats {key.value!r}: merge the two entries")
        return node


def _load(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise CorrdisError("it is over 1 MB: give a study file, which is a few lines of YAML")
    try:
        return yaml.load(path.read_bytes(), _UniqueKeysLoader)
    except (yaml.YAMLError, OSError) as error:
        reason = " ".join(str(error).split())
        raise CorrdisError(f"it cannot be read as YAML ({reason}): mend the file") from None


def _mapping(tree: Any, where: str) -> dict[Any, Any]:
    if tree is not None and not isinstance(tree, dict):
        raise CorrdisError(f"{where} is no mapping: write it as `key: value` lines")
    return tree or {}


def _block(tree: Any, where: str, keys: tuple[str, ...]) -> dict[str, Any]:
    block = _mapping(tree, where)
    for key in block:
        if key not in keys:
            raise CorrdisError(
                f"{where} has the unknown key {key!r}: use {', '.join(keys)}, "
                "and put a run's settings under set or axes"
            )
    return block


def _grids(tree: dict[str, Any], folder: Path) -> Iterator[tuple[str, dict[str, list[Any]]]]:
    """The axes of each model's sweep in each part."""
    for part, block in (_mapping(tree.get("parts"), "parts") or {"all": {}}).items():
        block = _block(block, f"the part {part!r}", _BLOCK_KEYS)
        axes = _axes(tree) | _axes(block)
        if "config" not in axes:
            raise CorrdisError("it names no base config: add one, such as `config: quickstart`")
        axes["config"] = [_beside(config, folder) for config in axes["config"]]
        own_models = "models" in block or "model" in _axes(block)
        for sweep in _sweeps((block if own_models else tree).get("models")):
            yield str(part), axes | sweep


def _points(part: str, axes: dict[str, list[Any]]) -> Iterator[Point]:
    for values in itertools.product(*axes.values()):
        flags = flatten(dict(zip(axes, values, strict=True)))
        if reserved := flags.keys() & _RESERVED:
            raise CorrdisError(f"the study sets {min(reserved)} itself: use --out instead")
        yield Point(part, flags)


def _axes(block: dict[str, Any]) -> dict[str, list[Any]]:
    """The values that each key takes; a fixed setting is an axis with one value."""
    fixed = flatten(_mapping(block.get("set"), "set"))
    swept = _lists(_mapping(block.get("axes"), "axes"))
    if "config" in block:
        swept = _lists({"config": block["config"]}) | swept
    if both := fixed.keys() & swept.keys():
        raise CorrdisError(f"{min(both)} is both set and swept: keep one of the two")
    return {key: [value] for key, value in fixed.items()} | swept


def _sweeps(models: Any) -> Iterator[dict[str, list[Any]]]:
    if isinstance(models, list):
        models = dict.fromkeys(map(str, models))
    if not _mapping(models, "models"):
        yield {}
        return
    for model, sweeps in models.items():
        for sweep in sweeps if isinstance(sweeps, list) and sweeps else [sweeps]:
            arguments = _lists(_mapping(sweep, f"the sweep of {model}"))
            yield {"model": [str(model)]} | {
                f"model.{key.removeprefix('model.')}": values for key, values in arguments.items()
            }


def _lists(tree: dict[str, Any]) -> dict[str, list[Any]]:
    axes = {key: v if isinstance(v, list) else [v] for key, v in flatten(tree).items()}
    for key, values in axes.items():
        if not values:
            raise CorrdisError(f"the axis {key} has no values: give it some, or remove it")
    return axes


def _beside(config: Any, folder: Path) -> str:
    """A base config beside the study file comes before one in the current folder."""
    path = folder / str(config)
    return str(path.resolve()) if path.suffix and path.is_file() else str(config)


def _shape(flags: Settings) -> str:
    return repr({key: 0 if is_number(value) else value for key, value in flags.items()})


def _tried(step: Callable[[list[str]], Any], flags: Settings) -> Any:
    """Give a run's flags to a step of `fit`, and name the run if they are refused."""
    arguments = as_arguments(flags)
    try:
        return step(arguments)
    except CorrdisError as error:
        raise CorrdisError(f"in the run `{' '.join(arguments)}`: {error}") from None


def _defaults(tree: Any, prefix: str) -> Settings:
    """The default of each argument of the classes in a resolved config."""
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
        defaults |= _defaults(value, f"{prefix}{key}.")
    return defaults
