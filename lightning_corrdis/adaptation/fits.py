"""A map with the rows that it learned from, and the scores that it leads to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lightning_corrdis.adaptation.maps import Map
from lightning_corrdis.evaluation.core import Evaluation, Group, Sample
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.record import Record

GROUPS: tuple[Group, ...] = ("disentanglement", "entanglement", "fairness")


@dataclass(frozen=True, eq=False)
class Fit:
    """What one budget of labels bought.

    Attributes:
        map: From codes to adapted codes.
        labelled: The rows that the map saw, with their labels of the pair.
        drawn_from: Where those rows came from, in words.
    """

    map: Map
    labelled: Sample
    drawn_from: str

    @property
    def budget(self) -> int:
        """The number of labelled rows."""
        return len(self.labelled.codes)

    @property
    def name(self) -> str:
        """What its keys and files start with."""
        return f"adapted_{self.budget}"

    @property
    def protocol(self) -> dict[str, Any]:
        """How the map was made."""
        return {
            "map": self.map.kind,
            "predictors": [predictor.name for predictor in self.map.predictors],
            "latents": list(self.map.latents),
            "labels_from": self.drawn_from,
        }


def add_scores(record: Record, name: str, after: Evaluation, groups: Sequence[Group]) -> None:
    """Add an evaluation's scores and matrices under `name/`."""
    own = Record()
    for group in groups:
        after.add_to(own, group)
    record.add(own.scores, f"{name}/")
    record.matrices |= {f"{name}/{key}": matrix for key, matrix in own.matrices.items()}


def on_factors(labels: Labels, factors: Sequence[int]) -> Labels:
    """The labels of these factors alone, in this order."""
    return Labels(
        tuple(labels.names[factor] for factor in factors),
        labels.values[:, list(factors)],
        tuple(labels.classes[factor] for factor in factors),
        tuple(labels.ordered[factor] for factor in factors),
    )
