"""What `scores.json` holds. A number that is undefined is `None` there."""

from typing import Any, Literal, NotRequired, TypedDict

Word = Literal["entangled", "separate", "undecided", "not_held"]

SHIFTS = ("same", "independent", "opposite")
"""The correlations under which a frozen read-out is tested: r, 0 and -r."""
ENTANGLED_ABOVE, SEPARATE_BELOW = 0.15, 0.2
"""Where the whole interval of a leak must lie for each verdict."""
HARMFUL_ABOVE, HARMLESS_BELOW = 0.02, 0.1
"""Where the whole interval of an attribute's harm must lie for a shortcut, and for none."""
LARGEST = 100.0
"""The high end of an interval that the rows do not bound."""


class PartEntry(TypedDict):
    """A size, with its 95% interval, in the rows where a factor has these values."""

    factor: str
    values: str
    size: float
    low: float
    high: float


class DirectionEntry(TypedDict):
    """The leak of `source` into a latent of `target`, with its 95% interval.

    Attributes:
        part: Where the leak is largest, if it differs with a third factor.
        rare: The shift of a rare class of the source, as a share of the gap between classes.
    """

    source: str
    target: str
    latent: int
    leak: float
    low: float
    high: float
    combined: float
    part: NotRequired[PartEntry | None]
    rare: NotRequired[PartEntry | None]


class Verdict(TypedDict):
    """The verdict on one pair of factors, and its evidence.

    Attributes:
        factors: The two names.
        view: Whether single `latents` were judged, or directions in a `wide` code.
        leak: The size in the first view, and `angle` in the second.
        low: The low end of that size's 95% interval.
        high: The high end.
        rows: How many rows it rests on.
        units: How many independent observations those are: rows, or subjects.
        label_error: Whether it would be entangled with exact labels, but wrong ones explain it too.
        held: For each factor, whether the code holds it; `None` if the rows cannot say.
        confounded: Whether one factor determines the other.
        latents: For each factor, the latents that carry it.
        mixed_latents: Further latents that move with both.
        directions: One for each factor that the code holds.
        held_fixed: The other factors that were held fixed.
        not_fixed: Those that could not be.
        turning: Columns that nobody called factors, and that change the verdict if held fixed.
        unsettled: Whether the verdict is undecided until the user says what those are.
        scarce: Combinations that have few rows or none, as (first, second, rows).
        units_to_decide: About how many units would decide an undecided pair.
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
    units: NotRequired[int]
    label_error: NotRequired[bool]
    confounded: NotRequired[bool]
    latents: NotRequired[list[list[int]]]
    mixed_latents: NotRequired[list[int]]
    directions: NotRequired[list[DirectionEntry]]
    held_fixed: NotRequired[list[str]]
    not_fixed: NotRequired[list[str]]
    turning: NotRequired[list[str]]
    unsettled: NotRequired[bool]
    scarce: NotRequired[list[tuple[str, str, int]]]
    units_to_decide: NotRequired[int | None]
    text: NotRequired[str]


class Shortcut(TypedDict):
    """Whether a linear classifier of the `target` leans on an `attribute`.

    Attributes:
        tied: Whether the two go together in the training rows; `None` if those cannot say.
        harm: How much lower the test accuracy is where the attribute is unusual for the class.
        low: The low end of its 95% interval, which holds for all the candidates at once.
        high: The high end.
        rows: The test rows that have both labels.
        cramers_v: The two factors' association in the training rows.
        accuracy: The mean over the groups, weighted as in training.
        group: The worst group's two values.
        worst_group: Its accuracy, whose interval has the keys that end in `_low` and `_high`.
        learned: Whether the classifier beats chance on the test rows.
        teaching_rows: For a shortcut, the training and validation rows that have both labels.
        untaught: Whether none of them is of the worst group.
        mended_worst_group: The worst accuracy of a last layer that is fitted with group weights.
        file: Whose codes these are, where several are compared.
    """

    target: str
    attribute: str
    shortcut: Literal["yes", "no", "undecided"]
    tied: bool | None
    harm: float | None
    low: float
    high: float
    rows: int
    cramers_v: float | None
    accuracy: NotRequired[float | None]
    group: NotRequired[list[str]]
    worst_group: NotRequired[float]
    worst_group_low: NotRequired[float]
    worst_group_high: NotRequired[float]
    learned: bool
    teaching_rows: NotRequired[int]
    untaught: NotRequired[bool]
    mended_worst_group: NotRequired[float]
    file: NotRequired[str]


class Content(TypedDict):
    """The whole file. Its entries are those of a `Record`."""

    format: int
    protocol: dict[str, Any]
    factors: list[str]
    scores: dict[str, float]
    verdicts: list[Verdict]
    matrices: dict[str, Any]
    shortcuts: NotRequired[list[Shortcut]]
