"""Pairs of images that share most factors, for weak supervision."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.datamodules.correlated import CorrelatedDataModule
from lightning_corrdis.datamodules.pairing import Mode, Pairing, check_pairing
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.sources.population import Population

_TRIAL_PAIRS = 2_000
_FEWEST_CHANGED = 0.05


class PairedDataModule(CorrelatedDataModule):
    """Batches of `batch_size` pairs. Nothing in a batch says which factor changed.

    Args:
        mode: How a correlated factor is redrawn: given the others (observational), uniformly
            (confounded), or uniformly if it is the pair's first and given that if not (causal).
        changed: How many factors are redrawn.
        image_pairs: A table of your own pairs, by file name or row number. It needs no labels,
            and takes the place of `mode` and `changed`.
    """

    paired = True

    def __init__(
        self,
        mode: Mode = "observational",
        changed: int = 1,
        image_pairs: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode, self.changed = mode, changed
        self._listed: IntArray | None = None
        if image_pairs is None:
            check_pairing(mode, changed, len(self.source.space))
        elif self.joint.tables:
            raise CorrdisError("listed pairs cannot be resampled: add --data.sigma null")
        else:
            from lightning_corrdis.sources.own import read_pairs

            self._listed = read_pairs(Path(image_pairs), self.source)

    @cached_property
    def population(self) -> Population:
        groups = None
        if self._listed is not None:
            # Images that are paired are held out together, so that few pairs are lost.
            links = (np.ones(len(self._listed)), tuple(self._listed.T))
            groups = connected_components(coo_array(links, shape=(len(self.source),) * 2))[1]
        return Population(self.source, self.joint, self.held_out, groups, self.split)

    @cached_property
    def pairing(self) -> Pairing:
        """What draws the pairs from the labels."""
        pairing = Pairing(self.population, self.mode, self.changed)
        first, second = map(self.source.factors, pairing.draw(_TRIAL_PAIRS, self.rng(0)).T)
        if (first != second).any(axis=1).mean() < _FEWEST_CHANGED:
            raise CorrdisError(
                f"hardly any two images of {self.source.name} differ in one factor alone: "
                "list pairs in --data.image_pairs, or use fewer label columns"
            )
        return pairing

    @cached_property
    def listed_pairs(self) -> IntArray | None:
        """The user's pairs (pairs, 2) of which neither image is held out."""
        if self._listed is None:
            return None
        pairs = self._listed[np.isin(self._listed, self.population.training.numbers).all(axis=1)]
        if not len(pairs):
            raise CorrdisError("every listed pair is held out: list more, or lower --data.held_out")
        return pairs

    @property
    def protocol(self) -> dict[str, Any]:
        if self._listed is not None:
            return super().protocol | {"pairing": "listed"}
        return super().protocol | {"pairing": self.mode, "changed": self.changed}

    def rows(self, step: int) -> IntArray:
        """The row numbers (batch, 2) of a step's global batch."""
        if self.listed_pairs is None:
            return self.pairing.draw(self.batch_size, self.rng(step))
        return self.rng(step).choice(self.listed_pairs, self.batch_size)
