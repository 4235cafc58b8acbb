"""Unfairness, or demographic parity where the data allow no intervention."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.evaluation.groups.leak import pairs_in_question
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.evaluation.sample import Sample, Unavailable
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.io.record import Record
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import listed, short, some

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


_HEADINGS = {"unfairness": "Unfairness", "parity": "Demographic parity gap"}


class Bias(Metric):
    """How far the trees' prediction of one factor depends on another."""

    compares_factors = True
    name = "fairness"

    def measure(self, evaluation: "Evaluation") -> Findings:
        found, world, test = Findings(), evaluation.interventions, evaluation.test
        key = "parity" if isinstance(world, Unavailable) else "unfairness"
        with found.unless_costly(f"{key}/*"):
            trees = evaluation.trees
            if isinstance(world, Unavailable):
                matrix = _parity(trees, test)
            else:
                rng = Stream.UNFAIRNESS.rng(evaluation.seed)
                matrix = metrics.unfairness(trees, world.sample, world.represent, world.sizes, rng)
            found.details = found.matrices[key] = matrix
            known = np.isfinite(matrix) & ~np.eye(len(matrix), dtype=bool)
            found.scores[f"{key}/mean"] = matrix[known].mean() if known.any() else np.nan
            if pairs := evaluation.pairs:
                entries = [matrix[cell] for pair in pairs for cell in (pair, pair[::-1])]
                found.scores[f"{key}/pair"] = float(np.mean(entries))
            for target, sensitive in _directions(evaluation):
                names = f"{evaluation.names[target]}/by/{evaluation.names[sensitive]}"
                found.scores[f"{key}/{names}"] = matrix[target, sensitive]
        if isinstance(world, Unavailable):
            found.skipped["unfairness/*"] = world.reason
        return found

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        for key, heading in _HEADINGS.items():
            words = {f"{key}/pair": "{:.2f} for the pair", f"{key}/mean": "{:.2f} on average"}
            yield from listed(heading, record.scores, words)
            names, matrix = evaluation.names, record.matrices.get(key)
            ways = [
                f"predicted {short(names[a])} by {short(names[b])} {matrix[a, b]:.2f}"
                for a, b in _directions(evaluation)
                if matrix is not None and np.isfinite(matrix[a, b])
            ]
            if ways:
                yield f"  Each way: {some(ways, 4, '; ')}."


def _directions(evaluation: "Evaluation") -> list[Pair]:
    """Each pair in question as (target, sensitive), both ways round."""
    return [way for a, b in pairs_in_question(evaluation) for way in ((a, b), (b, a))]


def _parity(trees: metrics.Trees, test: Sample) -> FloatArray:
    """Demographic parity, each entry on the test rows that have both labels; NaN without any."""
    if np.isfinite(test.labels.values).all():
        return metrics.demographic_parity(trees, test.codes, test.labels.values)
    matrix = np.where(np.eye(len(test.labels.names)), 0, np.nan)
    for pair in itertools.combinations(range(len(matrix)), 2):
        if len((known := test.labelled(pair)).codes):
            matrix[np.ix_(pair, pair)] = _parity(trees.select(pair), known)
    return matrix
