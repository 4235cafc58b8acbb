"""What a folder's tables and subfolders say of its images: their labels, classes and split."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.factors.splits import TRAINING, part_named, parts_named
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.tables.cells import TEXT, Column
from lightning_corrdis.sources.own.annotations import Annotations, Reading
from lightning_corrdis.sources.own.matching import Matched, match, match_tables, read_partition
from lightning_corrdis.sources.own.names import Finder, list_folder
from lightning_corrdis.text.phrases import listing, quoted

LABEL_TABLES = ("labels", "factors", "attributes", "metadata", "list_attr_celeba")
"""The names of tables of labels, at any depth: Waterbirds', Hugging Face's, CelebA's, and so on."""
SPLIT_TABLES = ("list_eval_partition", "split", "splits", "partition")
"""The names of tables that hold only the split."""

_CELEBA_IMAGES = "img_align_celeba"
_CELEBA_TABLES = (
    "../list_*",
    "../../list_*",
    "../Anno/list_*",
    "../Eval/list_*",
    "../../Anno/list_*",
    "../../Eval/list_*",
)
_FIRST_TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_UNKNOWN = -1


def read_folder(folder: Path, reading: Reading) -> Annotations:
    """A folder's images, as `names`: first those that a table lists, in its order."""
    paths, tables = list_folder(folder)
    if reading.first_release:
        tables = [t for t in tables if t.parent == folder and t.suffix.lower() in _FIRST_TABLES]
    else:
        paths, tables = _with_celeba(folder, paths, tables)
    listed = _listed(folder, paths, tables, reading)
    unlisted = np.setdiff1d(np.arange(len(paths)), listed.images, assume_unique=True)
    if reading.first_release and listed.tables:
        unlisted = unlisted[:0]
    notes = listed.notes
    if len(extras := _named_elsewhere(listed.columns, paths, unlisted)):
        notes.append(f"{len(extras):,} files such as {quoted(paths[extras[0]])} are left out: "
                     "another column names them, as it would masks.")  # fmt: skip
        unlisted = np.setdiff1d(unlisted, extras)
    if listed.tables and len(unlisted):
        example = quoted(paths[unlisted[0]])
        notes.append(f"{len(unlisted):,} images such as {example} have no row, so no labels.")
    paths = paths[np.concatenate([listed.images, unlisted])]
    found = reading.annotate(listed.columns, len(listed.images))
    found = replace(found, labels=found.padded(len(paths)), names=paths, notes=notes + found.notes)
    if reading.first_release:
        return found
    splitting = [t for t in tables if _is_named(t, SPLIT_TABLES) and t not in listed.tables][:1]
    depth, by_folder = _parts_by_path(paths)
    claims = [(found.split, "")]
    claims += [_parts_by_table(table, folder, paths, reading) for table in splitting]
    claims += [
        (listed.parts, "the tables' names"),
        (by_folder, "the names of the files or folders"),
    ]
    found = replace(found, split=_agreed(claims, paths, found.notes))
    if not (found.labels.names or reading.unlabelled) and (classes := _classes(paths, depth)):
        named = replace(reading, factors=(), continuous=(), discrete=["class"])
        read = named.annotate([classes], len(paths))
        found.notes.extend(["The subfolders' names are the factor 'class'.", *read.notes])
        found = replace(found, labels=read.labels)
    used = {table.resolve() for table in (*listed.tables, *splitting)}
    if unused := [_shown(t, folder) for t in tables if t.resolve() not in used]:
        found.notes.append(f"Not used: {listing(unused)}. --data.labels names a table to use.")
    return found


def _with_celeba(folder: Path, paths: Array, tables: list[Path]) -> tuple[Array, list[Path]]:
    """CelebA keeps other versions of its images beside the usual ones, and its tables above."""
    if (aligned := np.strings.find(paths, f"{_CELEBA_IMAGES}/") >= 0).any():
        paths = paths[aligned]
    if not tables and (aligned.any() or folder.name == _CELEBA_IMAGES):
        tables = sorted({t.resolve() for pattern in _CELEBA_TABLES for t in folder.glob(pattern)})
    return paths, tables


def _listed(folder: Path, paths: Array, tables: list[Path], reading: Reading) -> Matched:
    """The rows of the tables of labels. With no labels wanted, they may still hold the split."""
    if reading.has_table and not isinstance(reading.labels, str | Path):
        return match(reading.table(folder), folder, paths)
    if reading.unlabelled and reading.first_release:
        return Matched()
    try:
        return match_tables(_label_tables(folder, tables, reading), folder, paths, reading.encoding)
    except CorrdisError:
        if reading.unlabelled:
            return Matched()
        raise


def _label_tables(folder: Path, tables: list[Path], reading: Reading) -> list[Path]:
    """The one table of labels, or one for each subfolder or part."""
    if reading.has_table:
        everywhere = [table for table in tables if table.name == str(reading.labels)]
        return everywhere if len(everywhere) > 1 else [reading.locate(folder)]
    tables = [t for t in tables if t.stem.lower() not in SPLIT_TABLES or reading.first_release]
    sheets = [t for t in tables if t.suffix.lower() not in (".txt", ".xlsx", ".json")]
    top = [table for table in sheets if table.parent == folder]
    for candidates in (
        [table for table in sheets if table.stem.lower() in LABEL_TABLES],
        [table for table in tables if _is_named(table, LABEL_TABLES) and not top],
        [table for table in tables if table.stem.lower() == "list_attr_celeba"],
    ):
        depth = min((len(table.parts) for table in candidates), default=0)
        nearest = [table for table in candidates if len(table.parts) == depth]
        if nearest and len({table.parent for table in nearest}) == len(nearest):
            return nearest
    by_part = [table for table in top if part_named(table.stem) is not None]
    if len(top) < 2 or len(by_part) > 1:
        return top if len(top) < 2 else by_part
    raise CorrdisError(
        f"{folder} holds several tables, {listing([table.name for table in top])}: "
        "name the one with the labels, as in --data.labels FILE, or pass --data.labels none"
    )


