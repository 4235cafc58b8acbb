"""Sort runs into those that may be compared, and those that may be averaged.

The runs of a section share their data and their way of scoring, so they may stand side by side.
Those with one label in it share everything but σ and the seed. Only seeds are ever averaged.
"""

import hashlib
import math
from collections.abc import Iterable
from typing import Any

import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from lightning_corrdis.study.report.runs import ADAPTED

# A protocol also says what happened in a run, so only these parts of it tell runs apart.
_DATA = {"source", "fingerprint", "resolution", "pair", "kernel", "inverted", "continuous", "task"}
_DATA |= {"command", "scored_on", "train_rows", "test_rows", "trees", "trained_on", "view"}
_TRAINING = {"steps", "batch_size", "learning_rate", "precision", "network", "latent_count"}
_TRAINING |= {"prior", "pairing", "changed", "observed", "versions", "optimizer", "lr_scheduler"}
_TRAINING |= {"labelled"}
# Every key of a config does, but for axes, repeats, and what only decides which scores exist.
_FREE = {"seed_everything", "model", "model.latents", "trainer.max_steps", "data.mode"}
_FREE |= {"evaluation.extra", "evaluation.independent", "evaluation.metrics"}
_SUPERVISION = {"batch_size", "labelled", "observed", "changed", "image_pairs"}
"""The settings of `data` that change how a model trains, and not what it is scored on."""
_IN_TITLE = ["source", "pair", "kernel"]


def spelled(value: Any) -> str:
    """A setting as a reader would write it.

    >>> spelled([["size", "shape"], None])
    '[[size, shape], none]'
    """
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    return "none" if pd.isna(value) else str(value)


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


