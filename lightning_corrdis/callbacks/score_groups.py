"""The callbacks that add the built-in metrics."""

from lightning_corrdis.callbacks.evaluator import ScoreCallback
from lightning_corrdis.callbacks.scoring import Scoring


class Leak(ScoreCallback):
    """How much of each factor leaks into the code of another, with the verdict on each pair."""

    def score(self, scoring: Scoring) -> None:
        for group in ("shortcuts", "leak"):
            scoring.evaluation.add_to(scoring.record, group)


class Disentanglement(ScoreCallback):
    """DCI, MIG, InfoMEC, MCC, probes and the unsupervised scores; in `test`, every metric."""

    def score(self, scoring: Scoring) -> None:
        for group in ("disentanglement", "unsupervised", "infomec", "mcc", "probe"):
            scoring.evaluation.add_to(scoring.record, group)
        for group in ("standard", "intervention"):
            if group in scoring.extra:
                scoring.evaluation.add_to(scoring.record, group)


class Entanglement(ScoreCallback):
    """Pairwise entanglement, from the trees and from mutual information."""

    def score(self, scoring: Scoring) -> None:
        scoring.evaluation.add_to(scoring.record, "entanglement")


class Fairness(ScoreCallback):
    """Unfairness, or demographic parity where the data allow no intervention."""

    def score(self, scoring: Scoring) -> None:
        scoring.evaluation.add_to(scoring.record, "fairness")
