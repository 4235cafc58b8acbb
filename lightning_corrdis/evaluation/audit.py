"""Score any model's codes, from a file or in memory."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from tqdm import tqdm

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.evaluation.comparison import compare, on_the_same_rows
from lightning_corrdis.evaluation.core import (
    GROUPS,
    OF_THE_WHOLE_CODE,
    Backend,
    Evaluation,
    Group,
    find_metrics,
)
from lightning_corrdis.evaluation.judgement import View
from lightning_corrdis.factors.space import find_factor, find_pair
from lightning_corrdis.io.archives import Npz
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import MIN_ROWS, CodesFile, given_codes, split_of
from lightning_corrdis.io.tables.codes import made_by
from lightning_corrdis.metrics import BACKENDS, ranked_pairs
from lightning_corrdis.text.phrases import some

FEWEST_IN_A_PART = 5


class ScoreWarning(CorrdisWarning):
    """A doubt about a score, which the record holds too."""


def audit(
    path: str | Path | Any,
    pair: Sequence[str] | None = None,
    *,
    target: str | None = None,
    trees: Backend = "xgboost",
    seed: int = 0,
    codes: Sequence[str] | None = None,
    factors: Sequence[str] | Any = None,
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
    metrics: Sequence[Group] | None = None,
    force: bool = False,
    view: View = "auto",
    factor_names: Sequence[str] | None = None,
    split: Any = None,
    encoding: str | None = None,
    subject: str | Any = None,
    exact_labels: bool = False,
    ignore: Sequence[str] = (),
    missing: Sequence[str | float] = (),
) -> Record:
    """The record that `corrdis audit` writes for a codes file. This call writes nothing.

    Args:
        path: A codes file; the same in memory, as a DataFrame or a dict of arrays; or only the
            codes (rows, latents), as an array, a tensor or a DataFrame. A list of files of the same
            rows compares their classifiers.
        pair: The names of the two factors under suspicion.
        target: A factor to predict. Every other is ranked as a shortcut for its classifier.
        trees: What builds the trees.
        seed: Seeds the split, where the file has none, and the trees.
        codes: Names or patterns of the code columns. By default `z0`, `z1` and so on.
        factors: Names or patterns of the factors. By default all other columns but ids. Or the
            labels themselves, as an array (rows, factors), a DataFrame or a dict of columns.
        continuous: Factors to take as continuous, whatever their values.
        discrete: Factors to take as classes, whatever their values.
        metrics: Names from `GROUPS`, or your own metrics or their import paths. By default
            all, but for a wide code or a target only those that read the whole code.
        force: Whether to compute even the scores that would take minutes.
        view: Whether verdicts look at single `latents` or at directions in a `wide` code.
        factor_names: The names of the columns of an array of labels.
        split: (rows,) each row's part, as a name or as 0, 1 or 2, if not the file's own.
        encoding: Of a text file that is not UTF-8.
        subject: The column that says whose row each is, or those values (rows,).
        exact_labels: Whether the labels have no errors.
        ignore: Columns to leave out.
        missing: Values that mean "no label", such as -1.
    """
    if isinstance(pair, Mapping) or getattr(pair, "shape", (2,)) != (2,):
        raise CorrdisError("the second argument names a pair: pass the labels as factors=labels")
    chosen = None if metrics is None else find_metrics(metrics)
    kinds: dict[str, Any] = {"continuous": continuous, "discrete": discrete, "encoding": encoding}
    kinds |= {"codes": codes, "ignore": ignore, "missing": missing}
    kinds |= {"subject": subject, "exact_labels": exact_labels}
    reading: dict[str, Any] = {"factor_names": factor_names, "split": split, **kinds}
    reading |= {"factors": factors, "pair": pair or ([target] if target else None)}
    options: dict[str, Any] = {"trees": trees, "seed": seed, "force": force, "view": view}
    if isinstance(path, list | tuple) and all(isinstance(p, str | os.PathLike) for p in path):
        if len(path) != 1:
            return _compared(
                {os.fspath(p): given_codes(p, **reading) for p in path}, pair, target, options
            )
        path = path[0]
    evaluation = evaluate_codes(
        file := given_codes(path, **reading), pair, target=target, **options
    )
    if chosen is None:
        is_wide = len(evaluation.names) > 1 and evaluation.judgement.wide
        chosen = find_metrics(OF_THE_WHOLE_CODE if target or is_wide else GROUPS)
    elif target:
        chosen = find_metrics(["shortcuts", *chosen])
    record = evaluation.record(())
    record.details = evaluation
    record.protocol |= {"command": "audit", "latents": list(file.code_names)} | _origin(path, file)
    if isinstance(path, str | os.PathLike) and split is None and np.ndim(subject) == 0:
        record.protocol["arguments"] = _arguments(path, factors=factors, **kinds)
    record.notes.extend(file.notes)
    if file.split is None:
        record.note("There is no split, so a seeded third of the rows is tested on.")
    for metric in tqdm(chosen, "Scoring", leave=False, disable=None):
        evaluation.add_to(record, metric)
    if others := [name for name in GROUPS if name not in [metric.name for metric in chosen]]:
        record.skip(", ".join(others), "not among the metrics that were asked for")
    if evaluation.target is not None and len(evaluation.names) == 1:
        record.protocol["leads"] = _leads(evaluation, file)
        record.protocol["has_subjects"] = file.subjects is not None
    if len(evaluation.names) > 1 and "entanglement" in record.matrices:
        record.matrices["ranking"] = np.array(ranked_pairs(evaluation.trees.importance))
    for cause, keys in record.warnings.items():
        warnings.warn(f"{cause}. That moves {some(keys, 20)}.", ScoreWarning, stacklevel=2)
    return record


def evaluate_codes(
    file: CodesFile,
    pair: Sequence[str] | None = None,
    *,
    target: str | None = None,
    trees: Backend = "xgboost",
    seed: int = 0,
    force: bool = False,
    view: View = "auto",
) -> Evaluation:
    """The evaluation of a file's rows. This checks the arguments, and computes no score yet.

    Args:
        file: Codes and labels, of which some may be missing.
        pair: The names of the two factors under suspicion.
        target: The name of a factor whose classifier is searched for shortcuts.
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
    if (rows := len(file.codes)) < MIN_ROWS:
        raise CorrdisError(
            f"there are too few rows ({rows}): give at least {MIN_ROWS}, and thousands if you can"
        )
    pairs = () if pair is None else (find_pair(pair, file.labels.names),)
    options: dict[str, Any] = {
        "backend": trees,
        "seed": seed,
        "limit_cost": not force,
        "view": view,
    }
    options["target"] = None if target is None else find_factor(target, file.labels.names)
    evaluation = Evaluation.of(file, split_of(file, seed), pairs, **options)
    train, test = evaluation.train, evaluation.test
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
            "in the training rows: change the split or --subject, or name the factors to keep "
            "with --factors"
        )
    if evaluation.target is not None and not evaluation.classifier(evaluation.target):
        raise CorrdisError(f"the training or the test rows show no two values of {target!r}")
    return evaluation


