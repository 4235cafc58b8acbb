"""Read a study file, and spell out its grid as the flags of each run."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.training.config_diff import Settings, flatten

FORMAT = 1
MAX_RUNS = 100_000
MAX_BYTES = 1_000_000
_BLOCK_KEYS = ("config", "set", "axes", "models")
_RESERVED = ("ckpt_path", "trainer.default_root_dir")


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
