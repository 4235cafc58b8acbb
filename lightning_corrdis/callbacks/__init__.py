"""Callbacks: thin adapters between a trainer and the evaluation."""

from lightning_corrdis.callbacks.adapting import Adaptation
from lightning_corrdis.callbacks.checkpoints import Checkpoints
from lightning_corrdis.callbacks.divergence import History
from lightning_corrdis.callbacks.evaluator import Evaluator, ScoreCallback, Scoring
from lightning_corrdis.callbacks.metrics import (
    Disentanglement,
    Entanglement,
    Fairness,
    Leak,
    MetricCallback,
)
from lightning_corrdis.callbacks.progress import CurveLog, Progress
from lightning_corrdis.callbacks.standard import Completions, Figures, OutOfDistribution, Shift

_METRICS = (Leak, Disentanglement, Entanglement, Fairness)
STANDARD = (*_METRICS, Shift, Figures, OutOfDistribution, Completions)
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
    "MetricCallback",
    "OutOfDistribution",
    "Progress",
    "ScoreCallback",
    "Scoring",
    "Shift",
]
