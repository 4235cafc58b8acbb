"""Read a user's joint table of two factors."""

from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.tables.cells import is_number
from lightning_corrdis.io.tables.columns import read_table


def read_weights(path: Path) -> FloatArray:
    """The block of numbers in an npy file, or in a text table without its row and column names."""
    if path.suffix.lower() == ".npy":
        return np.stack([column.numbers for column in read_table(path).columns], axis=1)
    first, *others = read_table(path, is_data=_is_weights).columns
    crossed = all(is_number(column.name) for column in others) and not is_number(first.name)
    names_rows = crossed or roles.is_index(first) or np.isnan(first.numbers).all()
    columns = others if others and names_rows else [first, *others]
    for column in columns:
        if (bad := np.isnan(column.numbers)).any():
            row = int(bad.argmax())
            raise column.error(f"{column.shown(row)}: give a weight, or 0", row)
    return np.stack([column.numbers for column in columns], axis=1)


def _is_weights(top: list[str]) -> bool:
    """Whether the top row holds weights. pandas heads its columns 0, 1, 2 and so on."""
    filled = list(filter(None, top))
    counts = len(filled) > 2 and filled == list(map(str, range(len(filled))))
    return is_number(top[0]) and not counts
