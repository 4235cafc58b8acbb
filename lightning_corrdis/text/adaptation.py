"""What an adaptation mended, left and harmed. It reads only what `scores.json` holds."""

import math
import re
from collections.abc import Iterator

from lightning_corrdis.schema import ENTANGLED_ABOVE, Content, Verdict
from lightning_corrdis.text import summary as general
from lightning_corrdis.text.phrases import aligned, short, some, wrapped
from lightning_corrdis.text.shortcuts import change as paired
from lightning_corrdis.text.verdicts import shouted, size

HARM = 0.05
"""A score is harmed if it falls by so much, and by more than the test rows' noise."""
_MOST_LINES = 23
_MEANS = {"worst_group": "The worst group", "balanced_accuracy": "The mean over groups"}
_MEANS["weighted_accuracy"] = "The mean on rows like the training rows"


def summary(record: Content, verbose: bool = False) -> str:
    """The result before and after, one table, the harms and a hint; if `verbose`, all the rest."""
    change, protocol = _Change(record), record["protocol"]
    rows = [*(change.probes() if change.balanced else change.verdicts())]
    head = change.headline({r[0]: f"{r[2]} ({r[3]})" if change.balanced else r[1] for r in rows})
    table = aligned(rows, 2) if len(rows) > 1 else []
    blocks = [[*map(wrapped, head)], table, [*map(wrapped, change.advice())]]
    if verbose:
        blocks += [change.groups(), ["Before adaptation:", general.summary(record, verbose)]]
    else:
        doubts = protocol.get("warnings", {}).items()
        notes = [f"Warning: {cause}." for cause, keys in doubts if change.shows(keys)]
        notes = [*map(wrapped, [*notes, *protocol.get("notes", ())])]
        while notes and _joined([*blocks, notes[:1]]).count("\n") < _MOST_LINES:
            blocks[-1].append(notes.pop(0))
        blocks[-1] += [f"More notes, which --verbose shows: {len(notes)}."] * bool(notes)
    return _joined(blocks)


