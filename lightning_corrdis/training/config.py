"""A run's config: from bundled names, files and flags to plain data, and on to objects."""

import copy
import itertools
import pkgutil
import re
import warnings
from argparse import ArgumentError
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace, set_loader
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.cli import LightningArgumentParser

from lightning_corrdis.callbacks import Adaptation, Checkpoints, Evaluator
from lightning_corrdis.datamodules import StepDataModule
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables.weights import read_weights
from lightning_corrdis.models import Model
from lightning_corrdis.models.saving import find_class
from lightning_corrdis.sources.official.catalog import RESERVED
from lightning_corrdis.training.tracking import Tracking

FORMAT = 1
Config = dict[str, Any]
PARSER_OPTIONS: dict[str, Any] = {"parser_mode": "corrdis", "exit_on_error": False}
SWITCHES = {
    "--trust": "Let the checkpoint import any code, and write wherever its settings say.",
    "--accept_changes": "Go on although the run's data or code have changed since it trained.",
}
"""Flags that hold for one command, and are no part of a run's config."""

_FROM_THE_DATA = {"shape", "context_size", "x_shape", "y_shape", "masked"}
_CLASSES = (
    "--model=lightning_corrdis.models.VAE",
    "--data=lightning_corrdis.datamodules.CorrelatedDataModule",
)
"""As the parser's defaults, these would pass their own defaults on to any other class."""
_AT_THE_ROOT = re.compile(r"^lightning_corrdis\.(?=\w+$)")
_PATH_ARGUMENTS = ("source", "labels", "image_pairs")
_PATH_FLAGS = (*_PATH_ARGUMENTS, "--out", "_dir", "_path", "config", "table", "cache", "_from")
_NOISE = re.compile(
    r'^(Parser key "\S+":$|Errors:|Given value type|Subtypes:|Does not validate|Problem with given)'
    r"|Expected a NoneType|NestedArg|Namespace\("
)
_TRAINER_DEFAULTS = {"max_steps": 300_000, "devices": 1, "enable_model_summary": False}


class _NumberLoader(yaml.SafeLoader):
    """YAML in which `inf`, `3e5` and `1e-4` are the numbers that they look like."""

    def number(self, node: Any) -> float:
        value = float(node.value)
        return int(value) if value.is_integer() and abs(value) < 2**53 else value


_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)e[-+]?\d+|inf(inity)?)$", re.IGNORECASE)
_NumberLoader.yaml_implicit_resolvers = {
    start: [("!number", _NUMBER), *yaml.SafeLoader.yaml_implicit_resolvers.get(start, [])]
    for start in {*yaml.SafeLoader.yaml_implicit_resolvers, "i", "I"}
}
_NumberLoader.add_constructor("!number", _NumberLoader.number)


def load_yaml(text: str) -> Any:
    """Parse a config, or the value of a flag.

    >>> load_yaml("[inf, 3e5, 1e-4, info]")
    [inf, 300000, 0.0001, 'info']
    """
    return yaml.load(text, _NumberLoader)


set_loader("corrdis", load_yaml, exceptions=(yaml.YAMLError,))


