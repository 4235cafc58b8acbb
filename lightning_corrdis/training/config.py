"""A run's config: from bundled names, files and flags to parsed settings, and on to objects."""

import pkgutil
import re
import warnings
from argparse import SUPPRESS, ArgumentError
from functools import cache, partial
from importlib import resources
from inspect import signature
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace, set_loader
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.cli import LightningArgumentParser

from lightning_corrdis.callbacks import Adaptation, Checkpoints, Evaluator
from lightning_corrdis.datamodules import StepDataModule
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import migrated
from lightning_corrdis.models import Model
from lightning_corrdis.models.saving import find_class
from lightning_corrdis.sources.official import RESERVED
from lightning_corrdis.training.tracking import Tracking

FORMAT = 1
Config = dict[str, Any]
"""Settings as plain data, which is how `config.yaml` and a checkpoint hold them."""

_FROM_THE_DATA = {"shape", "context_size", "x_shape", "y_shape", "masked", "classes"}
_CLASSES = ("--model=lightning_corrdis.VAE", "--data=CorrelatedDataModule")
"""As the parser's defaults, these would pass their own defaults on to any other class."""
_TRAINER_DEFAULTS = {"max_steps": 300_000, "devices": 1, "enable_model_summary": False}
_OF_LATER_TRAINERS = {"enable_autolog_hparams"}
_TAKES_TEXT = re.compile(r"^--wandb|(source|labels|pairs|table|cache|_dir|_path|_from)$")
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)e[-+]?\d+|inf(inity)?)$", re.IGNORECASE)


class _Loader(yaml.SafeLoader):
    """YAML in which `inf`, `3e5` and `1e-4` are the numbers that they look like."""

    def number(self, node: Any) -> float:
        value = float(node.value)
        return int(value) if value.is_integer() and abs(value) < 2**53 else value


_Loader.yaml_implicit_resolvers = {
    start: [("!number", _NUMBER), *yaml.SafeLoader.yaml_implicit_resolvers.get(start, [])]
    for start in {*yaml.SafeLoader.yaml_implicit_resolvers, "i", "I"}
}
_Loader.add_constructor("!number", _Loader.number)


def load_yaml(text: str) -> Any:
    """Read a config of any release, or the value of a flag.

    >>> load_yaml("[inf, 3e5, 1e-4, info]")
    [inf, 300000, 0.0001, 'info']
    """
    try:
        return _readable(yaml.load(text, _Loader))
    except (yaml.YAMLError, RecursionError) as error:
        raise yaml.YAMLError(" ".join(str(error).split())) from error


def _readable(stored: Any) -> Any:
    """A config with today's paths, less what a later Lightning wrote and this one lacks."""
    if isinstance(config := migrated(stored), dict) and isinstance(config.get("trainer"), dict):
        for key in _OF_LATER_TRAINERS - signature(Trainer).parameters.keys():
            config["trainer"].pop(key, None)
    return config


set_loader("corrdis", load_yaml, exceptions=(yaml.YAMLError,))


