"""Träuble et al. (ICML 2021): the published figures, and fixed rules that judge the six findings.

`published.csv` has the paper's means at each σ, with the number of the table that each is from.
`section.txt.jinja` has each claim and its rule in words.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_corrdis.study.report.grouping import number, spelled
from lightning_corrdis.study.report.runs import pairs_of
from lightning_corrdis.study.report.statistics import SCORES, capped, centre, in_tables, is_leak

VARIANTS = {
    "A": ("shapes3d", [{"object_size", "azimuth"}]),
    "B": ("dsprites", [{"orientation", "position_x"}]),
    "C": ("mpi3d_real", [{"horizontal_axis", "vertical_axis"}]),
    "D": ("shapes3d", [{"object_color", "object_size"}]),
    "E": ("shapes3d", [{"object_color", "azimuth"}]),
    "dense": ("dsprites", [{"scale", "position_x"}]),  # Ours, so it has no published figures.
}
PROTOCOL = {
    "resolution": 64,
    "steps": 300_000,
    "batch_size": 64,
    "learning_rate": 1e-4,
    "network": "paper",
    "precision": 32,
    "train_rows": 10_000,
    "test_rows": 5_000,
    "trees": "sklearn",
}
MIN_SEEDS = 3
STRONG, WEAK = 0.4, 0.7
TOO_FEW = "too few runs"
_PUBLISHED = pd.read_csv(Path(__file__).with_name("published.csv"), index_col="key")
_UNFAIRNESS, _DCI = "unfairness/pair", "dci/disentanglement"
_ENTANGLEMENT: dict[str, Any] = {
    "the leak": ("leak/pair", "leak/median_other"),
    "the paper's score": ("entanglement/pair", "entanglement/median_other"),
}
_MEASURES: dict[Any, dict[str, Any]] = {
    3: {"unfairness": (_UNFAIRNESS,)},
    6: {"reconstruction": tuple(score.key for score in in_tables("errors"))},
}
"""The scores that judge the claims which are not about entanglement."""

Verdict = tuple[str, str] | None
"""Whether a claim held, and the figures that this rests on; `None` with too few runs."""


def variant_of(run: pd.Series) -> str | None:
    """The paper's variant that a run repeats, on its dataset or the rendered look-alike.

    A user's class is none of the paper's methods, whatever it is called.
    """
    run = run.dropna()
    methods = {"AdaGVAE"} if run.paired else set(_PUBLISHED.method)
    own = ("data.invert", "data.confounder", "data.table", "data.labelled", "init_from")
    if (
        run.get("method") not in methods
        or "." in run.get("config.model", "")
        or run.get("prior", "standard") != "standard"
        or run.get("pairing") == "listed"
        or any(run.get(f"config.{key}") for key in own)
    ):
        return None
    data = str(run.get("source")).removesuffix("_rendered"), [*map(set, pairs_of(run))]
    return next((name for name, theirs in VARIANTS.items() if theirs == data), None)


def published(run: pd.Series) -> pd.Series:
    """The figures that may stand beside a run, by key. Its σ must mean what theirs does."""
    if run.paired or run.get("kernel") != "band" or run.sigma not in _PUBLISHED:
        return pd.Series(dtype=float)
    theirs = (_PUBLISHED.variant == variant_of(run)) & _PUBLISHED.method.isin([run.method, "all"])
    return _PUBLISHED.loc[theirs, run.sigma].dropna()


def departures(runs: pd.DataFrame) -> pd.DataFrame:
    """The settings in which these runs of one variant differ from the paper's."""
    theirs = {"source": VARIANTS[str(variant_of(runs.iloc[0]))][0]} | PROTOCOL
    ours = runs.reindex(columns=list(theirs)).map(lambda own: spelled(own).removesuffix("-true"))
    rows = [[key, ", ".join(sorted(set(ours[key]))), str(theirs[key])] for key in theirs]
    return pd.DataFrame(rows, columns=["Setting", "Here", "Published"]).query("Here != Published")