def _joined(blocks: list[list[str]]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


class _Change:
    """A record before and after each number of labels. A stage is the prefix of its keys."""

    def __init__(self, record: Content) -> None:
        self.record, self.scores = record, record["scores"]
        self.made = record["protocol"]["adaptation"]
        self.after = {f"{count:,} labels": f"adapted_{count}/" for count in self.made["labels"]}
        self.shown = [("before", ""), *self.after.items()]
        self.last = self.made[self.shown[-1][1].rstrip("/")]
        # Stored records may not say whether their map is balanced.
        self.balanced = self.last.get("balanced", self.last["map"] in ("reweight", "erase"))
        self.target, self.other = self.pair = self.made["pair"]

    def headline(self, cells: dict[str, str]) -> Iterator[str]:
        """`cells` has the verdict, or the worst group's accuracy, for each row of the table."""
        both, label = " and ".join(map(short, self.pair)), self.shown[-1][0]
        how = f"{self.last['map']} on {label}"
        if label in cells:
            subject = f"The worst group for {short(self.target)}" if self.balanced else both
            yield f"{subject}: {cells.get('before', 'unknown')} before, {cells[label]} after {how}."
        else:
            yield f"{both}: {how} is fitted, but the other rows are too few to judge it."
        stage = self.shown[-1][1]
        for key, what in _MEANS.items():
            if f"{stage}{key}_change/{self.target}" in self.scores:
                yield f"  {what}: {paired(self.scores, stage + key, f'/{self.target}')}."
        if "effect" in self.last:
            yield f"  In the adapted codes, {self.last['effect']}."
        if (read := self.scores.get(f"{stage}fresh_probe/{self.other}")) is not None:
            chance = self._number(f"{stage}fresh_probe_chance/{self.other}")
            yield (
                f"  On other rows, a fresh linear probe still reads {short(self.other)} with an "
                f"accuracy of {read:.2f}, where chance is {chance}."
            )

    def shows(self, keys: list[str]) -> bool:
        """Whether any of these scores bears on what the summary says."""
        return not self.balanced or any(re.search("group|probe|accuracy", key) for key in keys)

    def verdicts(self) -> Iterator[list[str]]:
        measure = "angle" if self.record["protocol"].get("view") == "wide" else "leak"
        headings = (f"accuracy: {short(name)}" for name in self.pair)
        yield ["", "verdict", f"{measure} (95% interval)", *headings]
        for label, stage in self.shown:
            if verdict := self._verdict(stage):
                accuracies = (self._number(stage + self._accuracy(name)) for name in self.pair)
                yield [label, shouted(verdict["verdict"]), size(verdict), *accuracies]

    def probes(self) -> Iterator[list[str]]:
        yield ["", "worst group", "its accuracy", "95% interval", "rows", "all groups", "leak"]
        for label, stage in self.shown:
            keys = (f"{stage}{key}/{self.target}" for key in ("balanced_accuracy", "probe_leak"))
            for g in general.group_rows(self.record, self.target, stage)[:1]:
                ends = general.worst_interval(self.record, self.target, g, stage)
                worst = [g.name, f"{g.accuracy:.2f}", ends, f"{g.rows:,}"]
                yield [label, *worst, *map(self._number, keys)]

    def groups(self) -> list[str]:
        rows: dict[str, list[str]] = {}
        for _, stage in self.shown if self.balanced else ():
            for g in general.group_rows(self.record, self.target, stage):
                rows.setdefault(g.name, [g.name, f"{g.rows:,}"]).append(f"{g.accuracy:.2f}")
        return aligned([["group", "rows", *dict(self.shown)], *rows.values()]) if rows else []

    def advice(self) -> Iterator[str]:
        """The harms, what the table's last row does not show, and what to try."""
        if self.last.get("shares_subjects"):
            yield "Your split's parts share subjects, so these numbers are not for new subjects."
        if harms := [*self._harms()]:
            yield f"HARM: {some(harms, 3, '; ')}."
        stage, own = self.shown[-1][1], self.last.get("map_verdict")
        after = None if self.balanced else self._verdict(stage)
        held = zip(self.pair, after["held"] if after else self.made.get("held", ()), strict=False)
        if absent := [short(name) for name, is_held in held if is_held is False]:
            yield f"The codes may not hold {' or '.join(absent)}: no map can add what is missing."
        elif self.last.get("needs_exact_labels"):
            yield (
                "The map's latents look separate, but wrong labels could hide a leak in them. "
                "If the labels have no errors, give --exact-labels."
            )
        elif after and own and own["verdict"] != after["verdict"]:
            yield f"The map's own latents are {shouted(own['verdict'])}: leak {size(own)}."
        elif after and after["verdict"] == "separate" and after.get("mixed_latents"):
            yield "Both factors still move other latents: read the pair from the map's."
        unmended = any(v["verdict"] in ("entangled", "undecided") for v in (after, own) if v)
        if self.balanced:
            unmended = self.scores.get(f"{stage}probe_leak_low/{self.target}", 0) > ENTANGLED_ABOVE
            counts = self.record["matrices"].get(f"group_rows/{self.target}", ())
            if untested := sum(row.count(0) for row in counts):
                yield f"Groups that have no test row, and may be worse: {untested:,}."
        if (harms or unmended) and not absent and "hint" in self.last:
            yield f"Try {self.last['hint']}."

    def _harms(self) -> Iterator[str]:
        """With the most labels first. To lose the second factor is a balanced map's purpose."""
        kept = [n for n in self.record["factors"] if not (self.balanced and n == self.other)]
        watched = {self._accuracy(name): f"the accuracy for {short(name)}" for name in kept}
        if self.balanced:
            watched[f"worst_group/{self.target}"] = "the worst group's accuracy"
            watched[f"balanced_accuracy/{self.target}"] = "the accuracy over all groups"
        for label, stage in reversed(self.after.items()):
            worse = {
                key: f"{what} falls" for key, what in watched.items() if self._fell(stage, key)
            }
            bound = max(self.scores.get("leak/pair_high", math.inf), ENTANGLED_ABOVE)
            if not self.balanced and self.scores.get(f"{stage}leak/pair_low", 0) > bound:
                worse["leak/pair"] = "the leak rises"
            for key, what in worse.items():
                yield f"on {label}, {what} from {self._number(key)} to {self._number(stage + key)}"

    def _fell(self, stage: str, key: str) -> bool:
        """By the paired interval, where there is one."""
        if (high := self.scores.get(stage + key.replace("/", "_change_high/", 1))) is not None:
            return high < 0
        least = max(HARM, math.sqrt(2 / self.record["protocol"].get("test_rows", 1)))
        return self.scores.get(key, math.nan) - self.scores.get(stage + key, math.nan) > least

    def _verdict(self, stage: str) -> Verdict | None:
        found = self.made[stage[:-1]].get("verdicts", ()) if stage else self.record["verdicts"]
        return next((each for each in found if {*each["factors"]} == {*self.pair}), None)

    def _accuracy(self, name: str) -> str:
        """The key on independent factors, if there is one: there the partner cannot help."""
        key = f"accuracy/{name}"
        return f"independent/{key}" if f"independent/{key}" in self.scores else key

    def _number(self, key: str) -> str:
        return f"{self.scores[key]:z.2f}" if key in self.scores else "-"
