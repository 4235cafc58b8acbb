"""SAP, modularity, explicitness and IRS."""

import math
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.evaluation.metric import Findings, Metric

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


class Standard(Metric):
    """The other scores of disentanglement_lib that need no intervention."""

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
        found, train, test = Findings(), evaluation.train, evaluation.test
        arrays = train.codes, train.labels.values, test.codes, test.labels.values
        rows, latents = min(len(train.codes), 10_000), train.codes.shape[1]
        with found.unless_costly("sap"):
            evaluation.afford(latents * evaluation.outputs * (rows + 3_000) * 1e-6)
            matrix = metrics.sap_matrix(*arrays, continuous=evaluation.continuous)
            found.scores |= evaluation.and_on_pair(lambda c: {"sap": metrics.sap(matrix[:, c])})
        with found.unless_costly("explicitness"):
            evaluation.afford(logistic_seconds(evaluation))
            areas = metrics.explicitness(*arrays, continuous=evaluation.continuous)
            found.scores |= evaluation.and_on_pair(lambda c: {"explicitness": _mean(areas[c])})
        found.scores |= evaluation.and_on_pair(
            lambda columns: {
                "modularity": metrics.modularity(evaluation.information[:, columns]),
                "irs": metrics.irs(train.codes, train.labels.values[:, columns]),
            }
        )
        return found


def logistic_seconds(evaluation: "Evaluation") -> float:
    """About how long a logistic regression of every factor on all latents takes."""
    rows, latents = evaluation.train.codes.shape
    products = latents * (len(evaluation.names) + evaluation.outputs / 10)
    return min(rows, 10_000) * (products + 20 * evaluation.outputs) * 5e-7


def _mean(values: np.ndarray) -> float:
    """The mean of the values that are defined."""
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else math.nan