def judge(runs: pd.DataFrame) -> pd.DataFrame:
    """A `verdict` and its `evidence` for each `claim`, `subject` and `measure` of a section."""
    rows = []
    for claim, subject, own, rule in _cases(runs):
        for measure, keys in _MEASURES.get(claim, _ENTANGLEMENT).items():
            verdict, evidence = rule(own, *keys) or (TOO_FEW, "")
            # A code that lacks a factor has no leak, which flatters the rest.
            if lacking := capped(own, keys[0]).isna().sum():
                evidence += f"; this score is missing in {lacking} of {len(own)} runs"
            rows.append((claim, subject, measure, verdict, evidence.lstrip("; ")))
    return pd.DataFrame(rows, columns=["claim", "subject", "measure", "verdict", "evidence"])


def _cases(runs: pd.DataFrame) -> Iterator[tuple[int, str, pd.DataFrame, Callable[..., Verdict]]]:
    """Each claim with a subject that it is about, that subject's runs, and the claim's rule."""
    labels = runs.groupby("recipe", sort=False)
    theirs = {label: own for label, own in labels if variant_of(own.iloc[0])}
    plain = {label: own for label, own in theirs.items() if not own.paired.any()}
    for label, own in plain.items():
        for claim, rule in (1, _rises), (2, _outdoes_global_scores), (3, _rises), (6, _unseen):
            yield claim, label, own, rule
        for sigma, seeds in own.groupby("sigma", observed=True):
            adapted = seeds.filter(regex="^adapted_100_").dropna(axis=1, how="all")
            stages = dict.fromkeys(key.partition("/")[0] for key in adapted)
            for stage in stages if number(sigma) <= STRONG else ():
                subject = f"{label}, {stage.removeprefix('adapted_100_')} map, σ = {sigma}"
                yield 4, subject, seeds, partial(_labels_remove_it, stage)
    for label, own in theirs.items():
        if plain and label not in plain:
            alone = max(plain, key=lambda name: len(plain[name]))
            yield 5, f"{label} against {alone}", pd.concat([plain[alone], own]), _pairs_remove_it


def _rises(runs: pd.DataFrame, key: str, *flat: str) -> Verdict:
    if not _spans(cells := _enough(runs, key, *flat)):
        return None
    pair = [own[key] for own in cells.values()]
    rise = centre(pair[0], key) - centre(pair[-1], key)
    turns = any(_clearly_above(weak, strong) for strong, weak in pairwise(pair))
    stays = all(np.ptp([centre(own[k], k) for own in cells.values()]) < rise / 2 for k in flat)
    return _verdict(rise > 0 and stays and not turns, _clearly_above(pair[0], pair[-1]), cells)


def _outdoes_global_scores(runs: pd.DataFrame, key: str, _: str) -> Verdict:
    if not _spans(cells := _enough(runs, key, _DCI)):
        return None
    keys = [key, _DCI, "mig", *(score.key for score in in_tables("standard"))]
    ends = [min(cells, key=number), max(cells, key=number)]
    strong, weak = (_by_seed(runs[runs.sigma == at], keys).loc[cells[at].index] for at in ends)
    known = (strong.count() >= MIN_SEEDS) & (weak.count() >= MIN_SEEDS)
    strong, weak = strong.loc[:, known], weak.loc[:, known]
    d = (strong.mean() - weak.mean()) / (((strong.var() + weak.var()) / 2) ** 0.5).clip(lower=1e-9)
    rise, fall = d[key], max(0, -d.drop(key).min())
    sizes = f"it rises by d = {rise:.1f}, and no global score falls by over d = {fall:.1f}"
    both = dict(zip(ends, (strong, weak), strict=True))
    return _verdict(rise > fall, _clearly_above(strong[key], weak[key]), both, sizes)


