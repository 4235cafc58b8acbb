"""Codes with their labels: the type, its split, and how it is written."""

import csv
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.splits import TEST, TRAINING, rows_to_test
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.tables.values import as_text, is_number, label_table, texts
from lightning_corrdis.streams import Stream

FORMAT = 1

_FEWEST_CODES, _MOST_LEVELS, _RARELY = 20, 64, 0.02
_MOST_GROUPS = 3000


@dataclass(frozen=True, init=False)
class CodesFile:
    """The content of a codes file.

    Attributes:
        codes: (rows, latents), float64.
        code_names: The name of each latent.
        labels: The factors of the same rows. There may be none.
        ids: The text of each row's id, if the file has an id or index column.
        notes: Sentences that tell the user how the file was understood.
        split: (rows,) 0, 1 or 2 for training, validation or test, and 3 for a further part, if
            the file says. The constructor also takes `is_test` for a split in two.
        encoder: What made the codes, if the file says: see `encoder_name`.
    """

    codes: FloatArray
    code_names: tuple[str, ...]
    labels: Labels
    ids: tuple[str, ...] | None
    notes: tuple[str, ...]
    split: IntArray | None
    encoder: str

    def __init__(
        self,
        codes: FloatArray,
        code_names: tuple[str, ...],
        labels: Labels,
        is_test: BoolArray | None = None,
        ids: tuple[str, ...] | None = None,
        notes: tuple[str, ...] = (),
        split: IntArray | None = None,
        encoder: str = "",
    ) -> None:
        split = split if is_test is None else np.where(is_test, TEST, TRAINING)
        vars(self).update(codes=codes, code_names=code_names, labels=labels, ids=ids, notes=notes)
        vars(self).update(split=None if split is None else np.asarray(split), encoder=encoder)

    @property
    def is_test(self) -> BoolArray | None:
        """(rows,) which rows are tested on, if the file has a split."""
        return None if self.split is None else rows_to_test(self.split)

    @property
    def subjects(self) -> Array | None:
        """(rows,) whose row each is, if rows repeat a patient, a speaker or a video."""
        return self.labels.subjects


def encoder_name(made_by: Mapping[str, Any]) -> str:
    """An encoder's name and, after a #, what tells it from others under any name.

    >>> encoder_name({"encoder": "hf:bert", "layer": 3, "weights": "9f2c"})
    'hf:bert #9f2c, layer 3'
    """
    layer = "" if made_by.get("layer") is None else f", layer {made_by['layer']}"
    weights = f" #{made_by['weights']}" if made_by.get("weights") else ""
    return f"{made_by.get('encoder', '')}{weights}{layer}"


def split_of(file: CodesFile, seed: int = 0) -> IntArray:
    """Each row's part: the file's own, or else a seeded third for testing.

    Copies stay together, and so do the rows of a subject. Where they allow it, every class is on
    both sides.
    """
    if file.split is not None:
        return file.split
    if file.subjects is not None:
        return np.where(_subjects_to_test(file, seed), TEST, TRAINING)
    originals, copy_of = np.unique(first_copies(file), return_inverse=True)
    is_test = Stream.SPLIT.rng(seed).permutation(len(originals)) < len(originals) // 3
    return np.where(_with_every_class(is_test, file.labels[originals]), TEST, TRAINING)[copy_of]


def first_copies(file: CodesFile) -> IntArray:
    """For each row, the number of the first row of which it is a copy, or else its own.

    Copies have equal codes and equal labels. A quantised model gives one code to different
    samples, so its rows are copies only if their ids are equal too.
    """
    same_code, own = _firsts(row.tobytes() for row in file.codes), np.arange(len(file.codes))
    if (same_code == own).all():
        return own
    same_row = _firsts(zip(same_code, (row.tobytes() for row in file.labels.values), strict=True))
    if not _is_quantised(file.codes[same_code == own], int((same_row == own).sum())):
        return same_row
    return own if file.ids is None else _firsts(zip(same_row, file.ids, strict=True))


def write_codes(path: str | Path, file: CodesFile) -> None:
    """Write codes, labels, subjects, split and ids, whole or not at all, as `.npz` or `.csv`.

    An npz file records which columns are codes and which factors are continuous. A CSV file is a
    plain table, so where flags said that when it was read, it needs the same flags again.
    """
    suffix, labels = Path(path).suffix.lower(), label_table(file.labels)
    if suffix == ".npz":
        with _writing(path) as partial, partial.open("wb") as stream:
            return np.savez(stream, **_arrays(file, labels))
    if suffix != ".csv":
        raise CorrdisError(f"cannot tell a format from {path}: end its name with .npz or .csv")
    parts = [pd.DataFrame(file.codes, columns=list(file.code_names), copy=False), labels]
    if file.ids is not None:
        parts.insert(0, pd.DataFrame({"" if "id" in labels else "id": file.ids}))
    if file.subjects is not None:
        parts.append(pd.DataFrame({"subject" + "_id" * ("subject" in labels): file.subjects}))
    if file.labels.exact:
        parts.append(pd.DataFrame({"exact_labels": [True] * len(labels)}))
    if file.split is not None and not np.isin(file.split, (TRAINING, TEST)).all():
        names = np.array(["train", "validation", "test", "unused"])
        parts.append(pd.DataFrame({"split": names[file.split]}))
    elif file.split is not None:
        parts.append(pd.DataFrame({"is_test": file.is_test}))
    return write_table(path, pd.concat(parts, axis=1))


