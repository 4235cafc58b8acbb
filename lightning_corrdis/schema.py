"""What `scores.json` holds. A number that is undefined is `None` there."""

from typing import Any, Literal, NotRequired, TypedDict

Word = Literal["entangled", "separate", "undecided", "not_held"]

ENTANGLED_ABOVE, SEPARATE_BELOW = 0.15, 0.2
"""Where the whole interval of a leak must lie for each verdict."""
LARGEST = 100.0
"""The high end of an interval that the rows do not bound."""


class DirectionEntry(TypedDict):
    """The leak of `source` into a latent of `target`, with its 95% interval."""

    source: str
    target: str
    latent: int
    leak: float
    low: float
    high: float
    combined: float


class Verdict(TypedDict):
    """The verdict on one pair of factors, and its evidence.

    Attributes:
        factors: The two names.
        view: Whether single `latents` were judged, or directions in a `wide` code.
        leak: The size in the first view, and `angle` in the second.
        low: The low end of that size's 95% interval.
        high: The high end.
        rows: How many rows it rests on.
        held: For each factor, whether the code holds it; `None` if the rows cannot say.
        confounded: Whether one factor determines the other.
        latents: For each factor, the latents that carry it.
        mixed_latents: Further latents that move with both.
        directions: One for each factor that the code holds.
        not_fixed: The other factors that could not be held fixed.
        scarce: Combinations that have few rows or none, as (first, second, rows).
        rows_to_decide: About how many rows would decide an undecided pair.
        text: The verdict in words, for a pair that was asked about.
    """

    factors: list[str]
    verdict: Word
    view: Literal["latents", "wide"]
    leak: NotRequired[float | None]
    angle: NotRequired[float | None]
    low: float
    high: float
    rows: int
    held: list[bool | None]
    confounded: NotRequired[bool]
    latents: NotRequired[list[list[int]]]
    mixed_latents: NotRequired[list[int]]
    directions: NotRequired[list[DirectionEntry]]
    not_fixed: NotRequired[list[str]]
    scarce: NotRequired[list[tuple[str, str, int]]]
    rows_to_decide: NotRequired[int | None]
    text: NotRequired[str]


class Content(TypedDict):
    """The whole file. Its entries are those of a `Record`."""

    format: int
    protocol: dict[str, Any]
    factors: list[str]
    scores: dict[str, float]
    verdicts: list[Verdict]
    matrices: dict[str, Any]
