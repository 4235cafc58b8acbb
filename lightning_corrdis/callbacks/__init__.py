"""Callbacks: thin adapters between a trainer and the evaluation."""

from lightning_corrdis.callbacks.adapting import Adaptation
from lightning_corrdis.callbacks.checkpoints import Checkpoints
from lightning_corrdis.callbacks.completions import Completions
from lightning_corrdis.callbacks.curve_log import CurveLog
from lightning_corrdis.callbacks.divergence import History
from lightning_corrdis.callbacks.evaluator import Evaluator, ScoreCallback
from lightning_corrdis.callbacks.figures import Figures, OutOfDistribution
from lightning_corrdis.callbacks.progress import Progress
from lightning_corrdis.callbacks.score_groups import Disentanglement, Entanglement, Fairness, Leak
from lightning_corrdis.callbacks.scoring import Scoring

STANDARD = (Leak, Disentanglement, Entanglement, Fairness, Figures, OutOfDistribution, Completions)
"""The score callbacks of `corrdis fit` and `corrdis test`."""

__all__ = [
    "STANDARD",
    "Adaptation",
    "Checkpoints",
    "Completions",
    "CurveLog",
    "Disentanglement",
    "Entanglement",
    "Evaluator",
    "Fairness",
    "Figures",
    "History",
    "Leak",
    "OutOfDistribution",
    "Progress",
    "ScoreCallback",
    "Scoring",
]
