"""DCI, MIG, and each factor's accuracy."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.text.phrases import short, some

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


class DCI(Metric):
    """How far each latent serves one factor, and each factor lies in one latent."""

    compares_factors = True
    name = "disentanglement"
    columns: ClassVar = {
        "dci/disentanglement": "DCI",
        "dci/completeness": "complete",
        "dci/informativeness": "inform.",
        "mig": "MIG",
    }
    moved_by: ClassVar = {Hazard.WILD: ("mig",)}

    def measure(self, evaluation: "Evaluation") -> Findings:
        found, information = Findings(), evaluation.information
        with found.unless_costly("dci/*, accuracy/*"):
            importance, accuracy = evaluation.trees.importance, evaluation.accuracy
            keys = [f"accuracy/{name}" for name in evaluation.names]
            found.matrices["importance"] = importance
            found.scores |= dict(zip(keys, accuracy, strict=True))
            found.scores |= evaluation.and_on_pair(
                lambda columns: {
                    "dci/disentanglement": metrics.disentanglement(importance[:, columns]),
                    "dci/completeness": metrics.completeness(importance[:, columns]),
                    "dci/informativeness": float(accuracy[columns].mean()),
                }
            )
            found.warnings = _doubts(evaluation, keys)
        entropy = evaluation.entropy
        found.matrices["mutual_information"] = information
        found.scores |= evaluation.and_on_pair(
            lambda columns: {"mig": metrics.mig(information[:, columns], entropy[columns])}
        )
        return found


def _doubts(evaluation: "Evaluation", keys: list[str]) -> dict[str, list[str]]:
    """What makes the accuracies say less than they seem to."""
    doubts, test = {}, evaluation.test
    if len(alone := np.flatnonzero(~test.varies)):
        names = some([short(evaluation.names[factor]) for factor in alone], 4)
        cause = f"the test rows show no two values of {names} (change the split)"
        doubts[cause] = [*(keys[factor] for factor in alone), "dci/informativeness"]
    if copies := len(test.codes) - len(evaluation.fresh_test.codes):
        cause = f"{copies:,} of the {len(test.codes):,} test rows are copies of training rows"
        doubts[cause] = ["dci/informativeness", *keys]
    return doubts
