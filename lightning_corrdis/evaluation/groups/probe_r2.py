"""The R² of a linear probe, beside its shuffled baseline."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.io.record import Record
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import listed

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


class ProbeR2(Metric):
    """How much of each factor's variance a linear map of all latents explains on the test rows."""

    name = "probe"
    moved_by: ClassVar = dict.fromkeys([Hazard.WILD, Hazard.WILD_TEST], ("probe/r2",))

    def measure(self, evaluation: "Evaluation") -> Findings:
        rows, latents = evaluation.train.codes.shape
        rng = Stream.BASELINE.rng(evaluation.seed)

        def score(train: Sample, test: Sample) -> np.ndarray:
            if not len(test.codes):
                return np.full((2, len(test.labels.names)), np.nan)
            arrays = train.codes, train.labels.values, test.codes, test.labels.values
            return metrics.probe_r2(*arrays, rng, ordered=train.on_a_scale.tolist())

        found = Findings()
        with found.unless_costly("probe/*"):
            evaluation.afford(rows * latents * min(rows, latents) * 1e-10)
            fitted, shuffled = evaluation.by_factor(score, evaluation.fresh_test)
            found.scores = {"probe/r2": fitted.mean(), "probe/r2_shuffled": shuffled.mean()}
            for name, r2 in zip(evaluation.names, fitted, strict=True):
                found.scores[f"probe/r2/{name}"] = r2
        return found

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        words = {"probe/r2": "R² {:z.2f}", "probe/r2_shuffled": "and {:z.2f} with shuffled labels"}
        return listed("Linear probe", record.scores, words)
