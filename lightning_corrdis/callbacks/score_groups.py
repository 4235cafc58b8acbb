"""The three score callbacks."""

from lightning_corrdis.callbacks.scoring import ScoreCallback, Scoring


class Disentanglement(ScoreCallback):
    """DCI, MIG, each factor's accuracy and the unsupervised scores; in `test`, every metric."""

    def score(self, scoring: Scoring) -> None:
        scoring.evaluation.add_to(scoring.record, "disentanglement")
        scoring.evaluation.add_to(scoring.record, "unsupervised")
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