def bundled() -> dict[str, Path]:
    """The configs that ship with the package, by name."""
    folder = Path(str(resources.files("lightning_corrdis.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def add_sections(parser: LightningArgumentParser) -> None:
    """Add the sections of a run's config. The typed constructors are their schema."""
    parser.add_argument("--format", type=int, default=FORMAT, help="The config's format version.")
    parser.add_argument(
        "--init_from", type=str | None, help="Start a new run from this checkpoint's weights."
    )
    for key, base, skip in (("model", Model, _FROM_THE_DATA), ("data", StepDataModule, {"seed"})):
        parser.add_subclass_arguments(base, key, skip=skip, instantiate=False, fail_untyped=False)
    # A source may be a class, so the parser would read any file that is named there as a config.
    data: Any = next(action for action in parser._actions if action.dest == "data")
    data.sub_add_kwargs["sub_configs"] = False
    parser.add_optimizer_args()
    parser.add_lr_scheduler_args()
    parser.add_class_arguments(Evaluator, "evaluation")
    parser.add_class_arguments(Adaptation, "adaptation")
    parser.add_class_arguments(Checkpoints, "checkpoint")
    parser.add_class_arguments(Tracking, "wandb")
    parser.add_lightning_class_args(Trainer, "trainer")
    parser.set_defaults({f"trainer.{key}": value for key, value in _TRAINER_DEFAULTS.items()})


@cache
def parser() -> LightningArgumentParser:
    """A parser like that of `corrdis fit`, for those who read configs and run nothing."""
    built = LightningArgumentParser(prog="corrdis fit", **PARSER_OPTIONS)
    built.add_argument("--config", action="config")
    built.add_argument("--ckpt_path", type=str | None)
    built.add_argument("--seed_everything", type=bool | int, default=0)
    add_sections(built)
    return built


def resolve(
    args: list[str], stored: Config | None = None, schema: LightningArgumentParser | None = None
) -> Config:
    """The whole config that flags give, on top of a checkpoint's or else of the defaults."""
    schema = schema or parser()
    # Another class keeps the arguments that it shares, as in every jsonargparse that we allow.
    warnings.filterwarnings("ignore", r"(?s).*(Changing class_path|JsonargparseDeprecationWarning)")
    if stored:
        find_class(stored["model"]["class_path"], Model)
    words = [*([] if stored else _CLASSES), *_expand(args)]

    def parse(defaults: bool) -> Namespace:
        start = _migrated(stored, _parsed(schema, stored, defaults)) if stored else None
        return schema.parse_args(words, start, defaults=defaults)

    try:
        text = schema.dump(parse(True), format="yaml", skip_unset=False, skip_validation=True)
        config = load_yaml(text)
        if optimizer := config.setdefault("optimizer", None):
            # The rate has one home, so an optimizer's own default never overrules the model's.
            optimizer.setdefault("init_args", {}).pop("lr", None)
            if (rate := parse(False).get("optimizer.init_args.lr")) is not None:
                config["model"].setdefault("init_args", {})["learning_rate"] = rate
    except ArgumentError as error:
        raise CorrdisError(f"{_gist(str(error))}: see {schema.prog} --help") from error
    for key, package in ("model", "models"), ("data", "datamodules"):
        # The parser writes the shortest path. The long one is the same for all classes of a kind.
        config[key]["class_path"] = _AT_THE_ROOT.sub(rf"\g<0>{package}.", config[key]["class_path"])
    if config["format"] > FORMAT:
        raise CorrdisError(f"the config has format {config['format']}: upgrade lightning-corrdis")
    if not 0 <= config["seed_everything"] < 2**32:
        raise CorrdisError(f"the seed is {config['seed_everything']}: choose from 0 to 2**32 - 1")
    return config


def _parsed(schema: LightningArgumentParser, config: Config, defaults: bool = True) -> Namespace:
    # The parser would put its own objects into the config's lists, which a checkpoint cannot hold.
    return schema.parse_object(copy.deepcopy(config), defaults=defaults)


def _migrated(stored: Config, parsed: Namespace) -> Namespace:
    """Where a checkpoint's config lacks a key, put what its release did in the default's place."""
    data = stored["data"].get("init_args", {})
    whole_grid = data.get("source") in RESERVED and "task" not in data
    splits = "data.init_args.split" in parsed and not whole_grid
    if splits and "split" not in data:
        parsed["data.init_args.split"] = "by_position"
    return parsed


def make_portable(config: Config) -> None:
    """Settle what the current folder decides, so that a checkpoint can be used from any other."""
    data = config["data"].get("init_args", {})
    for name in _PATH_ARGUMENTS:
        value = data.get(name)
        named = value in RESERVED or (value == "digits" and data.get("resolution") is None)
        if isinstance(value, str) and not named and Path(value).expanduser().exists():
            data[name] = str(Path(value).expanduser().resolve())
    if config["init_from"]:
        config["init_from"] = str(Path(config["init_from"]).expanduser().resolve())
    if isinstance(data.get("table"), str):
        data["table"] = read_weights(Path(data["table"])).tolist()


def instantiate(config: Config, schema: LightningArgumentParser | None = None) -> Namespace:
    """Seed, then build the objects of each section. Nothing is downloaded or written.

    `trainer` holds the trainer's arguments, since a trainer needs the run's folder.
    """
    seed = int(config["seed_everything"])
    seed_everything(seed, verbose=False)
    schema = schema or parser()
    try:
        built = schema.instantiate(_parsed(schema, config))
    except ValueError as error:  # The parser's wrapping of whatever a logger or callback raised.
        if "Problem with given class_path" not in str(error):
            raise
        reason = _gist(re.sub(r"(?m)^ *- Expected a .*", "", str(error)))
        raise CorrdisError(f"a class in the config cannot be built: {reason}") from error
    data_class, data_arguments = _class_and_arguments(built.data)
    built.data = data_class(**data_arguments, seed=seed)
    model_class, arguments = _class_and_arguments(built.model)
    for key in filter(config.get, ("optimizer", "lr_scheduler")):
        if arguments.get(key):
            raise CorrdisError(f"both --{key} and --model.{key} are given: keep one")
        chosen, given = _class_and_arguments(built[key])
        arguments[key] = partial(chosen, **{k: v for k, v in given.items() if k != "lr"})
    built.model = model_class(**arguments | model_class.arguments_for(built.data))
    built.model.check_data(built.data)
    if (steps := built.trainer.max_steps) < 1 and steps != -1:
        raise CorrdisError(f"max_steps is {steps}: train for 1 step or more, or -1 for no limit")
    return built


def check(config: Config) -> None:
    """Build a config's objects, to find its mistakes before anything is downloaded or trained."""
    instantiate(config)


def _class_and_arguments(spec: Any) -> tuple[Any, dict[str, Any]]:
    arguments = spec.init_args.as_dict() if "init_args" in spec else {}
    return pkgutil.resolve_name(spec.class_path), arguments


def split_flags(args: list[str]) -> list[tuple[str, str]]:
    """Each argument with the flag that it is the value of, if any.

    >>> split_flags(["--config=weak", "--help"])
    [('', '--config'), ('--config', 'weak'), ('', '--help')]
    """
    args = [re.sub(r"^-c(?=$|=)", "--config", arg) for arg in args]
    joined = re.compile(r"--(?!print_config)[\w.+]+=(?!-)")
    words = [w for arg in args for w in (arg.split("=", 1) if joined.match(arg) else [arg])]
    flags = ["", *(word if word.startswith("--") else "" for word in words)]
    return list(zip(flags, words, strict=False))


def is_on(switch: str, args: list[str]) -> bool:
    """Whether the flags turn a switch on, by its name alone or with the value true.

    >>> [is_on("--trust", args) for args in (["--trust", "-c"], ["--trust=false"], [])]
    [True, False, False]
    """
    words = _with_values([word for _, word in split_flags(args)])
    return dict(itertools.pairwise(words)).get(switch, "").lower() == "true"


def _with_values(words: list[str]) -> list[str]:
    """Put true after each switch that stands alone."""
    spelled = []
    for word, following in itertools.pairwise([*words, "-"]):
        spelled += [word, "true"] if word in SWITCHES and following[:1] == "-" else [word]
    return spelled


def _expand(args: list[str]) -> list[str]:
    """Spell out bundled names and numbers for the parser, and name a model that is not found."""
    words = []
    for flag, word in split_flags(args):
        if flag == "--config" and not Path(word).is_file():
            if (name := word.removesuffix(".yaml")) not in bundled():
                raise CorrdisError(
                    f"there is no config {word!r}: give a file, or one of {', '.join(bundled())}"
                )
            word = str(bundled()[name])
        if flag == "--model" and re.fullmatch(r"[\w.]+", word) and not Path(word).is_file():
            find_class(word, Model)
        if _NUMBER.match(word) and not (flag.endswith(_PATH_FLAGS) or flag.startswith("--wandb")):
            word = yaml.safe_dump(load_yaml(word)).split()[0]
        words.append(word)
    return _with_values(words)


def _gist(message: str) -> str:
    """The parts of a parser's nested message that say what is wrong, as one line."""
    key = ".".join(dict.fromkeys(re.findall(r'Parser key "([\w.]+)"', message)))
    lines = (re.sub(r"<class '(\w+)'>", r"\1", line).strip(" -") for line in message.splitlines())
    kept = dict.fromkeys(line for line in lines if line and not _NOISE.search(line))
    gist = "; ".join(kept).replace("Expected a list", "Expected a list, as in [first,second]")
    gist = re.sub(r"a typing.Literal\[(.*?)\]", r"one of \1", gist)
    return f"{key}: {gist}".removeprefix(": ")[:400].rstrip(".")
