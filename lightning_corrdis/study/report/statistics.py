"""The scores that a report compares, and what seeds can show of them: means, differences, picks.

`scores.csv` names the scores, and says which table each belongs to.
"""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.schema import SHIFTS
from lightning_corrdis.study.report.grouping import order, seeds_of
from lightning_corrdis.study.report.runs import pairs_of

ALPHA = 0.05
FEWEST_SEEDS = 5
"""For an interval or a test. A run tends to end in one of a few solutions. With fewer seeds, all of
one method's too often end in one and all of the other's in another, which looks like certainty."""
LARGEST_LEAK = 3.0
"""A leak is a ratio with no upper bound, so one run could decide a test. Past this it counts as
this: the latent then owes nine tenths of its movement to the other factor."""
READ_OUTS = {"shift": "Frozen accuracy", "heads": "Accuracy of its own heads"}
"""By the start of their keys, the read-outs that are tested as the correlation turns."""
_UDR_ROWS = 1_000


class Score(NamedTuple):
    """A score's key, its name, whether "lower" or "higher" is better, and its decimal places."""

    key: str
    title: str
    better: str = ""
    digits: int = 2

    @property
    def heading(self) -> str:
        """The name, with an arrow that points the better way."""
        return self.title + {"lower": " ↓", "higher": " ↑", "": ""}[self.better]


_NAMED = pd.read_csv(Path(__file__).with_name("scores.csv"), index_col="table", na_filter=False)
SCORES = {row.key: Score(*row) for row in _NAMED.itertuples(index=False)}
LEAK, PAPER, UDR = SCORES["leak/pair"], SCORES["entanglement/pair"], Score("udr", "UDR", "higher")


def in_tables(*names: str) -> list[Score]:
    """The scores of these tables."""
    return [SCORES[key] for key in _NAMED.key[_NAMED.index.isin(names)]]


def present(scores: Iterable[Score], runs: pd.DataFrame) -> list[Score]:
    """The scores that any of these runs has. A leak that every run lacks is still worth seeing."""
    held = set(runs.select_dtypes(float).dropna(axis=1, how="all"))
    if runs.verdict.notna().any() and "wide" not in set(runs["view"]):
        held.add(LEAK.key)
    return [score for score in scores if score.key in held]


def of_each_factor(runs: pd.DataFrame, prefix: str, title: str) -> list[Score]:
    """A score such as `worst_group/size` for each factor of a section's pairs."""
    names = dict.fromkeys(name for pair in pairs_of(runs.iloc[0]) for name in pair)
    return [Score(f"{prefix}/{name}", f"{title}, {name}", "higher") for name in names]


def of_the_pair(runs: pd.DataFrame) -> list[Score]:
    """The scores of a section's pair, led by the one that gives the verdict."""
    first = SCORES["angle/pair"] if "wide" in set(runs["view"]) else LEAK
    return [first, *in_tables("pair")[1:], *of_each_factor(runs, "worst_group", "Worst group")]


def under_shift(runs: pd.DataFrame, kind: str) -> list[Score]:
    """The frozen read-out's accuracy for each factor of the pair, under each correlation."""
    each = (of_each_factor(runs, f"{kind}/{shift}", shift.capitalize()) for shift in SHIFTS)
    return present((score for scores in zip(*each, strict=True) for score in scores), runs)


def find_score(name: str, sections: Iterable[pd.DataFrame]) -> Score:
    """The score with this key or title, in any letter case, which some run must have."""
    for runs in sections:
        known = [*of_the_pair(runs), *SCORES.values(), Score(name, name, digits=3)]
        for score in present(known, runs):
            if name.casefold() in (score.key.casefold(), score.title.casefold()):
                return score
    raise CorrdisError(f"no run has the score {name!r}: give a key of scores.json, such as mig")


def capped(runs: pd.DataFrame, key: str) -> pd.Series:
    """A score of each run as it counts in differences and charts; NaN where a run lacks it."""
    values = runs[key] if key in runs else pd.Series(math.nan, runs.index)
    return values.clip(upper=LARGEST_LEAK) if is_leak(key) else values


def is_leak(key: str) -> bool:
    """Whether a score is summarised by its median, since seeds fall into two clusters of leaks."""
    return "leak/" in key


def centre(values: Any, key: str) -> Any:
    """The median of a leak's values, and the mean of any other score's. They may be grouped."""
    return values.median() if is_leak(key) else values.mean()


def margin(values: pd.Series) -> float:
    """Half the width of Student's 95% interval for the mean; NaN with too few seeds.

    >>> round(margin(pd.Series([1, 2, 3, 4, 5])), 2), margin(pd.Series([1, 2]))
    (1.96, nan)
    """
    if values.count() < FEWEST_SEEDS:
        return math.nan
    return float(stats.t.ppf(1 - ALPHA / 2, values.count() - 1) * values.sem())


