"""What a folder says of its images: tables give the labels, and subfolders the class and the part.

These are the layouts of Waterbirds, CelebA, Hugging Face's imagefolder and torchvision's
ImageFolder, and the one with a table for each part.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import TRAINING, part_named, parts_named, words
from lightning_corrdis.io.tables import (
    CodesFile,
    Declared,
    as_subjects,
    numbers,
    read_table,
    roles_of,
    settle,
)
from lightning_corrdis.io.tables.reading import unpacked
from lightning_corrdis.sources.own.files import list_folder
from lightning_corrdis.sources.own.names import Finder, Listing, join, names_image
from lightning_corrdis.sources.own.source import Reading
from lightning_corrdis.text.phrases import listing, quoted

LABEL_TABLES = ("labels", "factors", "attributes", "metadata", "list_attr_celeba")
SPLIT_TABLES = ("list_eval_partition", "split", "splits", "partition")

_CELEBA = "img_align_celeba"
_RARELY_TABLES = (".txt", ".xlsx")
_NO_PART = -1


def read_folder(folder: Path, reading: Reading) -> CodesFile:
    """The labels, split and paths (`ids`) of a folder's images: first those that a table lists."""
    paths, tables = list_folder(folder)
    if reading.columns.legacy:
        tables = [table for table in tables if table == unpacked(table)]
    if reading.first_release:
        known = (".csv", ".tsv", *_RARELY_TABLES)
        tables = [t for t in tables if t.parent == folder and t.suffix.lower() in known]
        listed = _listed(folder, Finder(paths), [] if reading.unlabelled else tables, reading)
        return replace(reading.settle(listed.table), ids=tuple(paths[listed.images]))
    paths, tables = _with_celeba(folder, paths, tables)
    finder = Finder(paths)
    listed = _listed(folder, finder, tables, reading)
    order, notes = _order(listed, finder)
    by_path, classes = _subfolders(paths[order], reading, labelled=bool(listed.files))
    readable = [t for t in tables if t.suffix.lower() != ".json" and t not in listed.files]
    partitions = [table for table in readable if _stem(table) in SPLIT_TABLES][:1]
    claims = {table.name: _partition(table, finder, reading, notes)[order] for table in partitions}
    claims |= {"the tables' names": listed.parts, "the names of the folders or files": by_path}
    is_split = any((parts != _NO_PART).any() for parts in claims.values())
    found = _labels(listed, classes, reading, is_split)
    split = _agreed(found.split, claims, paths[order], notes, reading)
    used = {table.resolve() for table in (*listed.files, *partitions)}
    if unused := [t.relative_to(folder).as_posix() for t in tables if t.resolve() not in used]:
        notes.append(f"Not used: {listing(unused)}. --data.labels names a table to use.")
    more = ((0, len(order) - len(found.labels)), (0, 0))
    labels = replace(found.labels, values=np.pad(found.labels.values, more, constant_values=np.nan))
    if labels.subjects is not None:
        labels = replace(labels, subjects=as_subjects(labels.subjects, len(order)))
    ids, said = tuple(paths[order]), (*listed.notes, *found.notes, *notes)
    return CodesFile(np.empty((len(ids), 0)), (), labels, ids=ids, notes=said, split=split)


def _labels(listed: Listing, classes: Array | None, reading: Reading, is_split: bool) -> CodesFile:
    """What the tables say, with the subfolders as the class if they give no factor."""
    table, split, columns = listed.table, None, replace(reading.columns, discrete=["class"])
    if is_split:  # Folds only divide the training rows of such a split.
        marks = [name for name, role in roles_of(table, reading.columns).items() if role == "split"]
        table = table.drop(columns=[name for name in marks if "fold" in name.casefold()])
    if listed.files or classes is None:
        found = reading.settle(table)
        if found.labels.names or classes is None:
            return found
        subject = "none" if found.subjects is None else as_subjects(found.subjects, len(classes))
        split, columns = found.split, replace(columns, subject=subject, ignore=())
    found = settle(pd.DataFrame({"class": classes}), columns)
    return replace(found, split=split, notes=("The subfolders give the class.", *found.notes))


