"""Score any model's codes from a file."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from lightning_corrdis.arrays import BoolArray, IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.evaluation.copies import first_copies
from lightning_corrdis.evaluation.core import Backend, Evaluation, Sample
from lightning_corrdis.evaluation.groups import GROUPS, Group, find_metrics
from lightning_corrdis.evaluation.judgement import View
from lightning_corrdis.evaluation.wording import doubts, ranked_pairs, summary
from lightning_corrdis.factors.space import find_pair
from lightning_corrdis.factors.splits import (
    TEST,
    TRAINING,
    VALIDATION,
    describe_split,
    rows_to_test,
)
from lightning_corrdis.io.archives import Npz
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import CodesFile, as_codes, read_codes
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
        if not labelled and test.varies[factor]:
            continue  # A background is often labelled only where a model is judged.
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
    if Path(source).suffix.lower() == ".npz":
        with suppress(ValueError):  # Only `encode` records what made the codes.
            record.protocol["made_by"] = json.loads(str(Npz(Path(source)).read("made_by")))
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


@dataclass(repr=False)
class AuditRecord(Record):
    """A `Record` that prints as `corrdis audit` does.

    Attributes:
        summary: The verdicts, the tables and the notes, as text.
    """

    summary: str = ""  # type: ignore

    def __repr__(self) -> str:
        return self.summary


def audit(
    path: str | Path | Any,
    pair: Sequence[str] | None = None,
    *,
    trees: Backend = "xgboost",
    seed: int = 0,
    codes: Sequence[str] | None = None,
    factors: Sequence[str] | Any = None,
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
    metrics: Sequence[Group] = GROUPS,
    force: bool = False,
    view: View = "auto",
    factor_names: Sequence[str] | None = None,
    split: Any = None,
    encoding: str | None = None,
) -> AuditRecord:
    """The record that `corrdis audit` writes for a codes file. This call writes nothing.

    Args:
        path: A codes file; the same in memory, as a DataFrame or a dict of arrays; or only the
            codes (rows, latents), as an array, a tensor or a DataFrame.
        pair: The names of the two factors under suspicion.
        trees: What builds the trees.
        seed: Seeds the split, where the file has none, and the trees.
        codes: Names or patterns of the code columns. By default `z0`, `z1` and so on.
        factors: Names or patterns of the factors. By default all other columns but ids. Or the
            labels themselves, as an array (rows, factors), a DataFrame or a dict of columns.
        continuous: Factors to take as continuous, whatever their values.
        discrete: Factors to take as classes, whatever their values.
        metrics: Names from `GROUPS`, or your own metrics or their import paths.
        force: Whether to compute even the scores that would take minutes.
        view: Whether verdicts look at single `latents` or at directions in a `wide` code.
        factor_names: The names of the columns of an array of labels.
        split: (rows,) each row's part, as a name or as 0, 1 or 2, if not the file's own.
        encoding: Of a text file that is not UTF-8.
    """
    if isinstance(pair, Mapping) or getattr(pair, "shape", (2,)) != (2,):
        raise CorrdisError("the second argument names a pair: pass the labels as factors=labels")
    kinds = {"continuous": continuous, "discrete": discrete, "encoding": encoding}
    file = given_codes(path, factors, factor_names=factor_names, split=split, codes=codes, **kinds)
    source = os.fspath(path) if isinstance(path, str | os.PathLike) else "the data in memory"
    require_enough_rows(file, source)
    evaluation = evaluate_codes(file, pair, trees=trees, seed=seed, force=force, view=view)
    record = audit_record(evaluation, file, source, metrics)
    for sentence in doubts(record):
        warnings.warn(sentence, CorrdisWarning, stacklevel=2)
    return AuditRecord(**vars(record), summary=summary(evaluation, record))


def given_codes(
    data: Any,
    factors: Any = None,
    *,
    factor_names: Sequence[str] | None = None,
    split: Any = None,
    **options: Any,
) -> CodesFile:
    """The codes and labels in any form that `audit` takes. `options` are those of `read_codes`."""
    whole = isinstance(data, str | os.PathLike | Mapping | CodesFile)
    if not whole and not (hasattr(data, "columns") and _are_names(factors)):
        if _are_names(factors) and factors is not None and len(factors) != len(data):
            raise CorrdisError("an array has no columns to name: pass the labels as factors=labels")
        _require_aligned(data, factors, split)
        series = [factors.name] if getattr(factors, "name", None) else None
        named = factor_names if factor_names is not None else series
        arrays = {"codes": data, "factors": factors, "factor_names": named, "split": split}
        file = read_codes(arrays, partial=True, **options)
        if both := [name for name in file.code_names if name in file.labels.names]:
            raise CorrdisError(f"{both[0]!r} is both a code and a factor: drop it from the codes")
        return file
    if factor_names is not None or not _are_names(factors):
        raise CorrdisError(
            "a file or a whole table holds its own labels: give factors= their names, or pass "
            "only the codes, as an array"
        )
    if isinstance(data, CodesFile):
        if factors is not None or any(options.values()):
            raise CorrdisError("a CodesFile is already read: choose its columns in read_codes")
        file = data
    else:
        names = factors if factors is None or isinstance(factors, str) else list(factors)
        file = read_codes(data, factors=names, partial=True, **options)
    if split is None:
        return file
    _require_aligned(data, split)
    return replace(file, split=as_codes(file.codes[:, :1], split=split, partial=True).split)


def _are_names(factors: Any) -> bool:
    """Whether `factors` chooses columns, rather than holds labels, which repeat."""
    if factors is None or isinstance(factors, str):
        return True
    if isinstance(factors, Mapping) or getattr(factors, "ndim", 1) != 1:
        return False
    return all(isinstance(name, str) for name in factors) and len(set(factors)) == len(factors)


def _require_aligned(*tables: Any) -> None:
    """Rows are matched by position, so refuse DataFrames whose indexes say otherwise."""
    indexes = [table.index for table in tables if hasattr(getattr(table, "index", 0), "equals")]
    for other in indexes[1:]:
        if not other.equals(indexes[0]) and set(other) == set(indexes[0]):
            raise CorrdisError(
                "the codes and the labels have their rows in different orders, by their indexes: "
                "align them, as in labels.loc[codes.index]"
            )


def require_enough_rows(file: CodesFile, path: str | Path) -> None:
    """Refuse a file that is too short to audit, which a reading with `partial` lets through."""
    if (rows := len(file.codes)) < MIN_ROWS:
        raise CorrdisError(
            f"{path} has too few rows ({rows}): give at least {MIN_ROWS}, and thousands if you can"
        )
