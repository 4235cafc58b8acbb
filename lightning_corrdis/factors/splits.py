"""The split of rows into training, validation and test: read a user's, or make one."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError

TRAINING, VALIDATION, TEST = PARTS = (0, 1, 2)
PART_NAMES = ("training", "validation", "test")

_WORDS = {
    **dict.fromkeys(("train", "training", "trainval", "trn"), TRAINING),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development"), VALIDATION),
    **dict.fromkeys(("test", "testing", "tst", "holdout", "heldout", "eval", "evaluation"), TEST),
}
_TRUTH = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}
_FILLERS = {"set", "data", "split", "image", "images", "id", "ood", "public", "private"}
_FILLERS |= {"is", "in", "for", "row", "flag", "mask"}
_SPLIT_NAME = re.compile(
    r"((.* )?(data)?(split|partition)s?|train( or| val| valid)? ?test|((cv|k|strat) ?)?fold)"
    r"( (id|idx|index|no|number|name|label|type|array))?"
)
_SHORT = {"tr": "train", "va": "validation", "te": "test"}
"""These name parts only under a header that names a split; elsewhere they may be languages."""
_SUFFIX = "( (id|idx|index|no|num|number|name|label|code|type|flag|array))?"
_SPLIT = re.compile(rf"((.* )?(data ?)?(split|partition)s?|train( or| val| valid)? ?test){_SUFFIX}")
_MAYBE_SPLIT = re.compile(r"(sub|data ?)?set|usage|phase|stage")
_FOLD = re.compile(r"(cv ?|k ?|strat )?fold( (id|idx|index|no|number))?")
_FLAG = re.compile(r"(is|in|for)? ?(?P<part>[a-z]+?) ?(set|image|row|mask|flag)?")
_SPELL_IT = "write train, validation or test, or 0, 1 or 2 for them"

_FLAG_ALLOWS = {
    (TRAINING, True): (TRAINING,),
    (TRAINING, False): (VALIDATION, TEST),
    (VALIDATION, True): (VALIDATION,),
    (VALIDATION, False): (TRAINING, TEST),
    (TEST, True): (VALIDATION, TEST),
    (TEST, False): (TRAINING, VALIDATION),
}
"""The parts that a row may be in, by what a column such as `is_test` says of it."""


class SplitError(CorrdisError):
    """A column does not say which part a row is in.

    Attributes:
        column: Its name.
        problem: The cause and the remedy, to follow the column's name.
        row: The first row at fault, if the fault lies in a row.
    """

    def __init__(self, column: str, problem: str, row: int | None = None) -> None:
        super().__init__(f"column {column!r} {problem}")
        self.column, self.problem, self.row = column, problem, row


class Split(NamedTuple):
    """Each row's part (rows,), and a sentence that says where that was read."""

    parts: IntArray
    note: str


def part_named(name: str, alone: bool = False) -> int | None:
    """The part that a cell, a folder or a file is named after.

    Args:
        name: Any text.
        alone: Whether it must name nothing else, since `after_training` may well be a class.

    >>> [part_named(name) for name in ("Train", "id_val", "PublicTest", "test2017", "contest")]
    [0, 1, 2, 2, None]
    >>> part_named("test tube"), part_named("test tube", alone=True)
    (2, None)
    """
    said = re.findall(r"[^\W\d]+", re.sub("(held|hold) out", "holdout", words(name)))
    if alone and not {*said} <= {*_WORDS, *_FILLERS}:
        return None
    found = {_WORDS[word] for word in said if word in _WORDS}
    return found.pop() if len(found) == 1 else None


def parts_named(names: Iterable[str]) -> dict[str, int | None]:
    """The part of each name. Beside `test`, `eval` means validation."""
    parts = {name: part_named(name) for name in names}
    evals = [name for name in parts if parts[name] == TEST and "eval" in name.casefold()]
    if len(evals) < list(parts.values()).count(TEST):
        parts |= dict.fromkeys(evals, VALIDATION)
    return parts


def names_split(name: str) -> bool:
    """Whether an array of this name, beside the data, can only be their split."""
    flag = words(name).startswith("is ") and part_named(name, alone=True) is not None
    return flag or _SPLIT_NAME.fullmatch(words(name)) is not None


