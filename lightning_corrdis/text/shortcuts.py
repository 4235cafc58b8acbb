"""Shortcuts, leads and comparisons of files, in plain words."""

from collections.abc import Iterator
from typing import Any

from lightning_corrdis.schema import Content, Shortcut
from lightning_corrdis.text.phrases import aligned, short, some, wrapped

_HEADS = {"yes": "TAKES A SHORTCUT through", "no": "takes NO SHORTCUT through"}
_HEADS["undecided"] = "MAY take a shortcut through"
_MOST_SHOWN, _MOST_IDS = 10, 6


def leading(record: Content) -> Shortcut | None:
    """The most harmful. Of two with one answer, that whose target was named first."""
    if not (found := record.get("shortcuts")):
        return None
    first = (record["protocol"].get("pair") or record["factors"])[0]
    alike = (entry for entry in found if entry["shortcut"] == found[0]["shortcut"])
    return next(
        (entry for entry in alike if entry["target"] == first and len(found) == 2), found[0]
    )


def headline(first: Shortcut, found: list[Shortcut]) -> Iterator[str]:
    """Whether the classifier takes this shortcut, what it loses, and what can be won back."""
    target, attribute = short(first["target"]), short(first["attribute"])
    rivals = sum(entry["target"] == first["target"] for entry in found)
    through = (
        f"any of {rivals} attributes" if first["shortcut"] == "no" and rivals > 1 else attribute
    )
    yield f"A linear classifier of {target} {_HEADS[first['shortcut']]} {through}."
    if first["shortcut"] != "yes" and not first["learned"]:
        yield f"  It does no better than chance, so the codes may not hold {target}."
    if first["tied"] is False:
        yield f"  In the training rows, {attribute} does not go with {target}."
    elif not first["rows"]:
        yield f"  No test row has a label of {attribute}: label some."
    elif first["harm"] is None:
        yield f"  No class has test rows with both a usual and an unusual {attribute}: add some."
    else:
        yield f"  Where {attribute} is unusual for the class, the accuracy lost is {_harm(first)}."
    if first["tied"] is None and first["shortcut"] == "undecided":
        yield f"  The training rows do not clearly show that {attribute} goes with {target}."
    if "group" in first:
        yield (
            f"  Its worst group, {target} {short(first['group'][0])} with {attribute} "
            f"{short(first['group'][1])}, gets {first['worst_group']:.2f} "
            f"({first['worst_group_low']:.2f} to {first['worst_group_high']:.2f})"
            + (
                f", against {usual:.2f} on rows like the training rows."
                if (usual := first.get("accuracy"))
                else "."
            )
        )
    if (mended := first.get("mended_worst_group")) is not None:
        yield f"  With a new last layer and group weights, the worst group gets {mended:.2f}."
    elif first.get("untaught") and first["teaching_rows"]:
        yield "  No training or validation row is of that group: add some, for a new last layer."


def table(found: list[Shortcut], verbose: bool) -> list[str]:
    """A row for each candidate, if there are several."""
    rows = [
        [
            *([short(entry["file"], 60)] if "file" in entry else []),
            short(entry["target"]),
            short(entry["attribute"]),
            entry["shortcut"],
            _harm(entry) + ", but not tied in training" * (entry["tied"] is False),
            f"{entry['worst_group']:.2f}" if "worst_group" in entry else "-",
        ]
        for entry in (found if verbose else found[:_MOST_SHOWN])
    ]
    head = ["file"] * (len(rows) > 0 and "file" in found[0]) + ["target", "attribute", "shortcut"]
    more = [f"and {len(found) - len(rows)} more, which --verbose shows"] * (len(found) > len(rows))
    cells = [[*head, "harm (95% interval)", "worst group"], *rows]
    if any(entry["harm"] is None and entry["rows"] for entry in found[1:]):
        more.append("A dash: the test rows do not part it from the target or a shortcut above.")
    return [*aligned(cells, len(head)), *more] if len(rows) > 1 else []


def leads(protocol: dict[str, Any]) -> Iterator[str]:
    """Where the classifier fails, if no attribute is labelled."""
    if "leads" not in protocol:
        return
    target = short(protocol["target"])
    yield f"No attribute is labelled, so there is no verdict on a shortcut for {target}."
    if protocol.get("has_subjects"):
        yield "  The subjects are no attribute. To rank them as one, pass --subject none."
    for lead in protocol["leads"]:
        yield (
            f"  Among {lead['rows']:,} similar test rows of class {short(lead['class'])}, a linear "
            f"classifier misses {lead['wrong'] / lead['rows']:.0%}, against "
            f"{lead['elsewhere']:.0%} of the others: {some([*map(short, lead['ids'])], _MOST_IDS)}."
        )
    if protocol["leads"]:
        yield "These are leads, and chance gives some too. Label what they share, and audit again."
    else:
        yield "Its errors on the test rows do not gather anywhere."


def change(scores: dict[str, float], key: str, factor: str = "") -> str:
    """A paired difference with its interval, as a gain, a loss or no change."""
    size, low, high = (scores[f"{key}_change{end}{factor}"] for end in ("", "_low", "_high"))
    word = "a gain" if low > 0 else "a LOSS" if high < 0 else "no change"
    return f"{word} ({size:+z.2f}, from {low:+z.2f} to {high:+z.2f})"


def comparison(record: Content, verbose: bool = False) -> str:
    """Several files side by side."""
    protocol, scores = record["protocol"], record["scores"]
    titles = {"worst_group": "worst group", "balanced_accuracy": "mean over groups"}
    titles["mended_worst_group"] = "worst group, with group weights"
    rows = [["", "file", "accuracy", "against the first (95% interval)"]]
    for key, title in titles.items():
        for place, name in enumerate(n for n in protocol["files"] if f"{n}/{key}" in scores):
            said = change(scores, f"{name}/{key}") if place else ""
            rows.append(
                [title * (not place), short(name, 60), f"{scores[f'{name}/{key}']:.2f}", said]
            )
    names = [*map(short, protocol["grouped_by"])]
    head = f"Classifiers of {names[0]} on the same test rows, grouped by {' and '.join(names)}."
    blocks = [[wrapped(head)], aligned(rows, 4), table(record.get("shortcuts", []), verbose)]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _harm(entry: Shortcut) -> str:
    size = entry["harm"]
    return "-" if size is None else f"{size:z.2f} ({entry['low']:z.2f} to {entry['high']:z.2f})"
