"""Sort runs into those that may be compared, and those that may be averaged.

A `Cohort` shares its data and its way of scoring, so its runs may stand side by side. A `Series`
shares everything but σ and the seed. Only seeds are ever averaged.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lightning_corrdis.io.origins import CODE
from lightning_corrdis.study.report.results import RunRecord, spelled
from lightning_corrdis.study.settings import Settings, is_number

T = TypeVar("T")

# A protocol also says what happened in a run, so only these parts of it tell runs apart.
_DATA = {"source", "fingerprint", "resolution", "pair", "kernel", "inverted", "continuous", "task"}
_DATA |= {"command", "scored_on", "train_rows", "test_rows", "trees", "trained_on", "view"}
_TRAINING = {"steps", "batch_size", "learning_rate", "precision", "network", "latent_count"}
_TRAINING |= {"prior", "pairing", "changed", "observed", "versions", "optimizer", "lr_scheduler"}
_TRAINING |= {"labelled"}
# Every key of a config does, but for axes, repeats, and what only decides which scores exist.
_FREE = {"seed_everything", "model", "model.latents", "trainer.max_steps", "data.mode"}
_FREE |= {"evaluation.extra", "evaluation.independent", "evaluation.metrics"}
_DATA_FOR_TRAINING = ("data.batch_size", "data.labelled", "data.observed")
_WITH_PAIRS = {"data", "batch_size", "changed"}
_NAMED = ("source", "pair", "kernel")


@dataclass(frozen=True, eq=False)
class Series:
    """Runs that differ only in σ and the seed.

    Attributes:
        setting: The method's strength, and any other of its arguments that the runs vary.
        training: What else sets it apart in its cohort, such as its prior or its steps.
    """

    method: str
    setting: str
    training: str
    runs: list[RunRecord]

    @property
    def label(self) -> str:
        """Such as `BetaVAE (4), steps=1000`."""
        return _joined(self.method + (f" ({self.setting})" if self.setting else ""), self.training)

    @property
    def recipe(self) -> str:
        """The label without the setting, which the series of one sweep share."""
        return _joined(self.method, self.training)

    @property
    def by_sigma(self) -> dict[str, list[RunRecord]]:
        """Its runs at each σ, from the strongest correlation to none."""
        groups = grouped(self.runs, lambda run: run.sigma)
        return {sigma: groups[sigma] for sigma in sorted(groups, key=order)}


@dataclass(frozen=True, eq=False)
class Cohort:
    """Runs on the same data, scored in the same way.

    Attributes:
        repeats: The number of runs that repeat another, seed and all, and so count once.
    """

    label: str
    series: list[Series]
    repeats: int

    @property
    def runs(self) -> list[RunRecord]:
        """All its distinct runs."""
        return [run for series in self.series for run in series.runs]


def number(value: Any) -> float:
    """A σ, a strength or a seed as a number; NaN where it is none."""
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


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    """The items by their key, in the order in which they come."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def at_each_sigma(compared: Iterable[Series]) -> dict[str, dict[Series, list[RunRecord]]]:
    """For each σ in order, the series that have runs there, with those runs."""
    found: dict[str, dict[Series, list[RunRecord]]] = defaultdict(dict)
    for series in compared:
        for sigma, runs in series.by_sigma.items():
            found[sigma][series] = runs
    return {sigma: found[sigma] for sigma in sorted(found, key=order)}


def cohorts(results: Sequence[RunRecord]) -> list[Cohort]:
    """Sort the finished runs that nothing has replaced, the largest cohort first."""
    runs = [run for run in results if run.finished and not run.replaced]
    traits: dict[str, Settings] = {}
    for same in grouped(runs, lambda run: run.method).values():
        strengths = _strength_keys(same)
        traits |= {run.name: _traits(run, strengths) for run in same}
        versions = {run.name: _code_version(run) for run in same}
        if len(set(versions.values()) - {None}) > 1:
            for name, version in versions.items():
                traits[name]["model.code"] = version
    # The first release recorded neither of these, so they part runs only where two disagree.
    for alike in grouped(
        traits.values(), lambda own: _describe(own, ["source", "resolution"])
    ).values():
        for key in ("fingerprint", "view"):
            if len({own.get(key) for own in alike} - {None}) < 2:
                for own in alike:
                    own.pop(key, None)
    # That a run without pairs lacks a setting of pairs makes its data no different.
    unpaired = {key for run in runs if not run.paired for key in traits[run.name]}
    keys = [
        key
        for key in _varying(runs, traits)
        if key.partition(".")[0] in {*_DATA, "evaluation"}
        or (key.startswith("data.") and key in unpaired and not key.startswith(_DATA_FOR_TRAINING))
    ]
    groups = grouped(runs, lambda run: _describe(traits[run.name], keys))
    found = [_cohort(same, traits, keys) for same in groups.values()]
    return sorted(found, key=lambda cohort: (-len(cohort.runs), cohort.label))


