"""Users' text, as it appears in messages."""

from collections.abc import Sequence


def listing(names: Sequence[str], most: int = 8) -> str:
    """The first few names, for a message.

    >>> listing(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    shown = ", ".join(quoted(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def quoted(text: object) -> str:
    """A user's text on one line of a message."""
    text = str(text)
    return repr(text if len(text) <= 120 else f"{text[:117]}...")
