"""Adapt an encoder of images, and load one that was adapted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.adaptation.drawing import draw_labelled, fit_on_source, labelled_training
from lightning_corrdis.adaptation.evidence import most_correlated, require_two_factors
from lightning_corrdis.adaptation.kinds import CodeMap, Kind, require_kind
from lightning_corrdis.adaptation.map_files import load_map
from lightning_corrdis.adaptation.result import Result, checked_budgets, require_seed
from lightning_corrdis.evaluation.codebook import CodeBook, Represent, encode_rows
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.plan import Plan, describe
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.space import find_pair
from lightning_corrdis.io.tables import CodesFile
from lightning_corrdis.sources.population import Population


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
    from lightning_corrdis.models import Autoencoder

    fitted = load_map(saved_map)
    model = Autoencoder.load_from_checkpoint(checkpoint, trust=trust)
    return AdaptedEncoder(model.represent, fitted)


def adapt_encoder(
    represent: Represent,
    population: Population,
    labels: int | Sequence[int],
    pair: Sequence[str] | None = None,
    kind: Kind = "linear",
    *,
    plan: Plan | None = None,
    seed: int | None = None,
) -> Result:
    """Fit a map for each budget of labels, and score it on the rows of `plan`.

    Args:
        represent: From images to codes.
        population: The images, prepared, and their distribution.
        labels: How many rows to label.
        pair: The two factors; by default the population's first pair, or else the most
            correlated on the labelled rows.
        kind: The map.
        plan: Sample sizes, trees, and the seed of the scored rows.
        seed: Seeds the draw of labelled rows and the maps; by default the plan's.
    """
    plan, source = plan or Plan(), population.source
    seed = plan.seed if seed is None else seed
    require_kind(kind)
    require_seed(seed)
    require_two_factors(source.space.names)
    budgets, notes = checked_budgets(labels), []
    pairs = population.joint.pairs if pair is None else (find_pair(pair, source.space.names),)

    codes = CodeBook(partial(encode_rows, represent, source), len(source))
    before = plan.evaluate(codes, population)
    if not pairs:
        pool = labelled_training(population, list(range(len(source.space.names))))
        rows = draw_labelled(pool, budgets[0], before, seed)
        pairs = (most_correlated(source.labels(rows)),)
        notes.append(f"No pair was named: this is the most correlated on {len(rows):,} rows.")
    elif len(pairs) > 1:
        notes.append(f"This is the first of {len(pairs)} correlated pairs. --pair names another.")
    before = _with_pair(before, pairs[0])

    # The largest first, so that a budget past the rows at hand is refused before any work.
    fits = [fit_on_source(before, codes, population, kind, n, seed) for n in budgets[::-1]]
    result = Result.scored(_scored_rows(before), fits[::-1], before, seed)
    if before.pairs == population.joint.pairs:
        describe(result.record, population)
    else:
        result.record.protocol |= population.protocol | {"pair": list(result.pair)}
    result.notes.extend(notes)
    return result


def _with_pair(evaluation: Evaluation, pair: Pair) -> Evaluation:
    other = evaluation.independent
    other = _with_pair(other, pair) if isinstance(other, Evaluation) else other
    return replace(evaluation, pairs=(pair,), independent=other)


def _scored_rows(evaluation: Evaluation) -> CodesFile:
    train, test = evaluation.train, evaluation.test
    codes = np.concatenate([train.codes, test.codes])
    assert train.rows is not None and test.rows is not None
    return CodesFile(
        codes,
        tuple(f"z{latent}" for latent in range(codes.shape[1])),
        replace(train.labels, values=np.concatenate([train.labels.values, test.labels.values])),
        np.arange(len(codes)) >= len(train.codes),
        tuple(map(str, np.concatenate([train.rows, test.rows]))),
    )
