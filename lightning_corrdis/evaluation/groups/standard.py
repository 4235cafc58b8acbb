"""SAP, modularity, explicitness and IRS."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.evaluation.metric import EMBEDDING, Findings, Metric, TooCostlyError
from lightning_corrdis.evaluation.sample import Sample

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


class Standard(Metric):
    """The other scores of disentanglement_lib that need no intervention."""

    compares_factors = True
    columns: ClassVar = {
        "sap": "SAP",
        "modularity": "modular",
        "explicitness": "explicit",
        "irs": "IRS",
    }
    moved_by: ClassVar = {
        Hazard.SCALE: ("sap",),
        Hazard.OFFSET: ("sap",),
        Hazard.UNEVEN: ("sap", "irs"),
        Hazard.WILD: ("sap", "modularity", "explicitness", "irs"),
    }

    def measure(self, evaluation: "Evaluation") -> Findings:
        found, train = Findings(), evaluation.train
        rows, latents = min(len(train.codes), 10_000), train.codes.shape[1]

        def tested(score: Callable[..., np.ndarray], *shape: int) -> np.ndarray:
            def on(train: Sample, test: Sample) -> np.ndarray:
                if not len(test.codes):
                    return np.full((*shape, len(test.labels.names)), np.nan)
                arrays = train.codes, train.labels.values, test.codes, test.labels.values
                return score(*arrays, continuous=train.labels.continuous)

            return evaluation.by_factor(on)

        with found.unless_costly("sap"):
            if evaluation.limit_cost and latents > EMBEDDING:
                raise TooCostlyError(
                    f"it fits a model to each of {latents:,} dimensions, and none is a factor "
                    "(--force computes it)"
                )
            evaluation.afford(latents * evaluation.outputs * (rows + 3_000) * 1e-6)
            matrix = tested(metrics.sap_matrix, latents)
            found.scores |= evaluation.and_on_pair(lambda c: {"sap": _sap(matrix[:, c])})
        with found.unless_costly("explicitness"):
            evaluation.afford(logistic_seconds(evaluation))
            areas = tested(metrics.explicitness)
            found.scores |= evaluation.and_on_pair(lambda c: {"explicitness": _mean(areas[c])})
        found.scores |= evaluation.and_on_pair(
            lambda columns: {
                "modularity": metrics.modularity(evaluation.information[:, columns]),
                "irs": _irs(train.labelled(columns)),
            }
        )
        return found


def logistic_seconds(evaluation: "Evaluation") -> float:
    """About how long a logistic regression of every factor on all latents takes."""
    rows, latents = evaluation.train.codes.shape
    products = latents * (len(evaluation.names) + evaluation.outputs / 10)
    return min(rows, 10_000) * (products + 20 * evaluation.outputs) * 5e-7


def _sap(matrix: np.ndarray) -> float:
    return metrics.sap(matrix) if np.isfinite(matrix).all() else math.nan


def _irs(sample: Sample) -> float:
    return metrics.irs(sample.codes, sample.labels.values) if len(sample.codes) else math.nan


def _mean(values: np.ndarray) -> float:
    """The mean of the values that are defined."""
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else math.nan
