"""Score any model's codes from a file."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from lightning_corrdis.arrays import BoolArray, IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.evaluation.copies import first_copies
from lightning_corrdis.evaluation.core import Backend, Evaluation, Sample
from lightning_corrdis.evaluation.groups import GROUPS, Group, find_metrics
from lightning_corrdis.evaluation.judgement import View
from lightning_corrdis.evaluation.wording import doubts, ranked_pairs
from lightning_corrdis.factors.space import find_pair
from lightning_corrdis.factors.splits import (
    TEST,
    TRAINING,
    VALIDATION,
    describe_split,
    rows_to_test,
)
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import CodesFile, read_codes
from lightning_corrdis.io.tables.codes import MIN_ROWS
from lightning_corrdis.metrics import BACKENDS
from lightning_corrdis.streams import Stream

FEWEST_IN_A_PART = 5


def split_of(file: CodesFile, seed: int = 0) -> IntArray:
    """Each row's part: the file's own, or else a seeded third for testing, with copies together."""
    if file.split is not None:
        return file.split
    distinct, copy_of = np.unique(first_copies(file), return_inverse=True)
    is_test = Stream.SHUFFLE.rng(seed).permutation(len(distinct)) < len(distinct) // 3
    return np.where(is_test, TEST, TRAINING)[copy_of]


def held_out(file: CodesFile, seed: int = 0) -> BoolArray:
    """Which rows are for testing: those that the file marks, or else a seeded third."""
    return rows_to_test(split_of(file, seed))


def evaluate_codes(
    file: CodesFile,
    pair: Sequence[str] | None = None,
    *,
    trees: Backend = "xgboost",
    seed: int = 0,
    force: bool = False,
    view: View = "auto",
) -> Evaluation:
    """The evaluation of a file's rows. This checks the arguments, and computes no score yet.

    Args:
        file: Codes and labels, of which some may be missing.
        pair: The names of the two factors under suspicion.
        trees: What builds the trees.
        seed: Seeds the split, where the file has none, and the trees.
        force: Whether to compute even the scores that would take minutes.
        view: Whether verdicts look at single `latents` or at directions in a `wide` code.
    """
    if trees not in BACKENDS:
        raise CorrdisError(f"unknown trees {trees!r}: choose {' or '.join(BACKENDS)}")
    if view not in get_args(View):
        raise CorrdisError(f"unknown view {view!r}: choose from {', '.join(get_args(View))}")
    if seed < 0:
        raise CorrdisError(f"the seed is {seed}: give a whole number from 0")
    pairs = () if pair is None else (find_pair(pair, file.labels.names),)
    split, everything = split_of(file, seed), Sample(file.codes, file.labels, first_copies(file))
    is_test = rows_to_test(split)
    train, test = everything.take(split == TRAINING), everything.take(is_test)
    apart = (split == VALIDATION) & ~is_test
    for part, sample in ("training", train), ("test", test):
        if (rows := len(sample.distinct.codes)) < FEWEST_IN_A_PART:
            raise CorrdisError(
                f"the split leaves too few {part} rows ({rows}): give at least "
                f"{FEWEST_IN_A_PART}, and thousands if you can"
            )
    for factor in np.flatnonzero(~train.varies):
        labelled = np.isfinite(train.labels.values[:, factor]).any()
        raise CorrdisError(
            f"factor {file.labels.names[factor]!r} {'is constant' if labelled else 'has no label'} "
            "in the training rows: change the split, or name the factors to keep with --factors"
        )
    validation = everything.take(apart) if apart.any() else None
    return Evaluation(
        train, test, pairs, trees, seed, validation=validation, limit_cost=not force, view=view
    )


def audit_record(
    evaluation: Evaluation, file: CodesFile, source: str | Path, groups: Sequence[Group] = GROUPS
) -> Record:
    """The scores of a table of codes, with the pairs ranked and the file described."""
    chosen = find_metrics(groups)
    record = evaluation.record(chosen)
    record.protocol |= {
        "command": "audit",
        "source": str(source),
        "split": "a seeded shuffle" if file.split is None else "the file's own",
        "latents": list(file.code_names),
    }
    for note in (*_notes_on_rows(evaluation, file), *file.notes):
        record.note(note)
    if others := [name for name in GROUPS if name not in [metric.name for metric in chosen]]:
        record.skip(", ".join(others), "not among the metrics that were asked for")
    if len(evaluation.names) > 1 and "entanglement" in record.matrices:
        record.matrices["ranking"] = np.array(ranked_pairs(evaluation.trees.importance))
    return record


def _notes_on_rows(evaluation: Evaluation, file: CodesFile) -> Iterator[str]:
    train, test = evaluation.train, evaluation.test
    if file.split is None:
        sizes = f"{len(train.codes):,} training and {len(test.codes):,} test rows"
        yield f"The file has no split, so a seeded shuffle made one: {sizes}."
    else:
        yield describe_split(file.split)
    rows = len(train.codes) + len(test.codes)
    if copies := rows - len(train.joined(test).distinct.codes):
        together = "Copies stay on one side of the split, and" if file.split is None else "Copies"
        yield (
            f"{copies:,} of the {rows:,} scored rows are copies of other rows. "
            f"{together} count once as evidence."
        )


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
    metrics: Sequence[Group] = GROUPS,
    force: bool = False,
    view: View = "auto",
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
        metrics: Names from `GROUPS`, or your own metrics or their import paths.
        force: Whether to compute even the scores that would take minutes.
        view: Whether verdicts look at single `latents` or at directions in a `wide` code.
    """
    file = read_codes(
        path, codes=codes, factors=factors, continuous=continuous, discrete=discrete, partial=True
    )
    require_enough_rows(file, path)
    evaluation = evaluate_codes(file, pair, trees=trees, seed=seed, force=force, view=view)
    record = audit_record(evaluation, file, path, metrics)
    for sentence in doubts(record):
        warnings.warn(sentence, CorrdisWarning, stacklevel=2)
    return record


def require_enough_rows(file: CodesFile, path: str | Path) -> None:
    """Refuse a file that is too short to audit, which a reading with `partial` lets through."""
    if (rows := len(file.codes)) < MIN_ROWS:
        raise CorrdisError(
            f"{path} has too few rows ({rows}): give at least {MIN_ROWS}, and thousands if you can"
        )