def _is_named(table: Path, names: Sequence[str]) -> bool:
    """JSON files have too many forms to be read, and are only named as not used."""
    return table.stem.lower() in names and table.suffix.lower() != ".json"


def _named_elsewhere(columns: Sequence[Column], paths: Array, unlisted: IntArray) -> IntArray:
    """The images without a row of their own that another column names."""
    others = [column for column in columns if len(unlisted) and roles.holds_file_names(column)]
    finder = Finder(paths)
    named = [row for column in others for cell in column.cells for row in finder.matches(cell)]
    return np.intersect1d(unlisted, named).astype(int)


def _parts_by_table(
    table: Path, folder: Path, paths: Array, reading: Reading
) -> tuple[IntArray, str]:
    """The parts that a table of file names and parts gives. CelebA's has no header."""
    columns = read_partition(table, reading.encoding)
    key, *others = sorted(columns, key=lambda column: not roles.holds_file_names(column))
    marks = roles.assign(others, (), None).splits
    if not marks:
        raise CorrdisError(
            f"{table} has no column of parts: name one 'split', or give the file another name"
        )
    parts, images = np.full(len(paths), _UNKNOWN), Finder(paths).rows(key)
    parts[images[images >= 0]] = roles.split_of(marks).parts[images >= 0]
    return parts, _shown(table, folder)


def _parts_by_path(paths: Array) -> tuple[int | None, IntArray | None]:
    """The depth of the folders that are named after parts, and each image's part.

    A class may be called `train` too, so most names at one depth must be those of parts.
    """
    folders, inverse = _folders(paths)
    for depth in range(max(map(len, folders))):
        names = [folder[depth] if depth < len(folder) else "" for folder in folders]
        if parts := _mostly_parts(names):
            return depth, np.array(parts)[inverse]
    stems = (PurePosixPath(path).stem for path in paths)
    if part_named(PurePosixPath(paths[0]).stem) is not None and (parts := _mostly_parts([*stems])):
        return None, np.array(parts)
    return None, None


def _mostly_parts(names: list[str]) -> list[int] | None:
    parts = parts_named(set(names) - {""})
    named = [part for part in parts.values() if part is not None]
    if len(set(named)) < 2 or 2 * len(named) < len(parts):
        return None
    return [_UNKNOWN if (part := parts.get(name)) is None else part for name in names]


def _folders(paths: Array) -> tuple[list[tuple[str, ...]], IntArray]:
    """The distinct folders as their names from the top, and each image's place among them."""
    places: dict[str, int] = {}
    inverse = [places.setdefault(path.rpartition("/")[0], len(places)) for path in paths]
    return [PurePosixPath(folder).parts for folder in places], np.array(inverse)


def _classes(paths: Array, split_depth: int | None) -> Column | None:
    """The names of the highest folders that tell images apart and are no parts of the split."""
    folders, inverse = _folders(paths)
    for depth in range(max(map(len, folders))):
        names = [folder[depth] if depth < len(folder) else "" for folder in folders]
        if depth != split_depth and len(set(names) - {""}) > 1:
            if split_depth is not None and depth > split_depth:
                names = _without_catch_alls(
                    names, ["/".join(f[: split_depth + 1]) for f in folders]
                )
            return Column("class", np.array(names, TEXT)[inverse], "the folders")
    return None


def _without_catch_alls(names: list[str], parts: list[str]) -> list[str]:
    """Blank a part's only folder, as in `test/images`, if parts with several have no such class."""
    held = {part: {n for n, p in zip(names, parts, strict=True) if p == part} for part in {*parts}}
    classes = {name for own in held.values() if len(own) > 1 for name in own}
    return [name if name in classes or not classes else "" for name in names]


def _agreed(
    claims: Sequence[tuple[IntArray | None, str]], paths: Array, notes: list[str]
) -> IntArray | None:
    """Each image's part, from the first of several origins that knows it."""
    split = np.full(len(paths), _UNKNOWN, np.int8)
    for parts, origin in claims:
        if parts is None:
            continue
        known = split[: len(parts)]
        if (overruled := (known == TRAINING) & (parts > TRAINING)).any():
            warnings.warn(
                f"{quoted(paths[overruled.argmax()])} is among {overruled.sum():,} images that "
                f"train, as the table says, though {origin} hold them out: check the split",
                CorrdisWarning,
                stacklevel=2,
            )
        if (new := (known == _UNKNOWN) & (parts != _UNKNOWN)).any():
            known[new] = parts[new]
            notes += [f"The split comes from {origin}."] * bool(origin)
    if (unknown := split == _UNKNOWN).all():
        return None
    if unknown.any():
        example = quoted(paths[unknown.argmax()])
        notes.append(f"{unknown.sum():,} images such as {example} are in no part, so they train.")
    return np.where(unknown, TRAINING, split).astype(np.int8)


def _shown(table: Path, folder: Path) -> str:
    return str(table.relative_to(folder) if table.is_relative_to(folder) else table)
