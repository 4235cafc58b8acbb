"""Each method's difference from a baseline, paired by seed, with a test."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.study.report.cohorts import Series, at_each_sigma
from lightning_corrdis.study.report.score_columns import ScoreColumn
from lightning_corrdis.study.report.spread import Spread, by_seed

ALPHA = 0.05
FEWEST_SEEDS = 5
"""A run tends to end in one of a few solutions. With fewer seeds, all of one method's too often end
in one and all of the other's in another, which a t-test takes for a sure difference."""


@dataclass(frozen=True)
class Difference:
    """A series' score less the baseline's, for each seed that both have.

    Attributes:
        p: The paired t-test's p-value after Holm's correction; None with too few seeds.
    """

    sigma: str
    series: Series
    baseline: Series
    column: ScoreColumn
    spread: Spread
    p: float | None = None

    @property
    def call(self) -> str:
        """What may be said of it."""
        if self.p is None:
            return "too few seeds"
        if self.p > ALPHA:
            return "not shown"
        direction = "higher" if self.spread.mean > 0 else "lower"
        if self.column.better is None:
            return direction
        return "better" if direction == self.column.better else "worse"


def answers_to(series: Series, name: str) -> bool:
    """Whether `name` is its method, class path or label, whatever the spaces and letter case."""
    names = series.method, series.runs[0].settings.get("model"), series.recipe, series.label
    short = f"{series.method}({series.setting})"
    return _plain(name) in {_plain(str(own)) for own in (*names, short) if own}


def differences(
    compared: Sequence[Series], name: str, columns: Sequence[ScoreColumn]
) -> list[Difference]:
    """At each σ, every other series against every series that answers to `name`, untested."""
    found = []
    for sigma, runs in at_each_sigma(compared).items():
        baselines = [series for series in runs if answers_to(series, name)]
        for baseline in baselines:
            for series in [series for series in runs if series not in baselines]:
                for column in columns:
                    ours, theirs = (by_seed(runs[s], column.key) for s in (series, baseline))
                    paired = tuple(ours[seed] - theirs[seed] for seed in ours if seed in theirs)
                    if (ours or theirs) and _same_scale(series, baseline, column):
                        found.append(Difference(sigma, series, baseline, column, Spread(paired)))
    return found


def tested(found: Sequence[Difference]) -> list[Difference]:
    """Test those with enough seeds, corrected for how many they are."""
    enough = [index for index, one in enumerate(found) if len(one.spread) >= FEWEST_SEEDS]
    corrected = holm([p_value(found[index].spread.values) for index in enough])
    p = dict(zip(enough, corrected.tolist(), strict=True))
    return [replace(one, p=p.get(index)) for index, one in enumerate(found)]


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


def _same_scale(first: Series, second: Series, column: ScoreColumn) -> bool:
    """The reconstruction error and the ELBO of two likelihoods are different quantities."""
    kinds = {
        (own.get("model.likelihood", "bernoulli"), own.get("model.noise_std"))
        for own in (first.runs[0].settings, second.runs[0].settings)
    }
    bernoulli = all(name == "bernoulli" for name, _ in kinds)
    return bernoulli or len(kinds) == 1 or not column.key.startswith("validation/")


def _plain(name: str) -> str:
    return "".join(name.casefold().split())
