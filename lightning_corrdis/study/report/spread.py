"""One score over several runs: its mean, its spread, and whether two means clearly differ."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lightning_corrdis.study.report.results import Result

STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Spread:
    """A score's value in each run that has it, and the number of seeds among those runs.

    >>> str(Spread((0.28, 0.42, 0.66), seeds=3))
    '0.45 ± 0.19'
    """

    values: tuple[float, ...]
    seeds: int

    @classmethod
    def of(cls, runs: Iterable[Result], key: str) -> "Spread":
        """Gather one key."""
        having = [run for run in runs if key in run.scores]
        seeds = {str(run.protocol.get("seed")) for run in having}
        return cls(tuple(run.scores[key] for run in having), len(seeds))

    def __len__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        digits = 2 if abs(self.mean) >= 0.1 else 3 if abs(self.mean) >= 0.01 else 4
        return f"{self.mean:.{digits}f}" + (f" ± {self.sd:.{digits}f}" if len(self) > 1 else "")

    @property
    def mean(self) -> float:
        """The mean over runs."""
        return float(np.mean(self.values))

    @property
    def sd(self) -> float:
        """The standard deviation over runs, with divisor N - 1; 0 for one run."""
        return float(np.std(self.values, ddof=1)) if len(self) > 1 else 0.0

    def clearly_above(self, other: "Spread") -> bool:
        """Whether this mean is over two standard errors of the difference above the other."""
        error = math.sqrt(self.sd**2 / len(self) + other.sd**2 / len(other))
        return self.mean - other.mean > STANDARD_ERRORS * error

    def effect_over(self, other: "Spread") -> float:
        """Cohen's d: the difference of means over the root mean square of the two deviations."""
        spread = math.sqrt((self.sd**2 + other.sd**2) / 2)
        return (self.mean - other.mean) / max(spread, 1e-9)