def bundled() -> dict[str, Path]:
    """The configs that ship with the package, by name."""
    folder = Path(str(resources.files("lightning_corrdis.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


@cache
def parser() -> LightningArgumentParser:
    """The parser of a run's settings. The typed constructors are its schema."""
    about = "Every setting follows."
    made = LightningArgumentParser(
        usage=SUPPRESS, description=about, parser_mode="corrdis", exit_on_error=False
    )
    made.add_argument("-c", "--config", action="config")
    made.add_argument("--seed_everything", type=bool | int, default=0, help="true draws one.")
    made.add_argument("--format", type=int, default=FORMAT, help="The config's format version.")
    made.add_argument("--ckpt_path", type=str | None)
    made.add_argument("--init_from", type=str | None)
    for key, base, skip in (("model", Model, _FROM_THE_DATA), ("data", StepDataModule, {"seed"})):
        made.add_subclass_arguments(base, key, skip=skip, instantiate=False, fail_untyped=False)
    # A source may be a class, so the parser would read any file that is named there as a config.
    data: Any = next(action for action in made._actions if action.dest == "data")
    data.sub_add_kwargs["sub_configs"] = False
    made.add_optimizer_args()
    made.add_lr_scheduler_args()
    made.add_class_arguments(Evaluator, "evaluation")
    made.add_class_arguments(Adaptation, "adaptation")
    made.add_class_arguments(Checkpoints, "checkpoint")
    made.add_class_arguments(Tracking, "wandb")
    made.add_lightning_class_args(Trainer, "trainer")
    made.set_defaults({f"trainer.{key}": value for key, value in _TRAINER_DEFAULTS.items()})
    return made


def parse(args: list[str], start: Namespace | None = None) -> Namespace:
    """The settings that flags give, on top of earlier ones or else of the defaults."""
    # Another class keeps the arguments that it shares, as in every jsonargparse that we allow.
    warnings.filterwarnings("ignore", r"(?s).*(Changing class_path|JsonargparseDeprecationWarning)")
    words = [*([] if start else _CLASSES), *map(_spelled, ["", *args], args)]
    try:
        settings = parser().parse_args(words, start and start.clone())
        if settings.optimizer:
            # The rate has one home, so an optimizer's own default never overrules the model's.
            given = parser().parse_args(words, start and start.clone(), defaults=False)
            if (rate := given.get("optimizer.init_args.lr")) is not None:
                settings["model.init_args.learning_rate"] = rate
    except ArgumentError as error:
        raise CorrdisError(f"{_cause(error)}. See corrdis fit --help") from error
    if settings.format > FORMAT:
        raise CorrdisError(f"the config has format {settings.format}: upgrade lightning-corrdis")
    if not 0 <= settings.seed_everything < 2**32:
        raise CorrdisError(f"the seed is {settings.seed_everything}: choose from 0 to 2**32 - 1")
    return settings


def parse_stored(config: Config) -> Namespace:
    """A checkpoint's settings. A key that it lacks gets the value that its release worked with."""
    find_class(config["model"]["class_path"])
    try:
        settings = parser().parse_object(_readable(config))
    except ArgumentError as error:
        raise CorrdisError(f"the checkpoint's config cannot be used: {_cause(error)}") from error
    data = config["data"].get("init_args", {})
    is_grid = data.get("source") in RESERVED and "task" not in data
    for key, then in ("split", "by_position"), ("legacy_columns", True):
        if f"data.init_args.{key}" in settings and key not in data and not is_grid:
            settings[f"data.init_args.{key}"] = then
    settings.pop("optimizer.init_args.lr", None)
    return settings


def as_config(settings: Namespace) -> Config:
    """Settings as plain data, with each of our classes under the package of its kind."""
    config = load_yaml(parser().dump(settings, "yaml", skip_unset=False, skip_validation=True))
    (config["optimizer"] or {}).get("init_args", {}).pop("lr", None)
    for key, package in ("model", "models"), ("data", "datamodules"):
        path = config[key]["class_path"]
        config[key]["class_path"] = re.sub(
            r"^lightning_corrdis(?=\.\w+$)", rf"\g<0>.{package}", path
        )
    return config


def resolve(args: list[str]) -> Config:
    """The whole config that flags give."""
    return as_config(parse(args))


def build(settings: Namespace) -> Namespace:
    """Seed, then build the objects of each section. Nothing is downloaded or written.

    `trainer` holds the trainer's arguments, since a trainer needs the run's folder.
    """
    seed = seed_everything(int(settings.seed_everything), verbose=False)
    try:
        built = parser().instantiate(settings)
    except ValueError as error:
        raise CorrdisError(_cause(error)) from error
    built.data = _maker(built.data)(seed=seed)
    model = _maker(built.model)
    for key in filter(built.get, ("optimizer", "lr_scheduler")):
        if model.keywords.get(key):
            raise CorrdisError(f"both --{key} and --model.{key} are given: keep one")
        model.keywords[key] = _maker(built[key])
        model.keywords[key].keywords.pop("lr", None)
    built.model = model(**model.func.arguments_for(built.data))
    built.model.check_data(built.data)
    if (steps := built.trainer.max_steps) < 1 and steps != -1:
        raise CorrdisError(f"max_steps is {steps}: train for 1 step or more, or -1 for no limit")
    return built


def _maker(spec: Namespace) -> Any:
    arguments = spec.init_args.as_dict() if "init_args" in spec else {}
    return partial(pkgutil.resolve_name(spec.class_path), **arguments)


def _spelled(previous: str, word: str) -> str:
    """An argument as the parser needs it, which knows neither bundled names nor `inf` and `3e5`."""
    flag, equals, value = word.partition("=") if word[:1] == "-" else (previous, "", word)
    value = migrated(value)
    if flag in ("-c", "--config") and value and not Path(value).is_file():
        if (name := value.removesuffix(".yaml")) not in bundled():
            known = ", ".join(bundled())
            raise CorrdisError(f"there is no config {value!r}: give a file, or one of {known}")
        value = str(bundled()[name])
    elif flag == "--model" and re.fullmatch(r"[\w.]+", value) and not Path(value).is_file():
        find_class(value)
    elif _NUMBER.match(value) and not _TAKES_TEXT.search(flag):
        value = yaml.safe_dump(load_yaml(value)).split()[0]
    return f"{flag}{equals}{value}" if word[:1] == "-" else value


def _cause(error: Exception) -> str:
    """The parser's message is an indented tree: its keys, and then its innermost lines."""
    key = ".".join(dict.fromkeys(re.findall(r'Parser key "(.+?)"', str(error))))
    lines = list(filter(str.strip, str(error).splitlines()))
    depth = max((len(line) - len(line.lstrip()) for line in lines), default=0)
    inner = dict.fromkeys(line.strip(" -.") for line in lines if line.startswith(" " * depth))
    hint = ". Write a list as [a,b]" * any("<class 'list'>" in line for line in inner)
    return f"{key}: {'; '.join(inner)[:400]}{hint}".removeprefix(": ")
