"""Score any model's codes from a file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import BoolArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend, Evaluation, Sample
from lightning_corrdis.evaluation.wording import ranked_pairs
from lightning_corrdis.factors.space import find_pair
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import CodesFile, read_codes
from lightning_corrdis.streams import Stream

FEWEST_IN_A_PART = 5


def held_out(file: CodesFile, seed: int = 0) -> BoolArray:
    """Which rows are for testing: those that the file marks, or else a seeded third."""
    if file.is_test is not None:
        return file.is_test
    rows = len(file.codes)
    return Stream.SHUFFLE.rng(seed).permutation(rows) < rows // 3


def evaluate_codes(
    file: CodesFile, pair: Sequence[str] | None = None, *, trees: Backend = "xgboost", seed: int = 0
) -> Evaluation:
    """The evaluation of a file's rows. This checks the arguments, and computes no score yet.

    Args:
        file: Codes and labels.
        pair: The names of the two factors under suspicion.
        trees: What builds the trees.
        seed: Seeds the split, where the file has none, and the trees.
    """
    if trees not in metrics.BACKENDS:
        raise CorrdisError(f"unknown trees {trees!r}: choose {' or '.join(metrics.BACKENDS)}")
    if seed < 0:
        raise CorrdisError(f"the seed is {seed}: give a whole number from 0")
    pairs = () if pair is None else (find_pair(pair, file.labels.names),)
    is_test = held_out(file, seed)
    train, test = (Sample(file.codes[rows], file.labels[rows]) for rows in (~is_test, is_test))
    for part, sample in ("training", train), ("test", test):
        if len(sample.codes) < FEWEST_IN_A_PART:
            raise CorrdisError(
                f"the split leaves too few {part} rows ({len(sample.codes)}): give at least "
                f"{FEWEST_IN_A_PART}, and thousands if you can"
            )
    for name, values in zip(file.labels.names, train.labels.values.T, strict=True):
        if values.min() == values.max():
            raise CorrdisError(
                f"factor {name!r} is constant in the training rows: change the split, "
                "or name the factors to keep with --factors"
            )
    return Evaluation(train, test, pairs, trees, seed)


def audit_record(evaluation: Evaluation, file: CodesFile, source: str | Path) -> Record:
    """Every score that a table of codes allows, with the pairs ranked and the file described."""
    record = evaluation.record()
    record.protocol |= {
        "command": "audit",
        "source": str(source),
        "split": "a seeded shuffle" if file.is_test is None else "the file's own",
        "latents": list(file.code_names),
    }
    for note in file.notes:
        record.note(note)
    if len(evaluation.names) > 1:
        record.matrices["ranking"] = np.array(ranked_pairs(evaluation.trees.importance))
    return record


def audit(
    path: str | Path,
    pair: Sequence[str] | None = None,
    *,
    trees: Backend = "xgboost",
    seed: int = 0,
    codes: Sequence[str] | None = None,
    factors: Sequence[str] | None = None,
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
) -> Record:
    """The record that `corrdis audit` writes for a codes file. This call writes nothing.

    Args:
        path: An npz file or a text table of codes and factors.
        pair: The names of the two factors under suspicion.
        trees: What builds the trees.
        seed: Seeds the split, where the file has none, and the trees.
        codes: Names or patterns of the code columns. By default `z0`, `z1` and so on.
        factors: Names or patterns of the factors. By default all other columns but ids.
        continuous: Factors to take as continuous, whatever their values.
        discrete: Factors to take as classes, whatever their values.
    """
    file = read_codes(path, codes=codes, factors=factors, continuous=continuous, discrete=discrete)
    return audit_record(evaluate_codes(file, pair, trees=trees, seed=seed), file, path)
