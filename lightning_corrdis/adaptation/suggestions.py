"""Choose the rows most worth labelling, and take back the table that the user fills in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_corrdis.adaptation.base import target_columns, turns
from lightning_corrdis.adaptation.regression import FIRMNESS, GaussianProcess, tuned_kernel
from lightning_corrdis.adaptation.unmixing import MOST_UNLABELLED, Features
from lightning_corrdis.arrays import BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Groups, Labels, places_in_groups
from lightning_corrdis.io import tables
from lightning_corrdis.io.tables import CodesFile, Declared
from lightning_corrdis.metrics.checks import MAX_CLASSES, standardized
from lightning_corrdis.metrics.readout import WIDE
from lightning_corrdis.streams import Stream

MOST_SUGGESTED = 2_000
_REMEDY = "give the codes that the table was made for"
_MOST_CONSIDERED, _CANDIDATES = 50_000, 2_000
_FEWEST_KNOWN, _MOST_KNOWN = 20, 1_000
_NOISE, _RANGES = 0.05, 4
_EVEN = 0.2
"""The share of the weight that all rows get alike, since the predictions may be wrong."""


def suggest_rows(file: CodesFile, count: int, pair: Sequence[str], seed: int = 0) -> IntArray:
    """The numbers of `count` rows to label, the most useful first. None is a test row.

    Each is the row whose labels would tell a Gaussian process most about all the others, given
    the rows before it (Cohn et al., 1996). So rare kinds of row are chosen more often than they
    occur, and no two are alike. Any labels so far point to the rows off the correlation.

    A wide code is mended by `reweight`, which needs typical rows of every group. So where most of
    its rows have one of the two labels, equally many are drawn from each likely group.

    Args:
        file: Codes, with any labels so far. If no row lacks a label, they are all ignored.
        count: How many rows.
        pair: The two factors, which the file need not have.
        seed: Seeds the sample of rows that are considered.
    """
    from sklearn.metrics.pairwise import rbf_kernel

    if seed < 0 or not 1 <= count <= MOST_SUGGESTED:
        raise CorrdisError(f"give --suggest 1 to {MOST_SUGGESTED:,} rows, and a --seed from 0")
    rows = Stream.SUGGESTIONS.rng(seed).permutation(len(file.codes))
    rows = rows if file.is_test is None else rows[~file.is_test[rows]]
    rows = rows[np.argsort(turns(file.labels[rows], np.arange(len(rows))), kind="stable")]
    labels = _labels_so_far(file, pair)[rows]
    done = np.isfinite(labels.values).sum(1) == 2
    # Copies of a row would teach nothing new.
    order = np.argsort(~done, kind="stable")
    order = order[np.sort(np.unique(file.codes[rows[order]], axis=0, return_index=True)[1])]
    taught, free = order[done[order]][:_MOST_KNOWN], order[~done[order]]
    if len(free) < count or len(order) < 2:
        raise CorrdisError(
            f"{count:,} rows were asked for, but only {len(free):,} distinct ones lack a label "
            "and are no test rows: ask for fewer"
        )
    some = np.r_[taught, free[:_MOST_CONSIDERED]]
    if is_wide := file.codes.shape[1] >= WIDE:
        considered = rows[free[:_MOST_CONSIDERED]]
        drawn = _across_groups(file.codes[considered], labels[free[:_MOST_CONSIDERED]])
        if len(drawn) >= count:
            return considered[drawn[:count]]
    inputs = Features.of(file.codes[rows[order[:MOST_UNLABELLED]]], seed)(file.codes[rows[some]])
    # A last layer would learn the noise of rows that were picked as the most extreme of their kind.
    promise = np.ones(len(some)) if is_wide else _promise(inputs, labels[some], seed)
    # Sorting exponential waiting times draws by weight, without replacement.
    waits = Stream.SUGGESTIONS.rng(seed, 1).exponential(size=len(some)) / promise
    waits[: len(taught)] = 0
    near = np.argsort(waits, kind="stable")[: len(taught) + max(_CANDIDATES, 2 * count)]
    kernel = rbf_kernel(inputs[near], gamma=0.5 / inputs.shape[1])
    if (subjects := labels[some[near]].subjects) is not None:
        kernel = (kernel + (subjects[:, None] == subjects)) / 2  # A subject's rows are alike.
    return rows[some[near[_most_telling(kernel, promise[near], len(taught), count)]]]


def write_suggestions(path: Path, file: CodesFile, rows: IntArray, pair: Sequence[str]) -> None:
    """Write each row's number and id, and a column for each factor with what is known of it."""
    known = tables.label_table(_labels_so_far(file, pair)[rows]).rename(columns=str.casefold)
    ids = {} if file.ids is None else {"id": [file.ids[row] for row in rows]}
    labels = {name: known.get(name.casefold(), "") for name in pair}
    tables.write_table(path, pd.DataFrame({"row": rows, **ids, **labels}))


