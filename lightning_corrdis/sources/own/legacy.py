"""How earlier releases read a table's columns. Their stored runs keep it, and so their data."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.factors.splits import words
from lightning_corrdis.io.tables import Declared, is_missing, numbers, roles_of

_WORD = r"(?i)(.*[^a-z])?({})s?([^a-z].*)?"
_QUANTITY = _WORD.format("age|year|count|weight|income|price|duration|temperature|bmi")
_CATEGORY = _WORD.format(
    "class|classe|label|target|y|id|identity|category|type|kind|code|group|cluster|specie|"
    "object|instance|subject|person|patient|speaker|site|batch|character"
)


def factor_columns(table: pd.DataFrame, declared: Declared) -> list[str]:
    """The columns that could be factors or features. A `set` of numbers was no split."""
    return [
        name
        for name, role in roles_of(table, declared).items()
        if role == "factor" or (words(name) in ("set", "subset") and _is_whole(table[name]))
    ]


def with_kinds(table: pd.DataFrame, declared: Declared, first_release: bool) -> Declared:
    """Declare the kind that each factor of whole numbers had. At first, all were classes."""
    continuous, discrete = (declared.columns(flag, table) for flag in ("continuous", "discrete"))
    for name in factor_columns(table, declared):
        if name not in (*continuous, *discrete) and _is_whole(table[name]):
            measures = not first_release and _is_quantity(name, _known(table[name]))
            (continuous if measures else discrete).append(name)
    return replace(declared, continuous=continuous, discrete=discrete)


def _known(column: pd.Series) -> FloatArray:
    return numbers(column)[~is_missing(column)]


def _is_whole(column: pd.Series) -> bool:
    known = _known(column)
    return bool(len(known) and np.isfinite(known).all() and not (known % 1).any())


def _is_quantity(name: str, values: FloatArray) -> bool:
    name, steps = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name), np.unique(values)
    if re.fullmatch(_CATEGORY, name):
        return False
    if re.fullmatch(_QUANTITY, name):
        return len(steps) > 12
    even = len(set(np.diff(steps))) == 1
    numbering = even and (len(steps) == len(values) or (steps[0] == 0 and name[:7] == "factor_"))
    return len(steps) > (64 if even and steps[0] <= 1 else 40) and not numbering
