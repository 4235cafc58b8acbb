"""Score rows that arrive in batches, as the torchmetrics and the callbacks collect them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend, Evaluation
from lightning_corrdis.evaluation.judgement import View
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.tables import CodesFile, split_of
from lightning_corrdis.metrics.checks import MAX_CLASSES, as_floats


@dataclass(frozen=True)
class Columns:
    """What the columns of factors are, and how to score them. `DisentanglementScores` has each."""

    names: Sequence[str]
    pairs: Sequence[Sequence[str]] = ()
    continuous: Collection[str] = ()
    exact_labels: bool = False
    trees: Backend = "xgboost"
    seed: int = 0
    view: View = "auto"

    def __post_init__(self) -> None:
        if isinstance(self.names, str) or len(set(self.names)) < len(self.names):
            raise CorrdisError(f"The factors {self.names} repeat a name. Give each its own.")
        pairs = self.pairs
        if any(isinstance(pair, str) or len(pair) != 2 or pair[0] == pair[1] for pair in pairs):
            raise CorrdisError(f"{pairs!r} is no list of pairs. Give one such as [('a', 'b')].")
        require_among([*self.continuous, *(name for pair in pairs for name in pair)], self.names)
        require_among([self.trees], get_args(Backend))
        require_among([self.view], get_args(View))

    def evaluation(
        self, codes: FloatArray, factors: FloatArray, subjects: Array | None = None, **options: Any
    ) -> Evaluation:
        """The evaluation of these rows, whatever their order. A seeded third is tested on."""
        both = np.hstack([codes, np.where(np.isnan(factors), 0, factors)])
        as_floats(both, "the codes, followed by the factors,")
        order = np.lexsort([*codes.T, *factors.T, *([] if subjects is None else [subjects])])
        whose = None if subjects is None else subjects[order]
        file = CodesFile(codes[order], (), self._labels(factors[order], whose))
        pairs = [
            (self.names.index(first), self.names.index(second)) for first, second in self.pairs
        ]
        options |= {"backend": self.trees, "seed": self.seed, "view": self.view}
        return Evaluation.of(file, split_of(file, self.seed), pairs, **options)

    def _labels(self, factors: FloatArray, subjects: Array | None) -> Labels:
        values = factors.copy()
        classes: list[tuple[str, ...] | None] = [None] * len(self.names)
        for column, name in enumerate(self.names):
            if name in self.continuous:
                continue
            known = np.isfinite(factors[:, column])
            seen, values[known, column] = np.unique(factors[known, column], return_inverse=True)
            if len(seen) > MAX_CLASSES or (len(seen) > known.sum() / 2 and (seen % 1).any()):
                raise CorrdisError(
                    f"The factor {name!r} has {len(seen):,} values, too many for classes. "
                    f"If it is a quantity, pass continuous=[{name!r}]."
                )
            classes[column] = tuple(f"{value:.15g}" for value in seen)
        names, ordered = tuple(self.names), (True,) * len(self.names)
        return Labels(names, values, tuple(classes), ordered, subjects, self.exact_labels)


def require_among(chosen: Collection[str], known: Sequence[str]) -> None:
    """Refuse a name that is not one of these."""
    for name in chosen:
        if name not in known:
            raise CorrdisError(f"{name!r} is not known here. Choose from {list(known)}.")
