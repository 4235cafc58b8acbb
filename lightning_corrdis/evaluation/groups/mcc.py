"""The mean correlation coefficient."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.io.record import Record
from lightning_corrdis.text.phrases import listed, short, some

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


class MCC(Metric):
    """How well each factor is matched by a latent of its own, on the training rows."""

    compares_factors = True
    moved_by: ClassVar = {Hazard.WILD: ("mcc",)}

    def measure(self, evaluation: "Evaluation") -> Findings:
        usable = evaluation.train.on_a_scale & evaluation.train.varies
        if not usable.any():
            return Findings(skipped={"mcc": "no factor has values that vary and have an order"})
        correlations = evaluation.by_factor(
            lambda train, _: metrics.latent_correlations(train.codes, train.labels.values)
        )
        found = Findings({"mcc": metrics.mcc(correlations[:, usable])})
        if left := [short(evaluation.names[factor]) for factor in np.flatnonzero(~usable)]:
            found.notes.append(f"MCC leaves out {some(left, 8)}: it needs values in an order.")
        return found

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        return listed("Mean correlation coefficient (MCC)", record.scores, {"mcc": "{:.2f}"})