def _with_celeba(folder: Path, paths: Array, tables: list[Path]) -> tuple[Array, list[Path]]:
    """CelebA keeps other versions of its images beside the usual ones, and its tables above."""
    if (aligned := np.strings.find(paths, f"{_CELEBA}/") >= 0).any():
        paths = paths[aligned]
    if not tables and (aligned.any() or folder.name == _CELEBA):
        places = [f"{up}/{side}" for up in ("..", "../..") for side in (".", "Anno", "Eval")]
        tables = [table for place in places for table in sorted((folder / place).glob("list_*"))]
    return paths, tables


def _listed(folder: Path, finder: Finder, tables: list[Path], reading: Reading) -> Listing:
    """The rows of the tables of labels. With no labels wanted, they may still hold the split."""
    if reading.has_table and not isinstance(reading.labels, str | Path):
        return join({folder: read_table(reading.labels)}, folder, finder)
    try:
        files = _label_tables(folder, finder, tables, reading)
        return join({file: reading.read(file) for file in files}, folder, finder)
    except CorrdisError:
        if reading.unlabelled:
            return join({}, folder, finder)
        raise


def _label_tables(folder: Path, finder: Finder, tables: list[Path], reading: Reading) -> list[Path]:
    """The one table of labels, or one for each subfolder or part."""
    if reading.has_table:
        everywhere = [table for table in tables if table.name == str(reading.labels)]
        return everywhere if len(everywhere) > 1 else [reading.locate(folder)]
    tables = [t for t in tables if _stem(t) not in SPLIT_TABLES or reading.first_release]
    tables = [t for t in tables if t.suffix.lower() != ".json"]
    sheets = [t for t in tables if unpacked(t).suffix.lower() not in _RARELY_TABLES]
    top = [t for t in sheets if t.parent == folder and not _lists_pairs(t, finder, reading)]
    named = [t for t in sheets if _stem(t) in LABEL_TABLES] or [
        t for t in tables if _stem(t) in (LABEL_TABLES[-1:] if top else LABEL_TABLES)
    ]
    depth = min((len(table.resolve().parts) for table in named), default=0)
    found = [table for table in named if len(table.resolve().parts) == depth] or top
    if len({table.parent for table in found}) == len(found):
        return found
    if len(by_part := [table for table in top if part_named(table.stem) is not None]) > 1:
        return by_part
    raise CorrdisError(
        f"{folder} holds several tables, {listing([table.name for table in found])}: "
        "name the one with the labels, as in --data.labels FILE, or pass --data.labels none"
    )


def _lists_pairs(file: Path, finder: Finder, reading: Reading) -> bool:
    """Whether a table is called a list of pairs, and unlike labels has no one column of images."""
    if "pairs" not in words(file.stem).split():
        return False
    table = read_table(file, reading.columns.encoding, is_data=lambda top: True)
    naming = [column for _, column in table.items() if finder.share(column) > 0.5]
    return len([c for c in naming if np.isnan(numbers(c)).all()] or naming) != 1


def _order(listed: Listing, finder: Finder) -> tuple[IntArray, list[str]]:
    """The images that have a row, then the others, but for those that another column names."""
    others = np.setdiff1d(np.arange(len(finder.paths)), listed.images)
    roles = roles_of(listed.table) if len(others) else {}
    cells = (cell for name in roles if roles[name] == "file" for cell in listed.table[name])
    masks = np.isin(others, [image for cell in cells for image in finder.matches(str(cell))])
    notes = [
        *_note(finder.paths[others[masks]], "are left out: another column names them, as masks"),
        *_note(finder.paths[others[~masks]], "have no row, so no labels"),
    ]
    return np.concatenate([listed.images, others[~masks]]), notes


def _partition(file: Path, finder: Finder, reading: Reading, notes: list[str]) -> IntArray:
    """Each image's part, from a table of names and parts. CelebA's has no header."""
    table = read_table(file, reading.columns.encoding, is_data=names_image)
    if table.shape[1] == 2 and "split" not in roles_of(table).values():
        table.columns = [table.columns[0], "split"]
    key, split = (
        finder.naming_column(table),
        settle(table, Declared(factors=(), subject="none")).split,
    )
    if key is None or split is None:
        raise CorrdisError(f"{file} needs a column of images and one called split: add them")
    if "factor" in roles_of(table.drop(columns=key)).values():
        notes.append(f"Only the split is read from {file.name}. --data.labels reads its labels.")
    parts, images = np.full(len(finder.paths), _NO_PART), finder.rows(table[key])
    parts[images[images >= 0]] = split[images >= 0]
    return parts


