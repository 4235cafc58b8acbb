"""Sort runs into those that may be compared, and those that may be averaged.

A `Family` shares its data and its way of scoring, so its runs may stand side by side. A `Series`
also shares its training, so its runs may be averaged at each σ. Any key of the protocol or the
config that this module does not know keeps runs apart.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lightning_corrdis.study.report.results import Result
from lightning_corrdis.study.settings import Settings, is_number

T = TypeVar("T")

# What a series is drawn against, and what only decides which scores exist.
_FREE = {"sigma", "seed", "seed_everything", "method", "strength", "model", "adaptation"}
_FREE |= {"adaptation.labels", "adaptation.maps", "evaluation.extra", "evaluation.independent"}
_TRAINING = {"steps", "max_steps", "batch_size", "learning_rate", "network", "precision", "prior"}
_TRAINING |= {"pairing", "data", "model", "trainer", "versions", "adapted"}
_TRAINING |= {"latents", "observed", "changed"}
_WITH_PAIRS = {"data", "batch_size", "changed"}
# These record what happened in a run, such as the latents that a map chose.
_OUTCOMES = ("skipped.", "adaptation.")
_STRENGTHS = ("model.gamma", "model.beta", "model.c_max", "model.weight")


@dataclass(frozen=True)
class Series:
    """Runs of one protocol, in which every method and strength appears at the same σ values."""

    label: str
    runs: list[Result]
    method: str | None

    @property
    def paired(self) -> bool:
        """Whether its runs had weak supervision."""
        return self.runs[0].paired

    @property
    def by_sigma(self) -> dict[str, list[Result]]:
        """Its runs at each σ, from the strongest correlation to none."""
        return along(self.runs, lambda run: run.sigma)


@dataclass(frozen=True)
class Family:
    """Runs on the same data, scored in the same way.

    Attributes:
        methods: A series for each method and way of training; every run is in one.
        leading: The same, with the methods averaged wherever several cover every σ.
        repeats: The number of runs that repeat another, seed and all, and so count once.
    """

    label: str
    methods: list[Series]
    leading: list[Series]
    repeats: int

    @property
    def runs(self) -> list[Result]:
        """All its distinct runs."""
        return [run for series in self.methods for run in series.runs]


def number(value: Any) -> float:
    """A σ or strength as a number; NaN where it is none."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def order(value: Any) -> tuple[bool, float, str]:
    """Sort numbers first, infinity last among them.

    >>> sorted(["inf", "none", "10", "0.2"], key=order)
    ['0.2', '10', 'inf', 'none']
    """
    undefined = math.isnan(number(value))
    return undefined, 0 if undefined else number(value), str(value)


def along(runs: Iterable[Result], axis: Callable[[Result], Any]) -> dict[str, list[Result]]:
    """Runs by their value on an axis, in its order."""
    groups = _group(runs, lambda run: _text(axis(run)))
    return {value: groups[value] for value in sorted(groups, key=order)}


def families(results: Sequence[Result]) -> list[Family]:
    """Sort the finished runs, the largest family first."""
    runs = [run for run in results if run.finished]
    strengths = {m: _strength_key(same) for m, same in _group(runs, lambda r: r.method).items()}
    repeated = _repeated(runs)
    traits = {run.name: _traits(run, strengths[run.method], repeated) for run in runs}
    unpaired = {key for run in runs if not run.paired for key in traits[run.name]}
    about_data = {
        key
        for key in set().union(*traits.values())
        if key in unpaired or not key.startswith("data.")
        if _TRAINING.isdisjoint([key, key.removeprefix("data.").split(".")[0]])
    }
    keys = [key for key in _varying(runs, traits) if key in about_data]
    groups = _group(runs, lambda run: _describe(traits[run.name], keys))
    found = [_family(same, traits, keys) for same in groups.values()]
    return sorted(found, key=lambda family: (-len(family.runs), family.label))


