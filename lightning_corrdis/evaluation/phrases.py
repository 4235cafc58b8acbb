"""The small pieces of which a summary's sentences are made."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

WIDTH = 100


def wrapped(line: str) -> str:
    """A line of output, broken at `WIDTH` columns and without control characters."""
    line = "".join(c if c.isprintable() else " " for c in line)
    return textwrap.fill(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def short(name: str) -> str:
    """A user's name for a factor, without its middle if it is long."""
    return name if len(name) <= 27 else f"{name[:13]}…{name[-13:]}"


def both(names: Sequence[str], pair: Sequence[int]) -> str:
    """The names of a pair of factors."""
    return " and ".join(short(names[factor]) for factor in pair)


def some(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first of many texts, and how many are left.

    >>> some(["a", "b", "c", "d"], 2)
    'a, b and 2 more'
    """
    return separator.join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)


def listed(heading: str, scores: Mapping[str, float], words: Mapping[str, str]) -> Iterator[str]:
    """One line of those scores that exist, or no line. `words` has a template for each key."""
    if found := [text.format(scores[key]) for key, text in words.items() if key in scores]:
        yield f"{heading}: {', '.join(found)}."
