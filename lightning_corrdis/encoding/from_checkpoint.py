"""One of this project's models, which sees its input just as it did in training."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.encoding.embedder import Embedder
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.resize import Framing
from lightning_corrdis.models import Autoencoder, Model
from lightning_corrdis.models.pictures import prepare_pictures
from lightning_corrdis.sources.base import Source


class ModelEmbedder(Embedder):
    """The codes that are scored: for a VAE, the posterior's means."""

    def __init__(
        self, name: str, model: Model, size: tuple[int, int] | None, framing: Framing | None
    ) -> None:
        if not isinstance(model, Autoencoder):
            raise CorrdisError(f"a {type(model).__name__} has no code of factors: give a VAE")
        self.name, self.module, self._model = name, model, model
        if len(model.shape) == 3:
            self.size = model.shape[1], model.shape[2]
            self.framing = model.provenance.get("data", {}).get("framing", "stretch")
        if size not in (None, self.size) or framing not in (None, self.framing):
            raise CorrdisError(
                f"{name} takes {_in_words(model.shape)}, prepared as in its training: "
                "leave out --resolution and --framing"
            )

    def batches(self, source: Source, rows: IntArray, batch_size: int) -> Iterator[Tensor]:
        shape = self._model.shape
        self._model.check_features(source.feature_names)
        if source.shape != shape and not (self.size and source.in_unit_range):
            raise CorrdisError(
                f"{self.name} takes {_in_words(shape)}, but {source.name} holds "
                f"{_in_words(source.shape)}: give data like those that it was trained on"
            )
        source.prepare()
        for some in np.split(rows, range(batch_size, len(rows), batch_size)):
            batch = source.images(some)
            if source.shape != shape:
                batch = prepare_pictures(batch, shape, self.framing, "channels_first", (0, 1))
            yield batch

    def embed(self, batch: Tensor) -> Tensor:
        return self._model.represent(batch)

    def describe(self, source: Source) -> dict[str, Any]:
        how = "standardised as in training"
        if self.size:
            verb = "cropped" if self.framing == "crop" else "stretched"
            how = f"{verb} to {self.size[0]} x {self.size[1]} px, as in training"
        return {"preprocessing": how, "model": type(self._model).__name__}


def _in_words(shape: tuple[int, ...]) -> str:
    return f"vectors of {shape[0]:,} features" if len(shape) == 1 else f"pictures of shape {shape}"