def read_labelled(
    path: Path, filled: Sequence[Path], **options: Any
) -> tuple[CodesFile, IntArray, list[str]]:
    """A codes file with some tables' labels over its own, and those tables' rows and factors.

    `options` are those of `read_codes`. They may name a factor that only the tables have.
    """
    found = [tables.read_table(each, options.get("encoding")) for each in filled]
    tabled = {name.casefold() for table in found for name in table}
    kinds = {flag: options.get(flag, ()) for flag in ("continuous", "discrete")}
    options |= {k: [n for n in names if n.casefold() not in tabled] for k, names in kinds.items()}
    file = tables.read_codes(path, partial=True, **options)
    if not found:
        return file, np.empty(0, int), []
    merged, rows, given = tables.label_table(file.labels), [], set()
    for table in found:
        places, factors = _rows_and_factors(table, file)
        rows.append(places)
        for column in factors:
            name = next((n for n in merged if n.casefold() == column.casefold()), column)
            given.add(name)
            cells = np.array(merged.get(name, [""] * len(file.codes)), object)
            known = np.array(tables.texts(table[column])) != ""
            cells[places[known]] = table[column].to_numpy()[known]
            merged[name] = cells
    for name, continuous in zip(file.labels.names, file.labels.continuous, strict=True):
        if continuous or name not in given:
            flag = "continuous" if continuous else "discrete"
            kinds[flag] = [*kinds[flag], name]
    read = tables.settle(
        merged, Declared(subject="none", missing=options.get("missing", ()), **kinds)
    )
    notes = (*(note for note in file.notes if not note.startswith("Factor ")), *read.notes)
    factors = [name for name in read.labels.names if name in given]
    # What a file records of its own labels does not hold for those that were filled in.
    exact, guessed = bool(options.get("exact_labels")), file.labels.guessed - given
    labels = replace(read.labels, subjects=file.labels.subjects, exact=exact, guessed=guessed)
    return replace(file, labels=labels, notes=notes), np.concatenate(rows), factors


def _rows_and_factors(table: pd.DataFrame, file: CodesFile) -> tuple[IntArray, list[str]]:
    """The file's row for each of the table's, by a column `row` or by ids, and its factors."""
    number = next((name for name in table if name.casefold() == "row"), None)
    roles = {name: role for name, role in tables.roles_of(table).items() if name != number}
    named = next((name for name in roles if roles[name] in ("id", "file")), None)
    factors = [n for n in roles if roles[n] == "factor" and not tables.is_missing(table[n]).all()]
    if not (number or named) or not factors:
        raise CorrdisError(
            f"{table.attrs['file']} needs a column 'row' or 'id', and labels beside it: "
            "fill in the table that --suggest wrote"
        )
    if number is None:
        places = pd.Series(range(len(file.ids or ())), file.ids or (), float)
        rows = places[~places.index.duplicated(keep=False)].reindex(tables.texts(table[named]))
    else:
        rows = tables.numbers(table[number])
    if not (valid := np.isin(rows, np.arange(len(file.codes)))).all():
        problem = f"which names no single row of the codes: {_REMEDY}, with a column 'row'"
        raise tables.column_error(table[number or named], problem, int(valid.argmin()))
    rows, ids = np.asarray(rows, int), file.ids or ()
    for at, text in enumerate(tables.texts(table[named]) if named and ids else ()):
        # A spreadsheet drops the zeros that lead a number.
        if tables.natural_key(text) != tables.natural_key(ids[rows[at]].strip()):
            raise tables.column_error(table[named], f"not row {rows[at]}'s id: {_REMEDY}", at)
    return rows, factors


def _labels_so_far(file: CodesFile, pair: Sequence[str]) -> Labels:
    """The pair's labels that may steer a choice. A file that lacks none is only a trial."""
    names = [name.casefold() for name in file.labels.names]
    labels = file.labels.select([names.index(n.casefold()) for n in pair if n.casefold() in names])
    values = labels.values if file.is_test is None else labels.values[~file.is_test]
    return labels.select([]) if np.isfinite(values).sum() == 2 * len(values) else labels


