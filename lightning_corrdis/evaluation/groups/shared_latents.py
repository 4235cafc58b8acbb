"""The paper's pairwise entanglement, from the trees and from mutual information."""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.io.record import Record
from lightning_corrdis.text.phrases import both, listed

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


class SharedLatents(Metric):
    """How strongly two factors lean on the same latents (Träuble et al., 2021).

    It is high for a noisy code of correlated factors too, so it decides no verdict.
    """

    compares_factors = True
    name = "entanglement"
    moved_by: ClassVar = {Hazard.WILD: ("entanglement_mi/pair", "entanglement_mi/median_other")}

    def measure(self, evaluation: "Evaluation") -> Findings:
        found, pairs, matrices = Findings(), evaluation.pairs, {}
        with found.unless_costly("entanglement/*"):
            matrices["entanglement"] = metrics.pairwise_entanglement(evaluation.trees.importance)
        found.matrices |= matrices
        matrices["entanglement_mi"] = metrics.pairwise_entanglement(evaluation.information)
        for key, matrix in matrices.items():
            found.scores[f"{key}/median_other"] = median = metrics.median_other(matrix, pairs)
            if math.isnan(median):
                found.skipped[f"{key}/median_other"] = "there is no other pair of factors"
            if pairs:
                found.scores[f"{key}/pair"] = metrics.pair_score(matrix, pairs)
        return found

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        scores, words = record.scores, {"entanglement/pair": "{:.2f} for the pair"}
        others = "other pairs" if evaluation.pairs else "all pairs"
        words["entanglement/median_other"] = f"a median of {{:.2f}} for {others}"
        yield from listed("The paper's pairwise score", scores, words)
        if not evaluation.pairs and len(evaluation.names) > 2 and "entanglement" in record.matrices:
            matrix, ranking = (
                record.matrices["entanglement"],
                ranked_pairs(evaluation.trees.importance),
            )
            pairs = [f"{both(evaluation.names, pair)} {matrix[pair]:.2f}" for pair in ranking[:3]]
            yield f"  Highest: {'; '.join(pairs)}."


def pair_latents(importance: FloatArray, pair: Pair) -> tuple[int, int]:
    """Each factor's most important latent, from an importance matrix (latents, factors).

    Where both name the same one, the factor that leans on it less takes the best of the rest by
    their summed importance.

    >>> pair_latents(np.array([[0.1, 0.0], [0.6, 0.7], [0.3, 0.3]]), (0, 1))
    (2, 1)
    """
    if len(importance) < 2:
        raise CorrdisError("the code has one latent, and a pair needs two: give more latents")
    shares = importance[:, list(pair)]
    first, second = shares.argmax(axis=0).tolist()
    if first != second:
        return first, second
    rest = np.where(np.arange(len(shares)) == first, -np.inf, shares.sum(axis=1))
    other = int(rest.argmax())
    return (first, other) if shares[first, 0] >= shares[first, 1] else (other, first)


def ranked_pairs(importance: FloatArray) -> list[Pair]:
    """All pairs of factors by falling pairwise score. Of equals, one that shares a latent leads."""
    score = metrics.pairwise_entanglement(importance)
    pairs = itertools.combinations(range(len(score)), 2)
    return sorted(pairs, key=lambda p: (-score[p], -importance[:, list(p)].min(axis=1).max()))
