"""Unfairness, or demographic parity where the data allow no intervention."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lightning_corrdis import metrics
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.evaluation.phrases import listed
from lightning_corrdis.evaluation.sample import Unavailable
from lightning_corrdis.io.record import Record
from lightning_corrdis.streams import Stream

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


_HEADINGS = {"unfairness": "Unfairness", "parity": "Demographic parity gap"}


class Bias(Metric):
    """How far the trees' prediction of one factor depends on another."""

    name = "fairness"

    def measure(self, evaluation: "Evaluation") -> Findings:
        found, world, test = Findings(), evaluation.interventions, evaluation.test
        key = "parity" if isinstance(world, Unavailable) else "unfairness"
        with found.unless_costly(f"{key}/*"):
            trees = evaluation.trees
            if isinstance(world, Unavailable):
                matrix = metrics.demographic_parity(trees, test.codes, test.labels.values)
            else:
                rng = Stream.UNFAIRNESS.rng(evaluation.seed)
                matrix = metrics.unfairness(trees, world.sample, world.represent, world.sizes, rng)
            found.details = found.matrices[key] = matrix
            found.scores[f"{key}/mean"] = metrics.off_diagonal_mean(matrix)
            if evaluation.pairs:
                found.scores[f"{key}/pair"] = metrics.pair_score(matrix, evaluation.pairs)
        if isinstance(world, Unavailable):
            found.skipped["unfairness/*"] = world.reason
        return found

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        for key, heading in _HEADINGS.items():
            words = {f"{key}/pair": "{:.2f} for the pair", f"{key}/mean": "{:.2f} on average"}
            yield from listed(heading, record.scores, words)
