"""Tell a file's repeated rows from different samples that happen to have one code."""

from collections.abc import Hashable, Iterable

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.io.tables import CodesFile

FEWEST_CODES = 20
"""With fewer distinct codes, a file is taken to come from a quantised model."""
MOST_LEVELS = 64
"""So it is if no latent has more values than this, and each value recurs in different codes."""
RARELY = 0.02
"""So it is if more than this share of codes would meet by chance, or have several labels."""


def first_copies(file: CodesFile) -> IntArray:
    """For each row, the number of the first row of which it is a copy, or else its own.

    Copies have equal codes and equal labels. A quantised model gives one code to different
    samples, so its rows are copies only if their ids are equal too.
    """
    same_code = _firsts(row.tobytes() for row in file.codes)
    own = np.arange(len(same_code))
    if (same_code == own).all():
        return own
    same_row = _firsts(zip(same_code, (row.tobytes() for row in file.labels.values), strict=True))
    codes = file.codes[same_code == own]
    shared = np.count_nonzero(same_row == own) > (1 + RARELY) * len(codes)
    if not shared and not _is_coarse(codes):
        return same_row
    return own if file.ids is None else _firsts(zip(same_row, file.ids, strict=True))


def _firsts(keys: Iterable[Hashable]) -> IntArray:
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(key, row) for row, key in enumerate(keys)])


def _is_coarse(codes: FloatArray) -> bool:
    """Whether different samples could well get the same one of these distinct codes."""
    if (rows := len(codes)) < FEWEST_CODES:
        return True
    counts = [np.unique(latent, return_counts=True)[1] for latent in codes.T]
    meeting = np.prod([count @ (count - 1) / (rows * (rows - 1)) for count in counts])
    return bool(max(map(len, counts)) <= min(MOST_LEVELS, rows / 2) or rows * meeting > RARELY)
