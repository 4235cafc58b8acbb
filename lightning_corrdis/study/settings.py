"""A config as flat dotted keys, in one spelling, and the part of it that decides a result."""

import math
import re
from collections.abc import Mapping
from typing import Any

Settings = dict[str, Any]

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\.?inf(inity)?)", re.IGNORECASE)
_SECTIONS = {
    "seed_everything",
    "model",
    "data",
    "evaluation",
    "adaptation",
    "init_from",
    "optimizer",
    "lr_scheduler",
}
_TRAINER = {
    "trainer.accumulate_grad_batches",
    "trainer.callbacks",
    "trainer.gradient_clip_algorithm",
    "trainer.gradient_clip_val",
    "trainer.max_steps",
    "trainer.precision",
}
_INCIDENTAL = {
    "data.cache",
    "data.num_workers",
    "evaluation.batch_size",
    "evaluation.every_n_steps",
    "evaluation.figures",
    "model.compile",
}
_ADDED = {
    "data.framing": "stretch",
    "data.split": "own",
    "model.likelihood": "bernoulli",
    "model.noise_std": 0.1,
    "model.label_weight": 200,
    "model.teacher_weight": 500,
    "data.encoding": None,
    "data.factors": None,
    "evaluation.metrics": None,
    "model.lr_scheduler": None,
    "model.optimizer": None,
    "data.labelled": None,
    "init_from": None,
    "lr_scheduler": None,
    "optimizer": None,
}
"""The keys that the first release's configs lack, with their defaults."""


def flatten(tree: Any, prefix: str = "") -> Settings:
    """Spell a nested config as the flags that would set it.

    >>> flatten({"model": {"class_path": "BetaVAE", "init_args": {"beta": 4}}})
    {'model': 'BetaVAE', 'model.beta': 4}
    """
    if not isinstance(tree, Mapping):
        return {prefix: tree}
    flat: Settings = {}
    for key, value in tree.items():
        names = [name for name in str(key).split(".") if name not in ("class_path", "init_args")]
        flat |= flatten(value, ".".join(filter(None, [prefix, *names])))
    return flat


def canonical(value: Any) -> Any:
    """Give one spelling to equal values, as data that JSON can hold.

    >>> canonical([2.0, "3e5", ".inf", float("inf"), "lightning_corrdis.models.BetaVAE"])
    [2, 300000, 'inf', 'inf', 'BetaVAE']
    """
    if isinstance(value, Mapping):
        return {str(key): canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value.lower().replace(".inf", "inf"))
    if isinstance(value, float):
        if not math.isfinite(value):
            return str(value)
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, int):
        return value
    return re.sub(r"^lightning_corrdis\.(\w+\.)*", "", str(value))


def is_number(value: Any) -> bool:
    """Whether a value is a number, however it was typed."""
    return bool(_NUMBER.fullmatch(str(value)))


def deciding(settings: Settings) -> Settings:
    """Leave out what cannot change a score: folders, devices, logging and checkpoints."""
    trainer = set(_TRAINER)
    if settings.get("trainer.max_steps") == -1:
        trainer.add("trainer.max_time")
    if any(map(settings.get, ("trainer.callbacks", "lr_scheduler", "model.lr_scheduler"))):
        trainer.add("trainer.val_check_interval")
    return {
        key: canonical(value)
        for key, value in settings.items()
        if (key.split(".")[0] in _SECTIONS or key in trainer) and key not in _INCIDENTAL
    }


def shortening(settings: Settings) -> Settings:
    """The settings that cut training short. They decide a result, but not a run's name."""
    keys = ["trainer.overfit_batches"]
    if settings.get("trainer.limit_train_batches"):
        keys += ["trainer.max_epochs", "trainer.limit_train_batches"]
    return {key: canonical(settings[key]) for key in keys if settings.get(key)}


def scientific(settings: Settings) -> Settings:
    """The deciding settings, spelled alike whichever release wrote the config."""
    known = {k: v for k, v in deciding(settings).items() if k not in _ADDED or v != _ADDED[k]}
    return known | shortening(settings)