def differences(runs: pd.DataFrame, baseline: str, scores: Sequence[Score]) -> Iterator[dict]:
    """At each σ, every other label's scores less those of each label that `baseline` names.

    Their `values` are by seed, for the seeds at which both have the score.
    """
    for sigma, own in runs.groupby("sigma", observed=True):
        labels = {label: of.set_index("seed") for label, of in own.groupby("label", observed=True)}
        named = [label for label, of in labels.items() if answers_to(of.iloc[0], baseline)]
        for base, label in ((b, other) for b in named for other in labels if other not in named):
            same_likelihood = _likelihood(labels[label]) == _likelihood(labels[base])
            for score in scores:
                ours, theirs = (capped(labels[name], score.key).dropna() for name in (label, base))
                comparable = same_likelihood or not score.key.startswith("validation/")
                if comparable and not (ours.empty and theirs.empty):
                    names = {"sigma": sigma, "label": label, "baseline": base, "score": score}
                    yield names | {"values": (ours - theirs).dropna()}


def answers_to(run: pd.Series, name: str) -> bool:
    """Whether `name` is a run's method, class path or label, whatever the spaces and case."""
    short = f"{run.method}({run.setting})"
    names = (name, run.method, run.get("config.model"), run.recipe, run.label, short)
    wanted, *own = ("".join(str(text).casefold().split()) for text in names)
    return wanted in own


def corrected_p(paired: pd.Series) -> pd.Series:
    """The p-value of each difference that has enough seeds, corrected for how many those are."""
    tested = paired[paired.map(len) >= FEWEST_SEEDS]
    return pd.Series(holm([p_value(values.to_numpy()) for values in tested]), tested.index)


def p_value(paired: ArrayLike) -> FloatArray:
    """The two-sided paired t-test on differences (..., seeds). No difference at all gives 1."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nan_to_num(stats.ttest_1samp(paired, 0, axis=-1).pvalue, nan=1)


def holm(p: ArrayLike) -> FloatArray:
    """Holm's correction along the last axis, which bounds the chance of any false difference.

    >>> holm([0.01, 0.04, 0.03]).tolist()
    [0.03, 0.06, 0.06]
    """
    ranks = np.argsort(p, axis=-1)
    scaled = np.sort(p, axis=-1) * np.arange(ranks.shape[-1], 0, -1)
    rising = np.maximum.accumulate(scaled, axis=-1).clip(max=1)
    return np.take_along_axis(rising, np.argsort(ranks, axis=-1), axis=-1)


def pick_settings(
    runs: pd.DataFrame, by: Score, count: int, root: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Pick one setting for each recipe and σ on the `count` lowest seeds, if any has two.

    Returns:
        The runs that are left to report, and each setting's `merit`, whether it was `picked`, and
        on which `seeds`. Every method gives those up, so that the rest can be paired.
    """
    if not by.better:
        raise CorrdisError(f"more of {by.key!r} may be better or worse: --pick udr, leak or elbo")
    if count < (fewest := 2 if by == UDR else 1):
        raise CorrdisError(f"{by.title} cannot pick on so few seeds: give --pick-seeds {fewest}")
    rivals = runs.groupby(["sigma", "recipe"], observed=True).label.transform("nunique") > 1
    rivals &= runs.method.notna()
    if not rivals.any():
        return runs, pd.DataFrame()
    seeds = sorted(runs.seed.unique(), key=order)[:count]
    if (picking := runs.seed.isin(seeds)).all():
        raise CorrdisError("no seed is left to report on: train more, or lower --pick-seeds")

    def merit(own: pd.DataFrame) -> float:
        if len(own := own[picking[own.index]]) < count:
            return math.nan
        return _udr(own, root) if by == UDR else capped(own, by.key).mean(skipna=False)

    merits = {key: merit(own) for key, own in seeds_of(runs[rivals], "recipe")}
    settings = pd.Series(merits, name="merit").rename_axis(["sigma", "label", "recipe"]).to_frame()
    ranks = settings.merit.groupby(["sigma", "recipe"]).rank("first", by.better == "lower")
    lost = pd.MultiIndex.from_frame(runs[settings.index.names]).isin(ranks.index[ranks != 1])
    settings = settings.assign(picked=ranks == 1, seeds=", ".join(map(str, seeds)))
    return runs[~picking & ~lost], settings.reset_index()


def _likelihood(runs: pd.DataFrame) -> tuple[str, float | None]:
    """The reconstruction error and the ELBO of two likelihoods are different quantities."""
    run = runs.iloc[0].dropna()
    name = run.get("config.model.likelihood", "bernoulli")
    return name, None if name == "bernoulli" else run.get("config.model.noise_std")


def _udr(runs: pd.DataFrame, root: Path) -> float:
    """The mean UDR of one setting's seeds, on the same training rows."""
    from lightning_corrdis.encoding.loop import encode_rows
    from lightning_corrdis.io.run_folders import LAST
    from lightning_corrdis.metrics.unsupervised import udr
    from lightning_corrdis.streams import Stream
    from lightning_corrdis.training.runs import load_run

    codes, divergences, rows = [], [], None
    for name, record in runs.record.items():
        if "validation/kl_z0" not in record.scores:
            raise CorrdisError(
                f"UDR needs each latent's KL, which {name} lacks, as only a VAE with a "
                "factorised prior has it: pick by a score, such as --pick leak"
            )
        run = load_run(root / name / LAST)
        population = run.population
        if rows is None:
            rows = population.sample(population.training, _UDR_ROWS, Stream.SCORED_ROWS.rng())
        codes.append(encode_rows(run.model.represent, population.source, rows))
        latents = range(codes[-1].shape[1])
        divergences.append([record.scores[f"validation/kl_z{latent}"] for latent in latents])
    return float(np.mean(udr(codes, divergences)))
