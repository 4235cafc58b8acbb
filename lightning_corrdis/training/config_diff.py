"""The one comparison of two configs: which of their settings decide a result, and which differ.

Studies name their runs by a hash of `deciding`, so what it gives for a config must never change.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

Settings = dict[str, Any]
"""A config as flat dotted keys, which are the names of its flags."""

SCORING = ("evaluation", "adaptation")
_TRAINING = ("seed_everything", "init_from", "model", "data", "optimizer", "lr_scheduler")
_TRAINER = {"accumulate_grad_batches", "callbacks", "max_steps", "precision"}
_TRAINER |= {"gradient_clip_algorithm", "gradient_clip_val"}
_INCIDENTAL = {"data.cache", "data.num_workers", "model.compile"}
_INCIDENTAL |= {"evaluation.batch_size", "evaluation.every_n_steps", "evaluation.figures"}
_ADDED: Settings = {"data.framing": "stretch", "data.split": "own", "model.noise_std": 0.1}
_ADDED |= {"model.likelihood": "bernoulli", "model.label_weight": 200, "model.teacher_weight": 500}
_ADDED |= {"data.legacy_columns": False, "data.exact_labels": False}
"""The defaults, where not null, of the keys that the first release's configs lack."""
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\.?inf(inity)?)", re.IGNORECASE)


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Both values of each setting that decides a result and differs. Configs are nested or flat.

    >>> differences({"data": {"sigma": "inf", "cache": "a"}}, {"data.sigma": 0.2})
    {'data.sigma': ('inf', 0.2)}
    """
    old, new = scientific(flatten(before)), scientific(flatten(after))
    return {
        key: (old.get(key, _ADDED.get(key)), new.get(key, _ADDED.get(key)))
        for key in sorted(old | new)
        if old.get(key) != new.get(key)
    }


def scientific(settings: Settings) -> Settings:
    """The settings that decide a result and are set, alike whichever release wrote them."""
    known = {k: v for k, v in deciding(settings).items() if v != _ADDED.get(k)}
    return known | shortening(settings)


def deciding(settings: Settings) -> Settings:
    """The settings in one spelling, without folders, devices, logging and checkpoints."""
    trainer = {f"trainer.{key}" for key in _TRAINER}
    if settings.get("trainer.max_steps") == -1:
        trainer.add("trainer.max_time")
    if any(map(settings.get, ("trainer.callbacks", "lr_scheduler", "model.lr_scheduler"))):
        trainer.add("trainer.val_check_interval")
    return {
        key: canonical(value)
        for key, value in settings.items()
        if (key.split(".")[0] in _TRAINING + SCORING or key in trainer) and key not in _INCIDENTAL
    }


def shortening(settings: Settings) -> Settings:
    """The settings that cut training short. They decide a result, but not a run's name."""
    keys = ["trainer.overfit_batches", "trainer.limit_train_batches"]
    keys += ["trainer.max_epochs"] * (settings.get("trainer.max_epochs") != -1)
    return {key: canonical(settings[key]) for key in keys if settings.get(key)}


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
    if isinstance(value, str) and is_number(value):
        value = float(value.lower().replace(".inf", "inf"))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, int):
        return value
    return re.sub(r"^lightning_corrdis\.(\w+\.)*", "", str(value))


def is_number(value: Any) -> bool:
    """Whether a value is a number, however it was typed."""
    return bool(_NUMBER.fullmatch(str(value)))
