"""A paper's table of remedies: a row for each, over seeds of `audit` and `adapt`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables.values import natural_key
from lightning_corrdis.study.report.statistics import LEAK, Score, present
from lightning_corrdis.study.report.tables import score_cell

NONE = "No remedy"
REMEDIES = {
    "group_weights": "Group weights",
    "dfr": "DFR (Kirichenko et al., 2023)",
    "group_dro": "Group DRO (Sagawa et al., 2020)",
    "jtt": "JTT (Liu et al., 2021)",
    "afr": "AFR (Qiu et al., 2023)",
    "reweight": "Reweighting, by cross-validation",
    "erase": "LEACE (Belrose et al., 2023)",
    "linear": "Linear map (Träuble et al., 2021)",
    "mlp": "MLP map (Träuble et al., 2021)",
    "gp": "Gaussian process map",
    "unmix": "Unmixing",
}
_TITLES = {"worst_group": "Worst group", "balanced_accuracy": "Mean over groups"}
_TITLES["weighted_accuracy"] = "Mean as in training"


def outcomes(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each `pair`, `codes`, `remedy` and repeat, with the scores after that remedy.

    Its index is the run's. Only codes files count and, without an adaptation among them, only
    audits for a shortcut.
    """
    records = runs.record[runs.missing.isna() & runs.method.isna()].dropna()
    commands = records.map(lambda record: record.protocol.get("command"))
    asked = records.map(lambda record: bool(record.shortcuts)).astype(bool)
    chosen = commands.eq("adapt") | (commands.eq("audit") & (asked | commands.eq("adapt").any()))
    rows = [
        row | {"run": name} for name, record in records[chosen].items() for row in _stages(record)
    ]
    if not rows:
        return pd.DataFrame()
    found = pd.DataFrame(rows)
    # Every adaptation also holds the scores from before it, which count once.
    return (
        found.assign(codes=_repeats(found)).sort_values("is_before", kind="stable").set_index("run")
    )


def table(found: pd.DataFrame) -> pd.DataFrame:
    """The cells for one pair's `outcomes`."""
    found = found.drop_duplicates(["codes", "remedy", "repeat"]).assign(verdict=None, view=None)
    scores = [
        Score(f"{key}/{found.pair.iloc[0][0]}", title, "higher") for key, title in _TITLES.items()
    ]
    shown, order = present([*scores, LEAK], found), [NONE, *REMEDIES.values()]
    rows = [
        {"Codes": codes, "Method": remedy, "Seeds": str(len(seeds))}
        | {score.heading: score_cell(seeds.sort_values("seed"), score) for score in shown}
        for (codes, _, _, remedy), seeds in found.groupby(
            ["codes", found.method.map(order.index), found.remedy.map(natural_key), "remedy"]
        )
    ]
    return pd.DataFrame(rows)


def _repeats(found: pd.DataFrame) -> pd.Series:
    """A name that the files of one experiment's seeds share.

    Their paths differ only in numbers, and either call those seeds, or each file has its own seed.
    """
    names = found.source.str.replace(r"(?i)(?<=seed)[-_=]?\d+", "*", regex=True)
    family = found.source.str.replace(r"\d+", "*", regex=True)
    for (name, _), files in found.groupby([family, "encoder"]):
        if files.source.nunique() == files.seed.nunique() == files.repeat.nunique() > 1:
            names[files.index] = name
    return names


def _stages(record: Record) -> Iterator[dict[str, Any]]:
    protocol, made = record.protocol, record.protocol.get("adaptation", {})
    asked = [(entry["target"], entry["attribute"]) for entry in record.shortcuts]
    pair = made.get("pair") or protocol.get("pair") or next(iter(asked), None)
    if not pair or not isinstance(pair[0], str):
        return
    seed, source = made.get("seed", protocol.get("seed", 0)), str(protocol.get("source"))
    encoder = protocol.get("made_by", {})
    about = {"pair": tuple(pair), "source": source, "seed": seed, "repeat": (source, seed)}
    about["encoder"] = f"{encoder.get('encoder')} {encoder.get('layer')}"
    yield record.scores | about | {"method": NONE, "remedy": NONE, "is_before": bool(made)}
    for count in made.get("labels", ()):
        stage, method = f"adapted_{count}/", REMEDIES[made["maps"][0]]
        after = {k.removeprefix(stage): v for k, v in record.scores.items() if k.startswith(stage)}
        remedy = method if made.get("all_labels") else f"{method}, {count:,} labels"
        yield after | about | {"method": method, "remedy": remedy, "is_before": False}