def _compared(
    files: dict[str, CodesFile], pair: Sequence[str] | None, target: str | None, options: Any
) -> Record:
    if len(files) < 2:
        raise CorrdisError("give one file, or two or more different ones to compare")
    if not (target := target or (pair[0] if pair else None)):
        raise CorrdisError("files are compared by a classifier: name its factor with --target")
    files = on_the_same_rows(files, options["seed"])
    for name, file in files.items() if pair else ():
        kept = {*find_pair(pair or (), file.labels.names), find_factor(target, file.labels.names)}
        files[name] = replace(file, labels=file.labels.select(sorted(kept)))
    return compare(
        files, {n: evaluate_codes(f, target=target, **options) for n, f in files.items()}
    )


def _leads(evaluation: Evaluation, file: CodesFile) -> list[dict[str, Any]]:
    """Where the only factor's classifier fails, with the rows' ids, or else their numbers."""
    leads = found.leads(evaluation.seed) if (found := evaluation.classifier(0)) else []
    ids = file.ids or range(len(file.codes))
    return [lead | {"ids": [str(ids[row]) for row in lead["numbers"]]} for lead in leads]


def _origin(path: Any, file: CodesFile) -> dict[str, Any]:
    """Where the codes and their split came from."""
    found: dict[str, Any] = {
        "source": os.fspath(path) if isinstance(path, str | os.PathLike) else "the data in memory",
        "split": "a seeded shuffle" if file.split is None else "the file's own",
    }
    if file.encoder and found["source"].lower().endswith(".npz"):
        found["made_by"] = made_by(Npz(Path(path)))
    return found


def _arguments(path: str | os.PathLike[str], **columns: Any) -> list[str]:
    """The words with which another command reads this file in the same way."""
    words = [os.fspath(path)]
    for flag, names in columns.items():
        if isinstance(names, bool):
            words += [f"--{flag.replace('_', '-')}"] * names
        elif names is not None and np.size(names):
            words += [f"--{flag}", *map(str, np.ravel(np.array(names, object)))]
    return words