def _family(runs: list[Result], traits: dict[str, Settings], apart: list[str]) -> Family:
    keys = _varying(runs, traits)
    methods, leading = [], []
    # A label names what sets a series apart from its own kind, and with pairs, from the rest too.
    kinds = _group(runs, lambda run: run.paired)
    shown = {paired: set(_varying(kind, traits)) for paired, kind in kinds.items()}
    shown[True] = shown.get(True, set()) | (set(keys) - _WITH_PAIRS)
    for same in _group(runs, lambda run: _describe(traits[run.name], keys)).values():
        training = _describe(traits[same[0].name], sorted(shown[same[0].paired]))
        arms = _group(_distinct(same), lambda run: (run.method, _text(run.strength)))
        alike = _group(arms.values(), lambda arm: (arm[0].method, _sigmas(arm)))
        own = [_series([run for arm in part for run in arm], training) for part in alike.values()]
        whole = [series for series in own if _sigmas(series.runs) == _sigmas(same)]
        methods += own
        if len(whole) > 1:
            pooled = [run for series in whole for run in series.runs]
            label = ", ".join(filter(None, [f"{len(whole)} methods", training]))
            own = [Series(label, pooled, None), *(s for s in own if s not in whole)]
        leading += own
    for found in (methods, leading):
        found.sort(key=lambda series: (series.paired, -len(series.runs), series.label))
    protocol = runs[0].protocol
    named = [_text(protocol[key]) for key in ("source", "pair", "kernel") if protocol.get(key)]
    rest = _describe(traits[runs[0].name], sorted(set(apart) - {"source", "pair", "kernel"}))
    label = ", ".join(filter(None, [*named, rest])) or "Runs"
    return Family(label, methods, leading, len(runs) - sum(len(s.runs) for s in methods))


def _series(runs: list[Result], training: str) -> Series:
    method, strengths = runs[0].method, list(along(runs, lambda run: run.strength))
    weights = "" if strengths == ["none"] else f" ({', '.join(strengths)})"
    return Series(", ".join(filter(None, [method + weights, training])), runs, method)


def _traits(run: Result, strength_key: str | None, repeated: set[str]) -> Settings:
    """All that is known of how a run was made, but for the axes of a series."""
    free = _FREE | {strength_key} | ({"model.variant"} if "DIPVAE-" in run.method else set())
    traits = {key: value for key, value in run.protocol.items() if not key.startswith(_OUTCOMES)}
    traits |= {key: value for key, value in run.settings.items() if key not in repeated}
    if is_number(traits.get("data.sigma")):
        del traits["data.sigma"]
    if module := str(run.settings.get("model")).rpartition(".")[0]:
        traits["model.module"] = module  # Two files may each hold a class of one name.
    if traits.pop("stopped_early", False):
        traits["steps"] = "until it stopped early"
    traits.pop("max_steps", None)
    if run.protocol.get("command") == "adapt":  # Its plain keys hold the adapted scores.
        traits["adapted"] = [run.protocol.get(f"adaptation.{key}") for key in ("maps", "labels")]
    return {key: value for key, value in traits.items() if key not in free}


def _repeated(runs: list[Result]) -> set[str]:
    """The config keys that in every run only repeat its protocol, as `data.kernel` does."""
    agreed: set[str] = set()
    disputed: set[str] = set()
    for run in runs:
        said = {"mode": run.protocol.get("pairing"), **run.protocol}
        for key, value in run.settings.items():
            same = said.get(key.partition(".")[2], NotImplemented) == value
            (agreed if same else disputed).add(key)
    return agreed - disputed


def _strength_key(runs: list[Result]) -> str | None:
    """The model's argument that the protocol reports as its strength."""
    configured = [run for run in runs if run.settings and run.strength is not None]
    if not configured:
        return None
    own = [key for key in configured[0].settings if key.startswith("model.")]
    varied = own if len({_text(run.strength) for run in configured}) > 1 else []
    for key in (*_STRENGTHS, *varied):
        if all(run.settings.get(key) == run.strength for run in configured):
            return key
    return None


def _varying(runs: list[Result], traits: dict[str, Settings]) -> list[str]:
    """The keys on which some two runs disagree.

    That one method lacks another's argument is no disagreement.
    """
    distinct = {(run.method, repr(traits[run.name])): traits[run.name] for run in runs}
    varying = []
    for key in sorted(set().union(*distinct.values())):
        holders = {method for (method, _), own in distinct.items() if key in own}
        values = {
            repr(own.get(key))
            for (method, _), own in distinct.items()
            if method in holders or not key.startswith("model.")
        }
        if len(values) > 1:
            varying.append(key)
    return varying


def _distinct(runs: list[Result]) -> list[Result]:
    """Count a seed once; a repeat adds only the scores that the first lacks."""
    merged: dict[str, Result] = {}
    for run in runs:
        seed = run.protocol.get("seed")
        known = seed is not None and "method" in run.protocol
        key = repr((run.method, run.strength, run.sigma, seed) if known else run.name)
        first = merged.setdefault(key, run)
        if first is not run:
            merged[key] = replace(first, scores=run.scores | first.scores)
    return list(merged.values())


def _describe(traits: Settings, keys: list[str]) -> str:
    return ", ".join(f"{k}={_text(traits[k])}" for k in keys if traits.get(k) is not None)


def _sigmas(runs: list[Result]) -> frozenset[str]:
    return frozenset(_text(run.sigma) for run in runs)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return "none" if value is None else str(value)


def _group(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
