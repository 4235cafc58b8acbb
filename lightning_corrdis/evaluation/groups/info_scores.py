"""InfoMEC's modularity, explicitness and compactness."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.evaluation.groups.standard import logistic_seconds
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.evaluation.sample import MANY_COPIES
from lightning_corrdis.io.record import Record
from lightning_corrdis.text.phrases import listed

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


_MODULAR, _EXPLICIT, _COMPACT = "infomec/modularity", "infomec/explicitness", "infomec/compactness"

MOST_LEVELS = 20
"""Codes are quantised, and their information is counted, if no latent has more values."""
INFORMATIVE = 0.05
"""The share of a factor's entropy that some latent must hold for InfoM and InfoC to mean much."""
ROWS_A_LATENT = 20
"""With fewer rows for each latent, a fit that is scored in sample explains mere noise."""


class InfoMEC(Metric):
    """The three scores of Hsu et al. (2023), on the training rows."""

    compares_factors = True
    moved_by: ClassVar = {
        Hazard.UNEVEN: (_MODULAR, _COMPACT),
        Hazard.WILD: (_MODULAR, _EXPLICIT, _COMPACT),
    }

    def measure(self, evaluation: "Evaluation") -> Findings:
        found, train = Findings(), evaluation.train
        # A copy is its own nearest neighbour, which would pass for information.
        if len(train.distinct.codes) < (1 - MANY_COPIES) * len(train.codes):
            evaluation = replace(evaluation, train=train.distinct)
        codes = evaluation.train.codes
        rows, latents = codes.shape
        quantized = all(len(np.unique(z)) <= min(MOST_LEVELS, rows / 10) for z in codes.T)
        active = metrics.active_latents(codes, quantized=quantized)
        found.protocol["infomec"] = {
            "variant": "2023",
            "estimator": "counts" if quantized else "10 neighbours",
            "active_latents": int(active.sum()),
            "rows": rows,
        }

        def on_factors(score: Callable[..., FloatArray]) -> FloatArray:
            return evaluation.by_factor(
                lambda train, _: score(
                    train.codes,
                    train.labels.values,
                    continuous=train.labels.continuous,
                    quantized=quantized,
                )
            )

        with found.unless_costly(f"{_MODULAR}, {_COMPACT}"):
            seconds = latents * len(evaluation.names) * min(rows, 10_000) * 1e-6
            evaluation.afford(seconds, by_latent=True)
            matrix = on_factors(metrics.normalized_information)[active]
            found.scores[_MODULAR] = metrics.info_modularity(matrix)
            found.scores[_COMPACT] = metrics.info_modularity(matrix.T)
            if len(matrix) < 2:
                found.skipped[_COMPACT] = "no second latent has a twentieth of the widest range"
            if matrix.max(initial=0) < INFORMATIVE:
                cause = "no active latent tells much of a factor, and InfoMEC takes ratios of noise"
                found.warnings[cause] = [_MODULAR, _COMPACT]
        with found.unless_costly(_EXPLICIT):
            evaluation.afford(logistic_seconds(evaluation))
            found.scores[_EXPLICIT] = float(on_factors(metrics.info_explicitness).mean())
            if rows < ROWS_A_LATENT * latents:
                cause = f"a fit of {latents:,} latents to {rows:,} rows explains even noise"
                found.warnings[cause] = [_EXPLICIT]
        return found

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        keys = _MODULAR, _EXPLICIT, _COMPACT
        words = {key: key.removeprefix("infomec/") + " {:z.2f}" for key in keys}
        return listed("InfoMEC", record.scores, words)