def _subfolders(paths: Array, reading: Reading, labelled: bool) -> tuple[IntArray, Array | None]:
    """Each image's part and class, from the highest level of folders that names either."""
    places, folders = pd.factorize(pd.Series(path.rpartition("/")[0] for path in paths))
    levels = pd.Series(folders).str.split("/", expand=True).fillna("")
    parts, above = np.full(len(paths), _NO_PART), []
    for depth in levels:
        classlike = not (labelled or reading.unlabelled) and depth == levels.columns[-1]
        if named := _parts({*levels[depth]} - {""}, reading, classlike):
            parts = np.array([named.get(name, _NO_PART) for name in levels[depth]])[places]
            above = [levels[higher] for higher in range(depth + 1)]
            levels = levels.drop(columns=depth)
            break
    if not above and part_named(Path(paths[0]).stem) is not None:
        stems = [re.sub(r"\d+", " ", Path(path).stem) for path in paths]
        if _alike(by_stem := parts_named({*stems})) and None not in by_stem.values():
            parts = np.array([by_stem[stem] for stem in stems])
    depth = next((depth for depth in levels if len({*levels[depth]} - {""}) > 1), None)
    if depth is None or reading.unlabelled:
        return parts, None
    names = levels[depth]
    if 0 < len(above) <= depth:  # A part's only folder, such as test/images, may be no class.
        classes = names[names.groupby(above).transform("nunique") > 1]
        names = names.where(names.isin(classes) | classes.empty, "")
    return parts, names.to_numpy(object)[places]


def _parts(names: Collection[str], reading: Reading, classlike: bool) -> dict[str, int]:
    """The parts that sibling folders are named after, if they are. A class may be called train."""
    parts = {name: part for name, part in parts_named(names).items() if part is not None}
    if len({*parts.values()}) < 2 or 2 * len(parts) < len(names):
        return {}
    if _alike(parts) or (len(parts) == len(names) and not classlike):
        return parts
    if len(parts) == len(names) and not reading.columns.factors:
        raise CorrdisError(
            f"the folders {listing(sorted(names))} may be classes or the parts of a split: "
            "pass --data.factors [class] for classes, or --data.labels none for parts"
        )
    return {}


def _alike(parts: Collection[str]) -> bool:
    """Whether the names of two parts differ in nothing else.

    >>> _alike(["seg_train", "seg_test"]), _alike(["train", "test tube"])
    (True, False)
    """
    by_rest = defaultdict(set)
    for name, part in parts_named(parts).items():
        rest = [word for word in re.findall(r"[^\W\d]+", words(name)) if part_named(word) is None]
        by_rest[() if part_named(name, alone=True) is not None else tuple(rest)].add(part)
    return any(len(found) > 1 for found in by_rest.values())


def _agreed(
    declared: IntArray | None,
    claims: dict[str, IntArray],
    paths: Array,
    notes: list[str],
    reading: Reading,
) -> IntArray | None:
    """Each image's part: as the table of labels declares, else by the first claim that has one."""
    split = np.full(len(paths), _NO_PART, np.int8)
    if declared is not None:
        split[: len(declared)] = declared
    for origin, parts in claims.items():
        known = split[: len(parts)]
        if (overruled := (known == TRAINING) & (parts > TRAINING)).any():
            clash = _note(paths[: len(parts)][overruled], f"train, though {origin} hold them out")
            if not (reading.has_table or reading.columns.legacy):
                raise CorrdisError(
                    f"by the table's split, {clash[0][:-1]}: name the table in --data.labels to "
                    "obey it, or its column in --data.ignore"
                )
            notes += clash
        if (new := (known == _NO_PART) & (parts != _NO_PART)).any():
            known[new] = parts[new]
            notes.append(f"The split comes from {origin}.")
    if (split == _NO_PART).all():
        return None
    notes += _note(paths[split == _NO_PART], "are in no part, so they train")
    return np.maximum(split, TRAINING)


def _stem(table: Path) -> str:
    return unpacked(table).stem.lower()


def _note(paths: Array, fact: str) -> list[str]:
    return [f"{len(paths):,} images such as {quoted(paths[0])} {fact}."] if len(paths) else []