def marks_split(name: str, cells: Array) -> bool:
    """Whether a column says which part each row is in, by its header or by its cells.

    >>> marks_split("Partition", np.array([0, 2])), marks_split("set", np.array([0, 2]))
    (True, False)
    """
    header = words(name)
    if header in ("is test", "istest", "split", "partition"):
        return True
    seen = set(_distinct(cells[:: max(1, len(cells) // 2000)])[0]) - {"", "nan"}
    named = set(map(part_named, seen))
    if None not in named and len(named) > 1 and all(map(_only_names_a_part, seen)):
        return True
    if _FOLD.fullmatch(header) or _SPLIT.fullmatch(header):
        coded = all(cell.lstrip("-").isdigit() or cell.casefold() in _SHORT for cell in seen)
        return named != {None} or coded
    if _MAYBE_SPLIT.fullmatch(header):
        return TRAINING in named
    if (part := _flagged(name)) is None or not all(cell.casefold() in _TRUTH for cell in seen):
        return False
    # Where most rows are "valid", the word means that they are sound.
    return part != VALIDATION or _flags(cells).mean() <= 0.5


def read_split(columns: Mapping[str, Array]) -> Split:
    """Read the columns that mark a split. Several, as `is_train` and `is_test`, must agree.

    >>> read_split({"is_train": np.array([1, 0, 0]), "is_test": np.array([0, 0, 1])}).parts
    array([0, 1, 2], dtype=int8)

    Raises:
        SplitError: The cells are unknown or ambiguous, or the columns disagree.
    """
    folds = [name for name, cells in columns.items() if _are_folds(name, cells)]
    if len(folds) == len(columns):
        numbers = columns[folds[0]].astype(np.float64)
        note = f"Column {folds[0]!r} numbers folds: fold {numbers.max():g} tests, the rest train."
        return Split(np.where(numbers == numbers.max(), TEST, TRAINING).astype(np.int8), note)
    names = [name for name in columns if name not in folds]
    allowed = np.ones((len(columns[names[0]]), len(PARTS)), bool)
    for name in names:
        allowed &= _allowed(name, columns[name])
        if not (possible := allowed.any(axis=1)).all():
            problem = f"disagrees with column {names[0]!r} on the split: delete one of the two"
            raise SplitError(name, problem, int(possible.argmin()))
    parts = np.select([allowed[:, TRAINING], allowed[:, TEST]], [TRAINING, TEST], VALIDATION)
    return Split(parts.astype(np.int8), f"The split comes from {' and '.join(map(repr, names))}.")


def rows_to_test(split: IntArray) -> BoolArray:
    """The rows to test on: the test rows, or the validation rows of a split that has none."""
    return split == (TEST if (split == TEST).any() else VALIDATION)


def describe_split(split: IntArray) -> str:
    """One sentence that says how many rows each part has.

    >>> describe_split(np.array([0, 0, 0, 1, 2]))
    'The split has 3 training, 1 validation and 1 test rows.'
    """
    training, validation, test = np.bincount(split, minlength=len(PARTS))
    counts = f"{training:,} training, {validation:,} validation and {test:,} test rows"
    stand_in = ", so the validation rows are tested on" if validation and not test else ""
    return f"The split has {counts}{stand_in}."


def lots(identities: Array) -> FloatArray:
    """For each row a number in [0, 1) that depends on nothing but its 64-bit hash."""
    return (identities >> np.uint64(11)) / 2.0**53


def split_by_lot(lot: FloatArray, validation: float, test: float, fewest: int = 1) -> IntArray:
    """Give the rows with the lowest `lots` to the test part, and the next to validation.

    A row's part then depends on that row alone. Only where a part would get under `fewest` rows is
    its share raised, which makes it depend on the other rows too.

    >>> split_by_lot(np.array([0.9, 0.05, 0.15, 0.5]), validation=0.1, test=0.1)
    array([0, 2, 1, 0], dtype=int8)
    """
    parts = np.zeros(len(lot), np.int8)
    for part, share, limit in (TEST, test, test), (VALIDATION, validation, test + validation):
        free = parts == TRAINING
        if share and free.any():
            least = np.sort(lot[free])[:fewest][-1]
            parts[free & ((lot < limit) | (lot <= least))] = part
    return parts


def words(name: str) -> str:
    """A name as lower-case words: `isTest`, `is_test` and `IS-TEST` are all `is test`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=^is)(?=test|train|val))", " ", name)
    return " ".join(re.findall(r"[^\W_]+", parted)).casefold()


def _only_names_a_part(cell: str) -> bool:
    return {*re.findall(r"[^\W\d]+", words(cell))} <= {*_WORDS, *_FILLERS}


def _distinct(cells: Array) -> tuple[list[str], IntArray]:
    """The distinct cells as text, with 1.0 as 1, and each row's place among them."""
    places: dict[object, int] = {}
    plain = np.nan_to_num(cells, nan=np.inf) if cells.dtype.kind == "f" else cells
    inverse = np.array([places.setdefault(cell, len(places)) for cell in plain.tolist()], int)
    texts = ("" if cell == np.inf else str(cell).strip() for cell in places)
    return [re.sub(r"(?<=\d)[.,]0+$", "", text) for text in texts], inverse


def _flagged(name: str) -> int | None:
    """The part that a header such as `is_test` asks about."""
    match = _FLAG.fullmatch(words(name))
    return _WORDS.get(match["part"]) if match else None


def _flags(cells: Array) -> BoolArray:
    texts, inverse = _distinct(cells)
    return np.array([_TRUTH.get(text.casefold(), False) for text in texts])[inverse]


def _are_folds(name: str, cells: Array) -> bool:
    return bool(_FOLD.fullmatch(words(name))) and all(
        text.lstrip("-").isdigit() for text in _distinct(cells)[0]
    )


def _allowed(name: str, cells: Array) -> BoolArray:
    """Which parts (rows, parts) a column leaves open to each row."""
    texts, inverse = _distinct(cells)
    texts = [_SHORT.get(text.casefold(), text) for text in texts]
    named, flagged = parts_named(texts), _flagged(name)
    allowed = np.zeros((len(texts), len(PARTS)), bool)
    for place, text in enumerate(texts):
        if (part := named[text]) is not None:
            allowed[place, part] = True
        elif flagged is not None and text.casefold() in _TRUTH:
            allowed[place, _FLAG_ALLOWS[flagged, _TRUTH[text.casefold()]]] = True
        elif flagged is None and text in ("0", "1", "2"):
            allowed[place, int(text)] = True
        else:
            found = f"holds {text[:120]!r}" if text else "is empty"
            remedy = _SPELL_IT if flagged is None else "write true or false, or test or train"
            raise SplitError(name, f"{found}: {remedy}", int((inverse == place).argmax()))
    if flagged is None and set(texts) == {"0", "1"} and allowed[inverse, VALIDATION].mean() > 0.5:
        raise SplitError(name, f"holds more 1s than 0s, so either may mean training: {_SPELL_IT}")
    return allowed[inverse]