def _cohort(runs: list[RunRecord], traits: dict[str, Settings], apart: list[str]) -> Cohort:
    keys = _varying(runs, traits)
    # A label names what sets a series apart from its own kind, and with pairs, from the rest too.
    kinds = grouped(runs, lambda run: run.paired)
    shown = {paired: set(_varying(kind, traits)) for paired, kind in kinds.items()}
    shown[True] = shown.get(True, set()) | (set(keys) - _WITH_PAIRS)

    def names(run: RunRecord) -> tuple[str, str, str]:
        own, differing = traits[run.name], sorted(shown[run.paired])
        arguments = _describe(own, [key for key in differing if key.startswith("model.")])
        training = _describe(own, [key for key in differing if not key.startswith("model.")])
        strength = "" if run.strength is None else str(run.strength)
        # Nothing says how the codes of a file were made, so no two audits are averaged.
        setting = _joined(strength, arguments) if "method" in run.protocol else run.name
        return run.method, setting, training

    series = [
        Series(method, setting, training, _distinct(same))
        for (method, setting, training), same in grouped(runs, names).items()
    ]
    series.sort(key=lambda s: (s.runs[0].paired, s.recipe, _place(s.setting)))
    first = traits[runs[0].name]
    named = [spelled(first[key]) for key in _NAMED if first.get(key)]
    label = _joined(*named, _describe(first, [key for key in apart if key not in _NAMED]))
    return Cohort(label or "Runs", series, len(runs) - sum(len(s.runs) for s in series))


def _traits(run: RunRecord, strengths: set[str]) -> Settings:
    """All that is known of how a run was made, but for its method, strength, σ and seed."""
    known = _DATA | _TRAINING
    traits = {key: value for key, value in run.protocol.items() if key.partition(".")[0] in known}
    if "stopped_early" in run.protocol or "stopped_by_trainer" in run.protocol:
        most = run.protocol.get("max_steps")
        traits["steps"] = None if most == -1 else most
    if "method" not in run.protocol:
        traits.pop("source", None)
    free = _FREE | strengths | ({"model.variant"} if "DIPVAE-" in run.method else set())
    for key, value in run.settings.items():
        repeats = traits.get(key.partition(".")[2], NotImplemented) == value
        is_axis = key.startswith("adaptation.") or (key == "data.sigma" and is_number(value))
        if not (repeats or is_axis or key in free):
            traits[key] = value
    if module := str(run.settings.get("model")).rpartition(".")[0]:
        traits["model.module"] = module  # Two files may each hold a class of one name.
    return traits | ({"stale": "yes"} if run.stale else {})


def _code_version(run: RunRecord) -> str | None:
    """A short name for the user's code that trained a run, where it was recorded."""
    code = sorted(item for item in run.protocol.items() if item[0].startswith(f"{CODE}."))
    return hashlib.sha256(repr(code).encode()).hexdigest()[:6] if code else None


def _strength_keys(runs: list[RunRecord]) -> set[str]:
    """The arguments of one method that only repeat its strength."""
    configured = [run for run in runs if run.settings and run.strength is not None]
    own = {key for run in configured[:1] for key in run.settings if key.startswith("model.")}
    return {key for key in own if all(run.settings.get(key) == run.strength for run in configured)}


def _varying(runs: list[RunRecord], traits: dict[str, Settings]) -> list[str]:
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


def _distinct(runs: list[RunRecord]) -> list[RunRecord]:
    """Count a seed once at each σ; a repeat adds only the scores that the first lacks."""
    merged: dict[tuple[str, Any], RunRecord] = {}
    for run in sorted(runs, key=lambda run: order(run.seed)):
        first = merged.setdefault((run.sigma, run.seed), run)
        if first is not run:
            merged[run.sigma, run.seed] = replace(first, scores=run.scores | first.scores)
    return list(merged.values())


def _place(setting: str) -> list[tuple[bool, float, str]]:
    return [order(word) for word in setting.replace("=", ", ").split(", ")]


def _describe(traits: Settings, keys: list[str]) -> str:
    held = [key for key in keys if traits.get(key) is not None]
    return _joined(*(f"{key.removeprefix('model.')}={spelled(traits[key])}" for key in held))


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))