def _across_groups(codes: FloatArray, labels: Labels) -> IntArray:
    """Shuffled rows in turn from each likely group; none, unless most have one factor's label.

    The nearest class mean leans on whatever goes with the class. So the rows that it misjudges
    are mostly those of the rare groups (Liu et al., 2021).
    """
    from sklearn.metrics import pairwise_distances_argmin

    shares = np.isfinite(labels.values).mean(0)
    if shares.max(initial=0) <= 0.5:
        return np.empty(0, int)
    known = np.flatnonzero(labels.has([factor := int(shares.argmax())]))
    classes = Groups.of(labels, factor, MAX_CLASSES, _RANGES)(labels.values[known, factor])
    classes = np.unique(classes, return_inverse=True)[1]
    inputs = standardized(codes[known], codes[known])
    means = np.stack([inputs[classes == each].mean(0) for each in range(classes.max() + 1)])
    groups = 2 * classes + (pairwise_distances_argmin(inputs, means) == classes)
    return known[np.argsort(places_in_groups(groups, known), kind="stable")]


def _promise(inputs: FloatArray, labels: Labels, seed: int) -> FloatArray:
    """How far each row seems to lie off the correlation, as a weight that is 1 on average.

    Where both factors have labels, that is how ill one's prediction fits the other's. Where only
    one has, it is the error of a line, which leans on the other factor (Liu et al., 2021).
    """
    columns = []
    for factor, known in enumerate(np.isfinite(labels.values).T):
        if known.sum() >= _FEWEST_KNOWN and np.ptp(labels.values[known, factor]):
            own = target_columns(labels[known], factor)
            columns.append((known, (own - own.mean(0)) / own.std(0)))
    errors = np.ones(len(inputs))
    if len(columns) == 2:
        first, second = (_completed(inputs, *each, seed) for each in columns)
        errors = _errors(first, second) + _errors(second, first)
    elif columns and (known := columns[0][0]).sum() > 2 * inputs.shape[1]:
        errors[known] = _errors(inputs[known], columns[0][1])
    return _EVEN + (1 - _EVEN) * errors / (errors.mean() or 1)


def _completed(inputs: FloatArray, known: BoolArray, truth: FloatArray, seed: int) -> FloatArray:
    """A factor's labels, and predictions where there are none."""
    values = np.empty((len(inputs), truth.shape[1]))
    values[known] = truth
    if not known.all():
        kernel = tuned_kernel(inputs[known], truth, seed, FIRMNESS)
        process = GaussianProcess.smoothed(inputs[known], truth, *kernel, seed)[0]
        values[~known] = process(inputs[~known])
    return values


def _errors(inputs: FloatArray, targets: FloatArray) -> FloatArray:
    """Each row's squared error under least squares, as a multiple of the mean."""
    inputs = np.c_[inputs, np.ones(len(inputs))]
    errors = ((targets - inputs @ np.linalg.lstsq(inputs, targets)[0]) ** 2).sum(1)
    return errors / (errors.mean() + 1e-9)


def _most_telling(kernel: FloatArray, promise: FloatArray, taught: int, count: int) -> list[int]:
    """Greedily, the rows that lower the summed posterior variance most, after the first `taught`.

    A row's variance counts more where few others are like it, and its gain is multiplied by its
    `promise`. The posterior covariance is kernel - factor'·factor, and is never formed.
    """
    weights = 1 / kernel.mean(1)
    factor, chosen = np.zeros((taught + count, len(kernel))), list(range(taught))
    variance, reach = kernel.diagonal().copy(), np.einsum("ij,ij,j->i", kernel, kernel, weights)
    for step in range(taught + count):
        if step >= taught:
            gain = promise * reach / (variance + _NOISE)
            gain[chosen] = -np.inf
            chosen.append(int(gain.argmax()))
        row, past = chosen[step], factor[:step]
        new = (kernel[row] - past[:, row] @ past) / np.sqrt(variance[row] + _NOISE)
        moved = kernel @ (weights * new) - past.T @ (past @ (weights * new))
        reach += new * (new * (weights @ new**2) - 2 * moved)
        variance -= new**2
        factor[step] = new
    return chosen[taught:]