def _labels_remove_it(stage: str, runs: pd.DataFrame, key: str, rest: str) -> Verdict:
    for sigma, seeds in _enough(runs, key, f"{stage}/{key}", rest).items():
        # The same models are scored twice, so each run's own fall is what varies.
        fall = seeds[key] - seeds[f"{stage}/{key}"]
        share, said = _removed(centre(fall, key), centre(seeds[key] - seeds[rest], key))
        return _verdict(share > 1 / 2, fall.mean() > 2 * fall.sem(), {sigma: seeds}, said)
    return None


def _pairs_remove_it(runs: pd.DataFrame, key: str, rest: str) -> Verdict:
    keys = key, rest, _UNFAIRNESS
    alone, paired = _enough(runs[~runs.paired], *keys), _enough(runs[runs.paired], *keys)
    for sigma in (s for s in paired if s in alone and number(s) <= STRONG):
        before, after = alone[sigma], paired[sigma]
        fall = {name: centre(before[name], name) - centre(after[name], name) for name in keys}
        share, said = _removed(fall[key], centre(before[key] - before[rest], key))
        clear = all(_clearly_above(before[name], after[name]) for name in (key, _UNFAIRNESS))
        cells = {f"{sigma} without pairs": before, f"{sigma} with pairs": after}
        return _verdict(share > 3 / 4 and fall[_UNFAIRNESS] > 0, clear, cells, said)
    return None


def _unseen(runs: pd.DataFrame, *errors: str) -> Verdict:
    for sigma, seeds in _enough(runs, *errors).items():
        seen, unseen, blind = seeds.mean()
        return _verdict(unseen <= 2 * seen and unseen < blind / 2, True, {sigma: seeds})
    return None


def _verdict(holds: bool, clear: bool, cells: Mapping[str, pd.DataFrame], *more: str) -> Verdict:
    """The evidence is each score's centre in each of the cells that the rule read."""
    means = []
    for key, values in pd.concat(cells).items():
        cell = values.groupby(level=0, sort=False)
        digits = 2 if values.abs().max() >= 0.1 else 4
        spread = cell.std().map(f"sd {{:.{digits}f}}".format)
        if is_leak(key):
            spread = cell.agg(lambda leaks: f"{leaks.min():.2f} to {leaks.max():.2f}")
        figures = ", ".join(f"{v:.{digits}f} ({spread[at]})" for at, v in centre(cell, key).items())
        means.append(f"{SCORES[key].title if key in SCORES else 'With labels'} {figures}")
    counts = ", ".join(str(len(own)) for own in cells.values())
    evidence = "; ".join([*means, *more, f"at σ = {', '.join(cells)}, of {counts} seeds"])
    return "did not hold" if not holds else "held" if clear else "unclear", evidence


def _by_seed(runs: pd.DataFrame, keys: Iterable[str]) -> pd.DataFrame:
    """Each seed's scores over its strengths, which share their first weights and their batches."""
    return pd.DataFrame({key: centre(capped(runs, key).groupby(runs.seed), key) for key in keys})


def _enough(runs: pd.DataFrame, *keys: str) -> dict[str, pd.DataFrame]:
    """These scores of the seeds that have them all, at each σ where those are enough."""
    whole = runs[runs.reindex(columns=keys).notna().all(axis=1)].groupby("sigma", observed=True)
    cells = {sigma: _by_seed(own, keys) for sigma, own in whole if number(sigma) > 0}
    return {sigma: seeds for sigma, seeds in cells.items() if len(seeds) >= MIN_SEEDS}


def _spans(cells: dict[str, pd.DataFrame]) -> bool:
    return any(number(s) <= STRONG for s in cells) and any(number(s) >= WEAK for s in cells)


def _clearly_above(first: pd.Series, second: pd.Series) -> bool:
    return first.mean() - second.mean() > 2 * np.hypot(first.sem(), second.sem())


def _removed(fall: float, excess: float) -> tuple[float, str]:
    """The share of the pair's excess over the others that a remedy removes, and that in words."""
    if excess <= 0:
        return 0.0, "no excess to remove"
    return fall / excess, f"{fall / excess:.0%} of the excess removed"
