"""What seeds can show: means and intervals, differences from a baseline, and a fair pick."""

import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.report.grouping import order, seeds_of
from lightning_corrdis.study.report.scores import Score

ALPHA = 0.05
FEWEST_SEEDS = 5
"""For an interval or a test. A run tends to end in one of a few solutions. With fewer seeds, all of
one method's too often end in one and all of the other's in another, which looks like certainty."""
LARGEST_LEAK = 3.0
"""A leak is a ratio with no upper bound, so one run could decide a mean. Past this it counts as
this: the latent then owes nine tenths of its movement to the other factor."""
UDR = Score("udr", "UDR", "higher")
_UDR_ROWS = 1_000


def capped(runs: pd.DataFrame, key: str) -> pd.Series:
    """A score of each run as it counts in means and tests; NaN where a run lacks it."""
    values = runs[key] if key in runs else pd.Series(math.nan, runs.index)
    return values.clip(upper=LARGEST_LEAK) if "leak/" in key else values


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
) -> tuple[pd.DataFrame, pd.DataFrame, list[int]] | None:
    """Pick one setting for each recipe and σ on the `count` lowest seeds, if any has two.

    Returns:
        The runs that are left to report; each setting's `merit` and whether it was `picked`; and
        the seeds that picked. Every method gives those up, so that the rest can be paired.
    """
    rivals = runs.groupby(["sigma", "recipe"], observed=True).label.transform("nunique") > 1
    rivals &= runs.method.notna()
    if not rivals.any():
        return None
    seeds = sorted(runs.seed.unique(), key=order)
    if count >= len(seeds):
        raise CorrdisError(
            f"{count} seeds are to pick, and only {len(seeds)} are finished, so none is left to "
            "report on: train more seeds, or lower --pick-seeds"
        )
    picking, merits = runs.seed.isin(seeds[:count]), {}
    for key, own in seeds_of(runs[rivals], "recipe"):
        own = own[picking[own.index]]
        if len(own) < count:
            merits[key] = math.nan
        else:
            merits[key] = _udr(own, root) if by == UDR else capped(own, by.key).mean(skipna=False)
    settings = pd.Series(merits, name="merit").rename_axis(["sigma", "label", "recipe"]).to_frame()
    ranks = settings.merit.groupby(["sigma", "recipe"]).rank("first", by.better == "lower")
    settings["picked"] = ranks == 1
    lost = pd.MultiIndex.from_frame(runs[settings.index.names]).isin(ranks.index[ranks != 1])
    return runs[~picking & ~lost], settings.reset_index(), seeds[:count]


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
        print(f"Encoding with {name}", file=sys.stderr)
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
