"""Träuble et al. (ICML 2021): the published figures, and fixed rules that judge the six findings.

`published.csv` has the paper's means at each σ, with the number of the table that each is from.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import resources
from itertools import pairwise

import numpy as np
import pandas as pd

from lightning_corrdis.study.report import scores
from lightning_corrdis.study.report.grouping import number
from lightning_corrdis.study.report.runs import pairs_of
from lightning_corrdis.study.report.scores import DCI, MIG, UNFAIRNESS
from lightning_corrdis.study.report.statistics import capped

VARIANTS = {
    "A": ("shapes3d", [{"object_size", "azimuth"}]),
    "B": ("dsprites", [{"orientation", "position_x"}]),
    "C": ("mpi3d_real", [{"horizontal_axis", "vertical_axis"}]),
    "D": ("shapes3d", [{"object_color", "object_size"}]),
    "E": ("shapes3d", [{"object_color", "azimuth"}]),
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
CLAIMS = {
    1: "The pair's entanglement rises as σ falls, while the other pairs' stays flat",
    2: "Global scores show that less clearly than a pairwise score",
    3: "The pair's unfairness rises with the correlation",
    4: "100 labels remove most of the entanglement",
    5: "Weak supervision removes it with no labels, and lowers the unfairness",
    6: "Models still reconstruct combinations that they never saw",
}
RULES = {
    1: "The pair's score is clearly higher at the smallest σ than at the largest, no step towards "
    "a smaller σ clearly lowers it, and the others' means span less than half of that rise.",
    2: "Between the same two σ, the pair's score rises, and by more standard deviations (Cohen's "
    "d) than any global score falls. It is unclear unless the pair's rise is clear.",
    3: "The pair's unfairness is clearly higher at the smallest σ than at the largest, and no step "
    "towards a smaller σ clearly lowers it.",
    4: "For each map and each strong σ: the pair's score clearly falls, by more than half of "
    "its excess over the other pairs.",
    5: "At the smallest σ that both have, against the unsupervised method with the most runs: the "
    "pair's score is clearly lower, by more than three quarters of that method's excess over the "
    "other pairs, and the pair's unfairness is clearly lower.",
    6: "At the smallest σ with unseen combinations, their error is at most twice that on seen "
    "ones, and under half of the mean image's. It needs evaluation.extra [ood].",
}
MIN_SEEDS = 3
STRONG, WEAK = 0.4, 0.7
TOO_FEW = "too few runs"
_MEASURES = {
    "the leak": (scores.LEAK.key, scores.LEAK_OTHERS.key),
    "the paper's score": (scores.PAPER.key, scores.PAPER_OTHERS.key),
}

Verdict = tuple[str, str] | None
"""Whether a claim held, and the figures that this rests on; `None` with too few runs."""


def variant_of(run: pd.Series) -> str | None:
    """The paper's variant that a run repeats, on its dataset or the rendered look-alike.

    A user's class is none of the paper's methods, whatever it is called.
    """
    run = run.dropna()
    methods = {"AdaGVAE"} if run.paired else set(_published().method)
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
    figures = _published()
    if run.paired or run.get("kernel") != "band" or run.sigma not in figures:
        return pd.Series(dtype=float)
    theirs = (figures.variant == variant_of(run)) & figures.method.isin([run.method, "all"])
    return figures.loc[theirs, run.sigma].dropna()


def judge(runs: pd.DataFrame) -> pd.DataFrame:
    """A `verdict` and its `evidence` for each `claim`, `subject` and `measure` of a section."""
    labels = runs.groupby("label", observed=True)
    theirs = {label: own for label, own in labels if variant_of(own.iloc[0])}
    plain = {label: own for label, own in theirs.items() if not own.paired.any()}
    rows: list[tuple[int, str, str, str, str]] = []
    for label, own in plain.items():
        rows += _by_both(1, label, own, _rises)
        rows += _by_both(2, label, own, _outdoes_global_scores)
        rows.append((3, label, "unfairness", *(_unfairness(own) or (TOO_FEW, ""))))
        for sigma, seeds in own.groupby("sigma", observed=True):
            adapted = seeds.filter(regex="^adapted_100_").dropna(axis=1, how="all")
            stages = dict.fromkeys(key.partition("/")[0] for key in adapted)
            for stage in stages if number(sigma) <= STRONG else ():
                subject = f"{label}, {stage.removeprefix('adapted_100_')} map, σ = {sigma}"
                rows += _by_both(4, subject, seeds, partial(_labels_remove_it, stage))
        rows.append((6, label, "reconstruction", *(_unseen(own) or (TOO_FEW, ""))))
    for label, own in theirs.items():
        if plain and label not in plain:
            alone = max(plain, key=lambda name: len(plain[name]))
            both = pd.concat([plain[alone], own])
            rows += _by_both(5, f"{label} against {alone}", both, _pairs_remove_it)
    return pd.DataFrame(rows, columns=["claim", "subject", "measure", "verdict", "evidence"])


@cache
def _published() -> pd.DataFrame:
    with (resources.files(__package__) / "published.csv").open() as file:
        return pd.read_csv(file, index_col="key")


def _by_both(
    claim: int, subject: str, runs: pd.DataFrame, rule: Callable[[pd.DataFrame, str, str], Verdict]
) -> Iterator[tuple[int, str, str, str, str]]:
    for measure, (key, others) in _MEASURES.items():
        verdict, evidence = rule(runs, key, others) or (TOO_FEW, "")
        # A code that lacks a factor has no leak, which flatters the mean of the rest.
        if lacking := capped(runs, key).isna().sum():
            evidence += f"; this score is missing in {lacking} of {len(runs)} runs"
        yield claim, subject, measure, verdict, evidence.lstrip("; ")


def _rises(runs: pd.DataFrame, key: str, rest: str) -> Verdict:
    if not _spans(cells := _enough(runs, key, rest)):
        return None
    pair, others = ([own[name] for own in cells.values()] for name in (key, rest))
    flat = np.ptp([own.mean() for own in others]) < (pair[0].mean() - pair[-1].mean()) / 2
    evidence = f"pair {_means(*pair)}; others {_means(*others)}; {_where(cells)}"
    return _verdict(_falls(pair) and flat, _clearly_above(pair[0], pair[-1]), evidence)


def _outdoes_global_scores(runs: pd.DataFrame, key: str, _: str) -> Verdict:
    if not _spans(cells := _enough(runs, key, DCI.key)):
        return None
    ends = {sigma: cells[sigma] for sigma in (min(cells, key=number), max(cells, key=number))}
    strong, weak = (own[key] for own in ends.values())
    rise, falls = _cohens_d(strong, weak), [0.0]
    evidence = f"pair {_means(strong, weak)}, d = {rise:.1f}; "
    for score in (DCI, MIG, *scores.STANDARD):
        low, high = (capped(runs, score.key)[own.index].dropna() for own in ends.values())
        if min(len(low), len(high)) >= MIN_SEEDS:
            falls.append(_cohens_d(high, low))
            evidence += f"{score.title} {_means(low, high)}, d = {falls[-1]:.1f}; "
    return _verdict(rise > max(falls), _clearly_above(strong, weak), evidence + _where(ends))


def _unfairness(runs: pd.DataFrame) -> Verdict:
    if not _spans(cells := _enough(runs, UNFAIRNESS.key)):
        return None
    pair = [own[UNFAIRNESS.key] for own in cells.values()]
    evidence = f"{_means(*pair)}; {_where(cells)}"
    return _verdict(_falls(pair), _clearly_above(pair[0], pair[-1]), evidence)


def _labels_remove_it(stage: str, runs: pd.DataFrame, key: str, rest: str) -> Verdict:
    for seeds in _enough(runs, key, f"{stage}/{key}", rest).values():
        before, after, others = (values for _, values in seeds.items())
        share, evidence = _removed(before, after, others)
        # The same models are scored twice, so each run's own fall is what varies.
        clear = (before - after).mean() > 2 * (before - after).sem()
        return _verdict(share > 1 / 2, clear, f"{evidence}; {len(seeds)} of {len(runs)} seeds")
    return None


def _pairs_remove_it(runs: pd.DataFrame, key: str, rest: str) -> Verdict:
    unfair = UNFAIRNESS.key
    alone, paired = (_enough(runs[mask], key, rest, unfair) for mask in (~runs.paired, runs.paired))
    sigma = next((s for s in paired if s in alone and number(s) <= STRONG), None)
    if sigma is None:
        return None
    before, after = alone[sigma], paired[sigma]
    share, evidence = _removed(before[key], after[key], before[rest])
    return _verdict(
        share > 3 / 4 and after[unfair].mean() < before[unfair].mean(),
        all(_clearly_above(before[name], after[name]) for name in (key, unfair)),
        f"{evidence}; unfairness {_means(before[unfair])} to {_means(after[unfair])}; at "
        f"σ = {sigma} with {len(before)} seeds without pairs and {len(after)} with",
    )


def _unseen(runs: pd.DataFrame) -> Verdict:
    for sigma, seeds in _enough(runs, *(score.key for score in scores.ERRORS)).items():
        seen, unseen, blind = (values for _, values in seeds.items())
        holds = unseen.mean() <= 2 * seen.mean() and unseen.mean() < blind.mean() / 2
        evidence = f"error unseen {_means(unseen)}, seen {_means(seen)}, mean image {_means(blind)}"
        return _verdict(holds, True, f"{evidence}; {_where({sigma: seeds})}")
    return None


def _verdict(holds: bool, clear: bool, evidence: str) -> Verdict:
    return "did not hold" if not holds else "held" if clear else "unclear", evidence


def _enough(runs: pd.DataFrame, *keys: str) -> dict[str, pd.DataFrame]:
    """These scores of the runs that have them all, at each σ where those are enough seeds."""
    complete = pd.DataFrame({key: capped(runs, key) for key in keys}).dropna()
    cells = complete.groupby(runs.sigma, observed=True)
    return {sigma: own for sigma, own in cells if number(sigma) > 0 and len(own) >= MIN_SEEDS}


def _spans(cells: dict[str, pd.DataFrame]) -> bool:
    return any(number(s) <= STRONG for s in cells) and any(number(s) >= WEAK for s in cells)


def _falls(steps: list[pd.Series]) -> bool:
    turns = any(_clearly_above(weak, strong) for strong, weak in pairwise(steps))
    return steps[0].mean() > steps[-1].mean() and not turns


def _clearly_above(first: pd.Series, second: pd.Series) -> bool:
    return first.mean() - second.mean() > 2 * np.hypot(first.sem(), second.sem())


def _cohens_d(first: pd.Series, second: pd.Series) -> float:
    return (first.mean() - second.mean()) / max(np.sqrt((first.var() + second.var()) / 2), 1e-9)


def _removed(before: pd.Series, after: pd.Series, others: pd.Series) -> tuple[float, str]:
    """The share of the pair's excess over the others that a remedy removes, and that in words."""
    figures = f"pair {_means(before)} to {_means(after)}; others {_means(others)}"
    if before.mean() <= others.mean():
        return 0.0, f"{figures}; no excess to remove"
    share = (before.mean() - after.mean()) / (before.mean() - others.mean())
    return share, f"{figures}; {share:.0%} of the excess removed"


def _means(*groups: pd.Series) -> str:
    digits = 2 if max(abs(own.mean()) for own in groups) >= 0.1 else 4
    return ", ".join(f"{own.mean():.{digits}f} (sd {own.std():.{digits}f})" for own in groups)


def _where(cells: dict[str, pd.DataFrame]) -> str:
    counts = ", ".join(str(len(own)) for own in cells.values())
    return f"at σ = {', '.join(cells)} with {counts} seeds"
