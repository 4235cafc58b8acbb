"""One score over several seeds: its mean, its interval, and whether two means clearly differ."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import stats

from lightning_corrdis.study.report.results import RunRecord

LEVEL = 0.95
STANDARD_ERRORS = 2
LARGEST_LEAK = 3.0
"""A leak is a ratio with no upper bound, so one run could decide a mean. Past this it counts as
this: the latent then owes nine tenths of its movement to the other factor."""


def is_leak(key: str) -> bool:
    """Whether a key is that of a leak, of any rows and after any adaptation."""
    return "leak/" in key


def by_seed(runs: Iterable[RunRecord], key: str) -> dict[int, float]:
    """A score of each run that has it, among runs that differ only in their seed."""
    most = LARGEST_LEAK if is_leak(key) else math.inf
    return {run.seed: min(run.scores[key], most) for run in runs if key in run.scores}


@dataclass(frozen=True)
class Spread:
    """A score's value for each seed that has it.

    >>> Spread((0.28, 0.42, 0.66)).text(2)
    '0.45 ± 0.48'
    """

    values: tuple[float, ...]

    @classmethod
    def of(cls, runs: Iterable[RunRecord], key: str) -> "Spread":
        """Gather one key."""
        return cls(tuple(by_seed(runs, key).values()))

    def __len__(self) -> int:
        return len(self.values)

    def text(self, digits: int) -> str:
        """The mean and its margin, which one seed cannot give."""
        return f"{self.mean:z.{digits}f}" + (
            f" ± {self.margin:.{digits}f}" if len(self) > 1 else ""
        )

    @property
    def mean(self) -> float:
        """The mean over seeds."""
        return float(np.mean(self.values))

    @property
    def sd(self) -> float:
        """The standard deviation over seeds, with divisor N - 1; 0 for one seed."""
        return float(np.std(self.values, ddof=1)) if len(self) > 1 else 0.0

    @property
    def margin(self) -> float:
        """Half the width of Student's 95% interval for the mean; 0 for one seed."""
        return _quantile(len(self)) * self.sd / math.sqrt(len(self)) if len(self) > 1 else 0.0

    def clearly_above(self, other: "Spread") -> bool:
        """Whether this mean is over two standard errors of the difference above the other."""
        error = math.sqrt(self.sd**2 / len(self) + other.sd**2 / len(other))
        return self.mean - other.mean > STANDARD_ERRORS * error

    def effect_over(self, other: "Spread") -> float:
        """Cohen's d: the difference of means over the root mean square of the two deviations."""
        spread = math.sqrt((self.sd**2 + other.sd**2) / 2)
        return (self.mean - other.mean) / max(spread, 1e-9)


@cache
def _quantile(seeds: int) -> float:
    return float(stats.t.ppf((1 + LEVEL) / 2, seeds - 1))
