"""A run's config: from bundled names, files and flags to plain data."""

import re
import warnings
from argparse import ArgumentError
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentParser, set_loader
from pytorch_lightning import Trainer

from lightning_corrdis.callbacks import Adaptation, Checkpoints, Evaluator
from lightning_corrdis.datamodules import StepDataModule
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models import Model
from lightning_corrdis.models.saving import find_class
from lightning_corrdis.training.tracking import Tracking

FORMAT = 1
Config = dict[str, Any]

_FROM_THE_DATA = {"shape", "context_size", "x_shape", "y_shape", "masked"}
_CLASSES = (
    "--model=lightning_corrdis.models.VAE",
    "--data=lightning_corrdis.datamodules.CorrelatedDataModule",
)
"""As the parser's defaults, these would pass their own defaults on to any other class."""
_PATH_FLAGS = ("_dir", "_path", "config", "source", "labels", "table", "image_pairs", "cache")
_NOISE = re.compile(
    r'^(Parser key "\S+":$|Errors:|Given value type|Subtypes:|Does not validate|Problem with given)'
    r"|Expected a NoneType|NestedArg|Namespace\("
)
_TRAINER_DEFAULTS = {"max_steps": 300_000, "devices": 1, "enable_model_summary": False}


class _Loader(yaml.SafeLoader):
    """YAML in which `inf`, `3e5` and `1e-4` are the numbers that they look like."""

    def number(self, node: Any) -> float:
        value = float(node.value)
        return int(value) if value.is_integer() and abs(value) < 2**53 else value


_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)e[-+]?\d+|inf(inity)?)$", re.IGNORECASE)
_Loader.yaml_implicit_resolvers = {
    start: [("!number", _NUMBER), *yaml.SafeLoader.yaml_implicit_resolvers.get(start, [])]
    for start in {*yaml.SafeLoader.yaml_implicit_resolvers, "i", "I"}
}
_Loader.add_constructor("!number", _Loader.number)


def load_yaml(text: str) -> Any:
    """Parse a config, or the value of a flag.

    >>> load_yaml("[inf, 3e5, 1e-4, info]")
    [inf, 300000, 0.0001, 'info']
    """
    return yaml.load(text, _Loader)


set_loader("corrdis", load_yaml, exceptions=(yaml.YAMLError,))


def bundled() -> dict[str, Path]:
    """The configs that ship with the package, by name."""
    folder = Path(str(resources.files("lightning_corrdis.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


@cache
def parser(command: str = "fit") -> ArgumentParser:
    """The parser of `fit` and `test`. The typed constructors are its schema."""
    built = ArgumentParser(
        prog=f"corrdis {command}",
        description="Later flags and configs override earlier ones.",
        parser_mode="corrdis",
        exit_on_error=False,
    )
    built.add_argument("--config", action="config", help=f"A file, or: {', '.join(bundled())}.")
    built.add_argument("--ckpt_path", type=str | None, help="The checkpoint to resume or to test.")
    built.add_argument("--seed_everything", type=int, default=0, help="Seeds the whole run.")
    built.add_argument("--format", type=int, default=FORMAT, help="The config's format version.")
    for key, base, skip in (("model", Model, _FROM_THE_DATA), ("data", StepDataModule, {"seed"})):
        built.add_subclass_arguments(base, key, skip=skip, instantiate=False, fail_untyped=False)
    built.add_class_arguments(Evaluator, "evaluation")
    built.add_class_arguments(Adaptation, "adaptation")
    built.add_class_arguments(Checkpoints, "checkpoint")
    built.add_class_arguments(Tracking, "wandb")
    built.add_class_arguments(Trainer, "trainer", instantiate=False, fail_untyped=False)
    built.set_defaults({f"trainer.{key}": value for key, value in _TRAINER_DEFAULTS.items()})
    return built


def resolve(args: list[str], stored: Config | None = None, command: str = "fit") -> Config:
    """The whole config that flags give, on top of a checkpoint's or else of the defaults."""
    schema = parser(command)
    # Another class keeps the arguments that it shares, as in every jsonargparse that we allow.
    warnings.filterwarnings("ignore", r"(?s).*(Changing class_path|JsonargparseDeprecationWarning)")
    try:
        if stored:
            find_class(stored["model"]["class_path"], Model)
        start = schema.parse_object(stored) if stored else None
        parsed = schema.parse_args([*([] if stored else _CLASSES), *_expand(args)], start)
        config = load_yaml(schema.dump(parsed, format="yaml", skip_unset=False))
    except ArgumentError as error:
        raise CorrdisError(f"{_gist(str(error))}: see corrdis {command} --help") from error
    if config["format"] > FORMAT:
        raise CorrdisError(f"the config has format {config['format']}: upgrade lightning-corrdis")
    if not 0 <= config["seed_everything"] < 2**32:
        raise CorrdisError(f"the seed is {config['seed_everything']}: choose from 0 to 2**32 - 1")
    return config


def split_flags(args: list[str]) -> list[tuple[str, str]]:
    """Each argument with the flag that it is the value of, if any.

    >>> split_flags(["--config=weak", "--help"])
    [('', '--config'), ('--config', 'weak'), ('', '--help')]
    """
    joined = re.compile(r"--(?!print_config)[\w.+]+=(?!-)")
    words = [w for arg in args for w in (arg.split("=", 1) if joined.match(arg) else [arg])]
    flags = ["", *(word if word.startswith("--") else "" for word in words)]
    return list(zip(flags, words, strict=False))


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
    return words


def _gist(message: str) -> str:
    """The parts of a parser's nested message that say what is wrong, as one line."""
    key = ".".join(dict.fromkeys(re.findall(r'Parser key "([\w.]+)"', message)))
    lines = (re.sub(r"<class '(\w+)'>", r"\1", line).strip(" -") for line in message.splitlines())
    kept = dict.fromkeys(line for line in lines if line and not _NOISE.search(line))
    gist = "; ".join(kept).replace("Expected a list", "Expected a list, as in [first,second]")
    gist = re.sub(r"a typing.Literal\[(.*?)\]", r"one of \1", gist)
    return f"{key}: {gist}".removeprefix(": ")[:400].rstrip(".")


def check(config: Config) -> None:
    """Build a config's parts, to find its mistakes before anything is downloaded or trained."""
    from lightning_corrdis.training.parts import Parts

    Parts.build(config)
