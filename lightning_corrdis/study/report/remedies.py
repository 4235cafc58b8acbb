"""A paper's table of remedies: a row for each, over seeds of `audit` and `adapt`."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from lightning_corrdis.io.record import Record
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
    # Every adaptation also holds the scores from before it, which count once.
    return pd.DataFrame(rows).sort_values("is_before", kind="stable").set_index("run")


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
        for (codes, _, remedy), seeds in found.groupby(
            ["codes", found.method.map(order.index), "remedy"]
        )
    ]
    return pd.DataFrame(rows)


def _stages(record: Record) -> Iterator[dict[str, Any]]:
    protocol, made = record.protocol, record.protocol.get("adaptation", {})
    asked = [(entry["target"], entry["attribute"]) for entry in record.shortcuts]
    pair = made.get("pair") or protocol.get("pair") or next(iter(asked), None)
    if not pair or not isinstance(pair[0], str):
        return
    seed, source = made.get("seed", protocol.get("seed", 0)), str(protocol.get("source"))
    # Files are repeats if their names differ only in the seed.
    unseeded = re.sub(rf"(?i)(?<=seed)[-_=]?\d+|(?<!\d)0*{seed}(?=\.\w+$)", "*", source)
    about = {"pair": tuple(pair), "codes": unseeded}
    about |= {"seed": seed, "repeat": (source, seed)}
    yield record.scores | about | {"method": NONE, "remedy": NONE, "is_before": bool(made)}
    for count in made.get("labels", ()):
        stage, method = f"adapted_{count}/", REMEDIES[made["maps"][0]]
        after = {k.removeprefix(stage): v for k, v in record.scores.items() if k.startswith(stage)}
        remedy = method if made.get("all_labels") else f"{method}, {count:,} labels"
        yield after | about | {"method": method, "remedy": remedy, "is_before": False}