def by_section(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The finished runs by the title of their section, the largest first, with more columns.

    `setting` is a method's strength and any other of its arguments that the runs vary. `recipe` is
    the method with whatever else sets it apart, and `label` is both: `BetaVAE (4), steps=1000`.
    """
    runs = runs[runs.missing.isna() & ~runs.replaced]
    if runs.empty:
        return {}
    traits = _traits(runs)
    data = [key for key in traits if _is_of_the_data(key) and traits[key].nunique(dropna=False) > 1]
    rest = _described(traits, [key for key in data if key not in _IN_TITLE])
    titles = _joined(*(traits[key].fillna("") for key in _IN_TITLE), rest).replace("", "Runs")
    groups = sorted(runs.groupby(titles), key=lambda group: -len(group[1]))
    return {title: _labelled(own, traits.loc[own.index]) for title, own in groups}


def seeds_of(runs: pd.DataFrame, *more: str) -> DataFrameGroupBy:
    """A section's runs in groups that differ only in their seed, by σ and then by label."""
    return runs.groupby(["sigma", "label", *more], observed=True)


def by_remedy(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each run and `remedy`, whose scores have plain keys. The first remedy is "none".

    A seed on which a remedy failed keeps its row, so that a mean can say what it leaves out.
    """
    columns: dict[tuple[str, int], dict[str, str]] = {}
    for match in filter(None, map(ADAPTED.fullmatch, runs.columns)):
        columns.setdefault((match["map"], int(match["budget"])), {})[match[0]] = match["key"]
    parts = []
    for kind, budget in sorted(columns, key=lambda remedy: (remedy[0] != "linear", remedy)):
        after = runs[list(columns[kind, budget])].rename(columns=columns[kind, budget])
        tried = after.notna().any(axis=1).groupby(seeds_of(runs).ngroup()).transform("any")
        own = runs.loc[tried, ["sigma", "label", "seed"]].join(after)
        parts.append(own.assign(remedy=f"{kind}, {budget} labels", budget=budget))
    before = runs[runs.index.isin([name for part in parts for name in part.index])]
    rows = pd.concat([before.assign(remedy="none", budget=0), *parts], ignore_index=True)
    return rows.assign(remedy=pd.Categorical(rows.remedy, rows.remedy.unique()))


def _traits(runs: pd.DataFrame) -> pd.DataFrame:
    """All that is known of how each run was made, but for its method, strength, σ and seed."""
    described = runs.select_dtypes(exclude=float)
    rows = [_traits_of(run) for run in described.to_dict("records")]
    traits = pd.DataFrame(rows, runs.index, dtype=object)
    optional = ["resolution", "fingerprint", "view", "model.code"]
    traits = traits.reindex(columns=sorted({*traits, *_IN_TITLE, *optional})).astype(object)
    method, data = runs.method.map(spelled), _described(traits, ["source", "resolution"])
    # Not every run records these, so they part runs only where two disagree.
    for key, alike in ("fingerprint", data), ("view", data), ("model.code", method):
        traits[key] = traits[key].where(traits[key].groupby(alike).transform("nunique") > 1)
    strength = pd.Series(map(spelled, runs.strength), runs.index)
    for key in traits.filter(regex=r"^model\."):
        is_strength = (traits[key] == strength).groupby(method).transform("all")
        traits[key] = traits[key].mask(is_strength)
    return traits


def _traits_of(run: dict[str, Any]) -> dict[str, str]:
    run = {key: v for key, v in run.items() if isinstance(v, list) or pd.notna(v)}
    traits = {key: v for key, v in run.items() if key.partition(".")[0] in _DATA | _TRAINING}
    if "stopped_early" in run or "stopped_by_trainer" in run:
        traits["steps"] = run.get("max_steps")
    if "method" not in run:
        traits.pop("source", None)
    free = _FREE | ({"model.variant"} if "DIPVAE-" in run.get("method", "") else set())
    free |= {"model.independence"} if "ConditionalMI" in run.get("method", "") else set()
    for column, value in run.items():
        key = column.removeprefix("config.")
        repeats = traits.get(key.partition(".")[2]) == value
        is_width = isinstance(value, list) or number(value) >= 0
        is_axis = key.startswith("adaptation.") or (key == "data.sigma" and is_width)
        if key != column and not (repeats or is_axis or key in free):
            traits[key] = value
    if module := run.get("config.model", "").rpartition(".")[0]:
        traits["model.module"] = module  # Two files may each hold a class of one name.
    if code := sorted(item for item in run.items() if item[0].startswith("code.")):
        traits["model.code"] = hashlib.sha256(repr(code).encode()).hexdigest()[:6]
    if run["stale"]:
        traits["stale"] = "yes"
    return {key: spelled(value) for key, value in traits.items()}


def _is_of_the_data(key: str) -> bool:
    section, _, name = key.partition(".")
    return section in {*_DATA, "evaluation"} or (
        section == "data" and name not in {"", *_SUPERVISION}
    )


def _labelled(runs: pd.DataFrame, traits: pd.DataFrame) -> pd.DataFrame:
    """Name the runs of one section, and count a seed once. A repeat adds only missing scores."""
    method = runs.method.fillna("codes").map(str)
    paired = runs.pairing.notna()
    # A label names what sets runs apart from their own kind and, with pairs, from the rest too.
    shown = pd.DataFrame(False, traits.index, traits.columns)
    for _, kind in traits.groupby(paired):
        shown.loc[kind.index, _varying(kind, method)] = True
    implied = ("data", "batch_size", "changed")
    shown.loc[paired, [key for key in _varying(traits, method) if key not in implied]] = True
    traits = traits.where(shown)

    arguments = [key for key in traits if key.startswith("model.")]
    strength = pd.Series(["" if pd.isna(s) else str(s) for s in runs.strength], runs.index)
    setting = _joined(strength, _described(traits, arguments))
    # Nothing says how the codes of a file were made, so no two audits are averaged.
    setting = setting.where(runs.method.notna(), runs.index)
    training = _described(traits, traits.columns.drop(arguments))
    recipe = _joined(method, training)
    label = _joined(method + setting.map(lambda text: text and f" ({text})"), training)

    def place(run: str) -> tuple[Any, ...]:
        words = setting[run].replace("=", ", ").split(", ")
        return paired[run], recipe[run], [*map(order, words)], order(runs.seed[run])

    ordered = sorted(runs.index, key=place)
    sigma = pd.Series(map(spelled, runs.sigma), runs.index)
    runs = runs.assign(
        setting=setting,
        recipe=recipe,
        label=pd.Categorical(label, label[ordered].unique()),
        sigma=pd.Categorical(sigma, sorted(set(sigma), key=order)),
        paired=paired,
    ).loc[ordered]
    same = [runs.label, runs.sigma, runs.seed.map(spelled)]
    results = runs[[*runs.select_dtypes(float), *runs.filter(regex="verdict$")]]
    merged = results.groupby(same, observed=True).transform("first")
    first = runs.groupby(same, observed=True).cumcount() == 0
    return runs.drop(columns=results.columns).join(merged)[first].copy()


def _varying(traits: pd.DataFrame, method: pd.Series) -> list[str]:
    """The keys on which two runs disagree. To lack another method's argument is not to disagree."""
    takes = traits.notna().groupby(method).transform("any")
    return [
        key
        for key, values in traits.items()
        if (values[takes[key]] if key.startswith("model.") else values).nunique(dropna=False) > 1
    ]


def _described(traits: pd.DataFrame, keys: Iterable[str]) -> pd.Series:
    """Each run's values of these keys, as in `steps=50, prior=flow`."""
    rows = traits[list(keys)].to_numpy()
    names = [key.removeprefix("model.") for key in keys]
    pairs = (zip(names, row, strict=True) for row in rows)
    texts = [", ".join(f"{name}={v}" for name, v in own if pd.notna(v)) for own in pairs]
    return pd.Series(texts, traits.index)


def _joined(*parts: pd.Series) -> pd.Series:
    return pd.Series(
        [", ".join(filter(None, own)) for own in zip(*parts, strict=True)], parts[0].index
    )
