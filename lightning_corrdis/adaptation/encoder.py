"""Adapt an encoder of images, and load one that was adapted."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.adaptation.base import CodeMap, turns
from lightning_corrdis.adaptation.core import Result, adapt_pool
from lightning_corrdis.adaptation.maps import load_map
from lightning_corrdis.adaptation.pools import Pool
from lightning_corrdis.arrays import BoolArray, FloatArray, IntArray
from lightning_corrdis.encoding.loop import Represent, encode_rows, fingerprint
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Evaluation, Sample
from lightning_corrdis.evaluation.plan import CodeBook, Plan, describe
from lightning_corrdis.factors.joint import Pair, cells
from lightning_corrdis.io.tables import CodesFile
from lightning_corrdis.io.tables.codes_file import encoder_name
from lightning_corrdis.models import Autoencoder
from lightning_corrdis.sources.population import Population, UnavailableError
from lightning_corrdis.streams import Stream


@dataclass(frozen=True, eq=False)
class AdaptedEncoder:
    """Call it on images (batch, channels, side, side) in [0, 1] for adapted codes, without grad."""

    represent: Represent
    map: CodeMap

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        codes = torch.as_tensor(self.represent(images)).float()
        return torch.from_numpy(self.map(codes.cpu().numpy())).to(codes)


def load_encoder(
    checkpoint: str | Path, saved_map: str | Path, trust: bool = False
) -> AdaptedEncoder:
    """A checkpoint's encoder, followed by a map that `corrdis adapt` fitted to it.

    With `trust`, whatever code the checkpoint names is imported, and not only yours.
    """
    model = Autoencoder.load_from_checkpoint(checkpoint, trust=trust)
    (fitted := load_map(saved_map)).require_encoder(name_of(checkpoint, model))
    return AdaptedEncoder(model.represent, fitted)


def name_of(checkpoint: str | Path, model: torch.nn.Module) -> str:
    """What the codes that `encode` makes with this checkpoint call their encoder."""
    return encoder_name({"encoder": str(checkpoint), "weights": fingerprint(model)})


def adapt_encoder(
    represent: Represent,
    population: Population,
    labels: int | Sequence[int],
    pair: Sequence[str] | None = None,
    kind: str = "linear",
    *,
    plan: Plan | None = None,
    seed: int | None = None,
    encoder: str = "",
) -> Result:
    """As `adapt`, for a function from images to codes, on the rows that `plan` scores.

    The pair is by default the population's first, and the seed the plan's. The maps remember the
    `encoder`'s name.
    """
    plan, source = plan or Plan(), population.source
    codes = CodeBook(partial(encode_rows, represent, source), len(source))
    scored, seed = plan.evaluate(codes, population), plan.seed if seed is None else seed
    pool = SourcePool(kind, plan.trees, seed, scored, codes, population)
    pool.file = replace(pool.file, encoder=encoder)
    result = adapt_pool(pool, labels, pair or next(iter(population.joint.pair_names), None))
    if result.before is scored:
        describe(result.record, population)
    result.record.protocol |= population.protocol | {"pair": list(result.pair)}
    return result


@dataclass(eq=False)
class SourcePool(Pool):
    """A model's training rows, by their distribution; for `mlp`, as if it had no correlation."""

    file: CodesFile = field(init=False)
    scored: Evaluation
    codes: Callable[[IntArray], FloatArray]
    population: Population

    def __post_init__(self) -> None:
        super().__post_init__()
        rows = self.scored.train.joined(self.scored.test)
        names = tuple(f"z{latent}" for latent in range(rows.codes.shape[1]))
        is_test = np.arange(len(rows.codes)) >= len(self.scored.train.codes)
        ids = tuple(map(str, np.asarray(rows.rows)))
        self.file = CodesFile(rows.codes, names, rows.labels, is_test, ids)

    def draw(self, factors: list[int], count: int | None) -> tuple[Sample, FloatArray, str]:
        population, train, origin = self.population, self.scored.train, "the training distribution"
        pool = population.labelled_training(factors)
        weights = np.ones(len(pool)) if pool.weights is None else pool.weights
        with suppress(UnavailableError):
            if self.kind == "mlp" and population.joint.tables and population.independent:
                cell = cells(population.source.factors(pool.numbers)[:, population.joint.columns])
                weights, origin = 1 / np.bincount(cell)[cell], "independent factors"

        def among(part: str) -> BoolArray:
            both = filter(None, (self.scored, self.scored.on_independent))
            return np.isin(pool.numbers, np.concatenate([getattr(e, part).rows for e in both]))

        free = (weights > 0) & ~among("test")
        if count is None or count > free.sum():
            raise CorrdisError(f"{free.sum():,} rows can teach: give --labels no more than that")
        # Sorting exponential waiting times draws by weight, without replacement. Rows that scores
        # are fitted on come last: under a user's split, there may be no others.
        waits = Stream.LABELLED_ROWS.rng(self.seed).exponential(size=len(pool))
        waits, last = np.log(waits[free]) - np.log(weights[free]), among("train")[free]
        order = np.lexsort(
            (waits, turns(population.source.labels(pool.numbers[free]), waits), last)
        )
        rows = pool.numbers[free][order[:count]]
        labelled = Sample(self.codes(rows), population.source.labels(rows).select(factors), rows)
        return labelled, train.codes[~np.isin(np.asarray(train.rows), rows)], origin

    def evaluation(self, taught: IntArray, pair: Pair) -> Evaluation:
        scored, other = self.scored, self.scored.on_independent
        if scored.pairs[:1] == (pair,):
            return scored
        independent = replace(other, pairs=(pair,)) if other else scored.independent
        return replace(scored, pairs=(pair,), independent=independent)
