"""One map, the rows that it learned from, and the scores that it leads to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lightning_corrdis.adaptation.maps import Kind, Map, fit_map
from lightning_corrdis.evaluation.core import Evaluation, Group, Sample
from lightning_corrdis.joint import Pair
from lightning_corrdis.labels import Labels
from lightning_corrdis.record import Record

GROUPS: tuple[Group, ...] = ("disentanglement", "entanglement", "fairness")


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one budget of labels achieved.

    Attributes:
        map: From codes to adapted codes.
        labelled: The rows that the map saw, with their labels of the pair.
        drawn_from: Where those rows came from, in words.
        after: The adapted codes of the scored rows.
    """

    map: Map
    labelled: Sample
    drawn_from: str
    after: Evaluation

    @classmethod
    def fit(
        cls, before: Evaluation, labelled: Sample, drawn_from: str, kind: Kind, seed: int
    ) -> "Outcome":
        """Fit a map to the labelled rows, and apply it to the rows of `before`."""
        fitted = fit_map(labelled.codes, labelled.labels, kind, backend=before.backend, seed=seed)
        return cls(fitted, labelled, drawn_from, before.mapped(fitted))

    @property
    def budget(self) -> int:
        """The number of labelled rows."""
        return len(self.labelled.codes)

    def add_to(self, record: Record, name: str, groups: Sequence[Group] = GROUPS) -> None:
        """Add the scores and matrices under `name/`, and note how the map was made."""
        after = Record()
        for group in groups:
            self.after.add_to(after, group)
        record.add(after.scores, f"{name}/")
        record.matrices |= {f"{name}/{key}": matrix for key, matrix in after.matrices.items()}
        record.protocol.setdefault("adaptation", {})[name] = self.protocol

    @property
    def protocol(self) -> dict[str, Any]:
        """How the map was made."""
        return {
            "map": self.map.kind,
            "predictors": [predictor.name for predictor in self.map.predictors],
            "latents": list(self.map.latents),
            "labels": self.budget,
            "labels_from": self.drawn_from,
        }


def on_factors(labels: Labels, factors: Pair | Sequence[int]) -> Labels:
    """The labels of these factors alone, in this order."""
    return Labels(
        tuple(labels.names[factor] for factor in factors),
        labels.values[:, list(factors)],
        tuple(labels.classes[factor] for factor in factors),
        tuple(labels.ordered[factor] for factor in factors),
    )