def write_table(path: str | Path, table: pd.DataFrame) -> None:
    """Write a CSV file, whole or not at all, in which text stays text in a spreadsheet."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return as_text(value)
        return "" if value is pd.NA or value != value else value

    with _writing(path) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(cell, table.columns))
        writer.writerows(map(cell, row) for row in table.itertuples(index=False, name=None))


@contextmanager
def _writing(path: str | Path) -> Iterator[Path]:
    try:
        with atomic(path) as partial:
            yield partial
    except OSError as error:
        raise CorrdisError(
            f"cannot write {path} ({error.strerror or error}): choose another place"
        ) from error


def _arrays(file: CodesFile, table: pd.DataFrame) -> dict[str, Any]:
    labels = file.labels
    if all(labels.ordered) and all(is_number(c) for own in labels.classes for c in own or ()):
        factors = table.to_numpy(np.float64)
    else:
        factors = np.array([texts(column) for _, column in table.items()], str).T
    arrays = {
        "format": FORMAT,
        "codes": file.codes,
        "code_names": np.array(file.code_names, str),
        "factors": factors,
        "factor_names": np.array(labels.names, str),
        "is_continuous": np.array(labels.continuous, bool),
        "is_test": file.is_test,
        "split": file.split,
        "ids": None if file.ids is None else np.array(file.ids, str),
        "subjects": None if file.subjects is None else np.array(file.subjects.tolist(), str),
        "exact_labels": labels.exact or None,
    }
    return {key: array for key, array in arrays.items() if array is not None}


def _with_every_class(is_test: BoolArray, labels: Labels) -> BoolArray:
    """Move a row of each class that one side lacks, if that takes no other class from its side."""
    sides = is_test.astype(int)
    discrete = np.flatnonzero(np.logical_not(labels.continuous))
    classes = np.nan_to_num(labels.values[:, discrete], nan=-1).astype(int) + 1
    factors = np.arange(len(discrete))
    counts = np.zeros((2, len(discrete), classes.max(initial=0) + 1), int)
    np.add.at(counts, (sides[:, None], factors, classes), 1)
    counts[:, :, 0] = len(sides) + 1  # No label is no class.
    single = counts.sum(axis=0) == 1
    for side, factor, lacking in np.argwhere((counts == 0) & (counts[::-1] > 1)):
        rows = np.flatnonzero(classes[:, factor] == lacking)
        spare = ((counts[1 - side] > 1) | single)[factors, classes[rows]].all(axis=1)
        if spare.any() and not counts[side, factor, lacking]:
            sides[row := rows[spare.argmax()]] = side
            counts[side, factors, classes[row]] += 1
            counts[1 - side, factors, classes[row]] -= 1
    return sides.astype(bool)


def _subjects_to_test(file: CodesFile, seed: int) -> BoolArray:
    """Of three stratified folds of whole subjects, the one with most classes on both sides."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from sklearn.model_selection import StratifiedGroupKFold

    owners, labels = pd.factorize(file.subjects)[0], file.labels
    links = coo_array(
        (np.ones(len(owners)), (owners, owners[first_copies(file)])), (len(owners),) * 2
    )
    joined = connected_components(links, directed=False)[1][owners]
    if (count := joined.max() + 1) < 2:
        raise CorrdisError(
            "all rows are of one subject, or of subjects that share copies, so none is left to "
            "test on: add subjects, or pass --subject none"
        )
    # The folds take a step for each group, so very many subjects go in random bundles.
    groups = Stream.SHUFFLE.rng(seed).permutation(count)[joined] % _MOST_GROUPS
    discrete = [i for i, continuous in enumerate(labels.continuous) if not continuous]
    discrete.sort(key=lambda i: (labels.names[i] in labels.guessed, len(labels.classes[i] or ())))
    classes = np.nan_to_num(labels.values[:, discrete], nan=-1).astype(int).T + 1
    strata, most = np.zeros(len(groups), int), min((groups.max() + 1) // 2, len(groups) // 3)
    for column in classes:
        finer = pd.factorize(strata * (column.max() + 1) + column)[0]
        strata = finer if finer.max() < most else strata
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of rare classes.
        folds = list(StratifiedGroupKFold(min(3, count)).split(strata, strata, groups))

    def merit(fold: tuple[IntArray, IntArray]) -> tuple[bool, int, float]:
        shared = sum(len(np.intersect1d(column[fold[0]], column[fold[1]])) for column in classes)
        return all(map(len, fold)), shared, -abs(len(fold[1]) / len(groups) - 1 / 3)

    return np.isin(np.arange(len(groups)), max(folds, key=merit)[1])


def _firsts(keys: Iterable[Hashable]) -> IntArray:
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(key, row) for row, key in enumerate(keys)])


def _is_quantised(codes: FloatArray, labelled_apart: int) -> bool:
    """Whether different samples could well share one of these distinct codes.

    They could if the codes are few, if more than a few of them have several labels or would meet
    by chance, or if every latent has only a few levels.
    """
    if (rows := len(codes)) < _FEWEST_CODES or labelled_apart > (1 + _RARELY) * rows:
        return True
    counts = [np.unique(latent, return_counts=True)[1] for latent in codes.T]
    meeting = np.prod([count @ (count - 1) / (rows * (rows - 1)) for count in counts])
    return bool(max(map(len, counts)) <= min(_MOST_LEVELS, rows / 2) or rows * meeting > _RARELY)
