"""What the page of one run, audit or adaptation says."""

import math
import re
from typing import Any

from lightning_corrdis.study.report import score_columns as columns
from lightning_corrdis.study.report.markup import ResultTable
from lightning_corrdis.study.report.results import RunRecord, adaptations, adapted_key, spelled
from lightning_corrdis.study.report.tabulation import ABSENT

FIGURES = {
    "leak": "The evidence: a latent against one factor, with a line for each value of the other. "
    "The lines of a clean latent lie on top of one another.",
    "loss_curves": "The loss during training.",
    "traversals": "Each row changes one latent and leaves the others alone.",
    "importance": "How much each latent helps to predict each factor.",
    "joint": "How often each combination of the pair's values occurs.",
}
_VERDICTS_AFTER = re.compile(r"adaptation\.adapted_(\d+)(?:_(\w+))?\.verdicts")
_SIZES = {"leak": ("leak {}", 2), "angle": ("angle {}°", 0)}


def title(run: RunRecord) -> str:
    """What it is."""
    if "method" not in run.protocol:
        what = f"the codes in {run.protocol.get('source', 'a file')}"
    else:
        what = f"{run.label} on {run.protocol.get('source')}, σ = {run.sigma}, seed {run.seed}"
    kind = {"audit": "Audit", "adapt": "Adaptation"}.get(run.protocol.get("command", ""), "Run")
    return f"{kind} of {what}"


def headlines(run: RunRecord) -> list[tuple[str, str]]:
    """The verdict on each pair that was asked about, and that in words."""
    stages = {
        f"After {match[1]} labels{f', by the {match[2]} map' if match[2] else ''}. ": entries
        for key, entries in run.protocol.items()
        if (match := _VERDICTS_AFTER.fullmatch(key))
    }
    stages = {"Before adaptation. " if stages else "": run.verdicts} | stages
    return [
        (entry["verdict"], stage + entry["text"])
        for stage, entries in stages.items()
        for entry in entries
        if "text" in entry
    ]


def tables(run: RunRecord) -> tuple[list[ResultTable], list[ResultTable]]:
    """The main scores and every verdict; then every score and the protocol."""
    done = adaptations([run])
    rows = []
    for column in (*columns.of_the_pair([run]), *columns.OF_THE_MODEL, columns.CONDITIONAL):
        keys = [column.key, *(adapted_key(column.key, labels, kind) for kind, labels in done)]
        if not run.scores.keys().isdisjoint(keys):
            rows.append(
                [column.heading, *(_number(run.scores.get(k), column.digits) for k in keys)]
            )
    header = ["Score", "Before" if done else "Value", *(f"{n} labels, {kind}" for kind, n in done)]
    judged = [
        [" and ".join(entry["factors"]), entry["verdict"].replace("_", " "), _size(entry)]
        for entry in run.verdicts
    ]
    before = "These are from before adaptation." if done else ""
    scores = [[key, f"{value:.4g}"] for key, value in run.scores.items()]
    protocol = [
        [key, spelled(value)]
        for key, value in run.protocol.items()
        if value is not None and not _VERDICTS_AFTER.fullmatch(key)
    ]
    main = [
        ResultTable("scores", "Main scores", "An arrow points the better way.", header, rows, 1),
        ResultTable(
            "verdicts", "Every pair", before, ["Pair", "Verdict", "Size (95% interval)"], judged
        ),
    ]
    return [table for table in main if table.rows], [
        ResultTable("all", "Every score", "", ["Key", "Value"], scores, 1),
        ResultTable("protocol", "How the scores were made", "", ["Setting", "Value"], protocol),
    ]


def _size(entry: dict[str, Any]) -> str:
    for key, (form, digits) in _SIZES.items():
        if entry.get(key) is not None:
            size, low, high = (_number(entry.get(end), digits) for end in (key, "low", "high"))
            return f"{form.format(size)} ({low} to {high})"
    return ABSENT


def _number(value: float | str | None, digits: int) -> str:
    """Strict JSON spells infinity as text."""
    if value is None:
        return ABSENT
    return "∞" if float(value) == math.inf else f"{float(value):z.{digits}f}"
