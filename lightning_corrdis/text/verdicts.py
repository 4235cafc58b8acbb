"""A verdict on a pair of factors, in plain words."""

from collections.abc import Iterator, Sequence

from lightning_corrdis.schema import ENTANGLED_ABOVE, LARGEST, SEPARATE_BELOW, PartEntry, Verdict
from lightning_corrdis.text.phrases import short, some

_URGENCY = ("entangled", "undecided", "separate", "not_held")


def shouted(word: str) -> str:
    """A verdict as it is printed.

    >>> shouted("not_held")
    'NOT HELD'
    """
    return word.replace("_", " ").upper()


def interval(low: float, high: float) -> str:
    """The ends of a leak's interval.

    >>> interval(0.1, 0.25), interval(0.1, LARGEST)
    ('0.10 to 0.25', '0.10 or more')
    """
    return f"{low:.2f} or more" if high >= LARGEST else f"{low:.2f} to {high:.2f}"


def size(verdict: Verdict) -> str:
    """The leak or the angle with its interval, or nothing if there is none."""
    if (angle := verdict.get("angle")) is not None:
        return f"{angle:.0f}° ({verdict['low']:.0f}° to {verdict['high']:.0f}°)"
    if (leak := verdict.get("leak")) is not None:
        return f"{leak:.2f} ({interval(verdict['low'], verdict['high'])})"
    return ""


def subject(verdict: Verdict) -> str:
    """The pair's two names."""
    return " and ".join(map(short, verdict["factors"]))


def ranked(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """The most clearly entangled first."""

    def place(verdict: Verdict) -> tuple[int, float]:
        angle = verdict.get("angle")
        closeness = -(verdict.get("leak") or 0) if angle is None else angle
        return _URGENCY.index(verdict["verdict"]), closeness

    return sorted(verdicts, key=place)


def sentences(verdict: Verdict, latents: Sequence[str] = (), verbose: bool = False) -> list[str]:
    """The verdict, and then its evidence. `latents` are their names, if not z0, z1 and so on."""
    head = f"{subject(verdict)}: {shouted(verdict['verdict'])}"
    if "view" not in verdict:  # A user's metric may give the word alone.
        return [f"{head}."]
    view = "as directions of the whole code" if verdict["view"] == "wide" else "in single latents"
    found = [f"{head} {view}, on {_units(verdict)}."]
    found += _angle(verdict) if verdict["view"] == "wide" else _leak(verdict, latents, verbose)
    holder = "direction of the code" if verdict["view"] == "wide" else "latent"
    found += [
        f"No {holder} clearly follows {short(name)}, once the other factors are held fixed."
        for name, held in zip(verdict["factors"], verdict["held"], strict=True)
        if held is False
    ]
    if loose := verdict.get("not_fixed"):
        found.append(
            f"Not held fixed: {some([*map(short, loose)], 4)} (too few labels, too many classes, "
            "or the pair restated)."
        )
    if turning := verdict.get("turning"):
        fate = "" if verdict.get("unsettled") else " It may be a prediction, so it was let go."
        found.append(
            f"Holding {some([*map(short, turning)], 4)} fixed changes this verdict.{fate} Name a "
            "cause in --factors, or leave a prediction out with --ignore."
        )
    if verdict.get("label_error"):
        found.append(
            "That is so if the labels are exact, but wrong or coarse ones could explain it. "
            "If they have no errors, pass --exact-labels."
        )
    elif verdict["verdict"] == "undecided" and not verdict.get("unsettled"):
        found += _what_would_decide(verdict)
    elif verdict["verdict"] == "separate" and (never := _scarce(verdict, most_rows=0)):
        found.append(f"That leaves out combinations that no row has: {never}.")
    return found


def _leak(verdict: Verdict, latents: Sequence[str], verbose: bool) -> Iterator[str]:
    def named(latent: int) -> str:
        return short(latents[latent]) if latents else f"z{latent}"

    directions = sorted(verdict.get("directions", ()), key=lambda each: -each["leak"])
    for each in directions if verbose else directions[:1]:
        source, target = short(each["source"]), short(each["target"])
        yield (
            f"With {target} held fixed, {source} moves {target}'s latent {named(each['latent'])} "
            f"{each['leak']:.2f} times as far as {target} does "
            f"(95% interval {interval(each['low'], each['high'])})."
        )
        if part := each.get("part"):
            yield f"It is largest where {_where(part)}: {_sized(part)}."
        if verbose and each["low"] > ENTANGLED_ABOVE and each["combined"] > 0.5:
            yield f"The size of that effect depends on {target}."
    for each in directions:
        rare = each.get("rare")
        if rare and (verbose or (rare["low"] > 0.05 and rare["size"] > 0.9 * each["leak"])):
            yield (
                f"The rare group where {_where(rare)} is shifted by {_sized(rare)} of the gap "
                f"between low and high {short(each['target'])}."
            )
    if (mixed := verdict.get("mixed_latents")) and (verbose or verdict["verdict"] == "separate"):
        names = some([*map(named, mixed)], 4)
        yield f"Both factors also move {names}, so a model of all latents may mix them."


def _units(verdict: Verdict) -> str:
    units, rows = verdict.get("units", verdict["rows"]), f"{verdict['rows']:,} rows"
    return rows if units == verdict["rows"] else f"{units:,} subjects ({rows})"


def _where(part: PartEntry) -> str:
    return f"{short(part['factor'])} is {short(part['values'])}"


def _sized(part: PartEntry) -> str:
    return f"{part['size']:.2f} ({interval(part['low'], part['high'])})"


def _angle(verdict: Verdict) -> Iterator[str]:
    if verdict.get("angle") is None:
        return
    yield f"Their effects on the whole code lie {size(verdict)} apart."
    if verdict["verdict"] == "separate":
        yield "A linear read-out can tell them apart, if it is fitted on balanced rows."
    elif verdict["verdict"] == "entangled":
        yield "A linear read-out that ignores one of them loses most of the other."


def _what_would_decide(verdict: Verdict) -> Iterator[str]:
    held = zip(verdict["factors"], verdict["held"], strict=True)
    if verdict.get("confounded"):
        yield "One determines the other, wholly or partly, so their effects cannot be parted."
    elif unsure := [short(name) for name, is_held in held if is_held is None]:
        yield f"These do not show whether the code holds {' or '.join(unsure)}."
    elif verdict["view"] == "latents":
        limits = f"above {ENTANGLED_ABOVE}, and separate one under {SEPARATE_BELOW}"
        yield f"Entangled takes an interval {limits}."
    count = verdict.get("units_to_decide")
    units = "rows" if verdict.get("units", verdict["rows"]) == verdict["rows"] else "subjects"
    ways = [f"about {count:,} {units} like these" if count else f"more {units} with both labels"]
    if verdict.get("confounded"):
        ways = ["rows in which only one changes"]
    if scarce := _scarce(verdict):
        ways.append(f"rows of the scarce combinations: {scarce}")
    yield f"To decide, add {', or '.join(ways)}."


def _scarce(verdict: Verdict, most_rows: float = float("inf")) -> str:
    first, second = map(short, verdict["factors"])
    cells = [
        f"{first} {short(one)} with {second} {short(other)}"
        for one, other, rows in verdict.get("scarce", ())
        if rows <= most_rows
    ]
    return some(cells, 2, "; ")
