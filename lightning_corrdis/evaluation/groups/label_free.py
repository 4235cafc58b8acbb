"""The scores that need no labels."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.io.record import Record
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import listed

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


_TOTAL, _SHUFFLED = "unsupervised/total_correlation", "unsupervised/total_correlation_shuffled"
_DISTANCE, _NORMALISED = "unsupervised/wasserstein", "unsupervised/wasserstein_norm"
_INFORMATION = "unsupervised/mutual_information"

BIASED = 0.1
"""The total correlation, in nats, that chance alone must give for a warning."""


class LabelFree(Metric):
    """How far the latents depend on one another."""

    name = "unsupervised"
    needs_labels = False
    moved_by: ClassVar = {
        Hazard.SCALE: (_DISTANCE,),
        Hazard.UNEVEN: (_DISTANCE, _NORMALISED),
        Hazard.WILD: (_TOTAL, _DISTANCE, _NORMALISED, _INFORMATION),
    }

    def measure(self, evaluation: "Evaluation") -> Findings:
        found, codes = Findings(), evaluation.train.codes
        rows, latents = codes.shape
        with found.unless_costly(f"{_TOTAL}, {_SHUFFLED}, {_DISTANCE}, {_NORMALISED}"):
            evaluation.afford(latents**2 * (rows + 4 * latents) * 4e-10)
            found.scores[_DISTANCE] = metrics.wasserstein_correlation(codes)
            found.scores[_NORMALISED] = metrics.wasserstein_correlation(codes, normalize=True)
            _add_total_correlation(evaluation, found)
        with found.unless_costly(_INFORMATION):
            evaluation.afford(latents**2 * (min(rows, 10_000) + 10_000) * 2e-8)
            found.scores[_INFORMATION] = metrics.latent_information(codes)
        return found

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        words = {_TOTAL: "total correlation {:.2f} nats"}
        if record.scores.get(_SHUFFLED, 0) >= 0.005:
            words[_TOTAL] += f" ({record.scores[_SHUFFLED]:.2f} with each latent shuffled)"
        words[_INFORMATION] = "information {:.2f} nats"
        return listed("Between latents", record.scores, words)


def _add_total_correlation(evaluation: "Evaluation", found: Findings) -> None:
    """Add it beside its value on shuffled latents, which grows as latents² / (4 rows)."""
    distinct = evaluation.train.distinct.codes
    rows, latents = len(distinct), np.count_nonzero(np.ptp(distinct, axis=0))
    size = f"{latents:,} latents on {rows:,} distinct training rows"
    found.scores[_TOTAL] = metrics.total_correlation(evaluation.train.codes)
    if math.isinf(found.scores[_TOTAL]):
        why = f"for {size}" if rows <= latents else "where a latent is a linear function of others"
        found.skipped[f"{_TOTAL}, {_SHUFFLED}"] = f"total correlation is infinite {why}"
        return
    shuffled = Stream.BASELINE.rng(evaluation.seed).permuted(distinct, axis=0)
    found.scores[_SHUFFLED] = chance = metrics.total_correlation(shuffled)
    if chance > BIASED:
        cause = f"by chance alone, {size} have a total correlation of {chance:.3g} nats"
        found.warnings[cause] = [_TOTAL, _DISTANCE, _NORMALISED]
