"""The parts of a split, which are training, validation and test, and what people call them."""

import re
from collections.abc import Iterable

import numpy as np

from lightning_corrdis.arrays import BoolArray, IntArray

TRAINING, VALIDATION, TEST = PARTS = (0, 1, 2)
PART_NAMES = ("training", "validation", "test")
LEFT_OUT = 3
"""The rows of any further part, which are neither trained nor tested on."""

_WORDS = {
    **dict.fromkeys(("train", "training", "trainval", "trn"), TRAINING),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development"), VALIDATION),
    **dict.fromkeys(("test", "testing", "tst", "holdout", "heldout", "eval", "evaluation"), TEST),
}
_FILLERS = {"set", "data", "split", "image", "images", "id", "ood", "public", "private"}
_FILLERS |= {"is", "in", "for", "row", "flag", "mask"}
_SPLIT_NAME = re.compile(
    r"((.* )?(data)?(split|partition)s?|train( or| val| valid)? ?test|((cv|k|strat) ?)?fold)"
    r"( (id|idx|index|no|number|name|label|type|array))?"
)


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


def rows_to_test(split: IntArray) -> BoolArray:
    """The rows to test on: the test rows, or the validation rows of a split that has none."""
    return split == (TEST if (split == TEST).any() else VALIDATION)


def describe_split(split: IntArray) -> str:
    """One sentence that says how many rows each part has.

    >>> describe_split(np.array([0, 0, 0, 1, 2]))
    'The split has 3 training, 1 validation and 1 test rows.'
    """
    training, validation, test = np.bincount(split, minlength=len(PARTS))[:LEFT_OUT]
    counts = f"{training:,} training, {validation:,} validation and {test:,} test rows"
    stand_in = ", so the validation rows are tested on" if validation and not test else ""
    return f"The split has {counts}{stand_in}."


def words(name: str) -> str:
    """A name as lower-case words: `isTest`, `is_test` and `IS-TEST` are all `is test`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=^is)(?=test|train|val))", " ", name)
    return " ".join(re.findall(r"[^\W_]+", parted)).casefold()
