"""The small pieces of which summaries and messages are made."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

WIDTH = 100


def wrapped(line: str) -> str:
    """A line of output, broken at `WIDTH` columns and without control characters."""
    return textwrap.fill(_printable(line), WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def short(name: str, most: int = 27) -> str:
    """A user's name for a factor, without its middle if it is long."""
    half = (most - 1) // 2
    return name if len(name) <= most else f"{name[:half]}…{name[-half:]}"


def some(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first of many texts, and how many are left.

    >>> some(["a", "b", "c", "d"], 2)
    'a, b and 2 more'
    """
    return separator.join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)


def quoted(text: object) -> str:
    """A user's text on one line of a message."""
    text = str(text)
    return repr(text if len(text) <= 120 else f"{text[:117]}...")


def listing(names: Sequence[str], most: int = 8) -> str:
    """The first few of a user's names, for a message.

    >>> listing(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    return some([quoted(name) for name in names], most)


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The lines of a table. Its first `left` columns are flush left, and the others flush right.

    >>> aligned([["", "before", "after"], ["leak", "0.61", "0.13"]])
    ['      before  after', 'leak    0.61   0.13']
    """
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    return [
        "  ".join(
            cell.ljust(widths[i]) if i < left else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)
