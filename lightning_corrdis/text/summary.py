"""The text of a record. It reads only what `scores.json` holds, so a saved record prints itself."""

import itertools
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from lightning_corrdis.schema import SHIFTS, Content, Verdict
from lightning_corrdis.text import shortcuts
from lightning_corrdis.text.phrases import aligned, short, some, wrapped
from lightning_corrdis.text.verdicts import interval, ranked, sentences, shouted, size, subject

_HEADINGS = {
    "leak/pair": "leak",
    "entanglement/pair": "paper's score",
    "unfairness/pair": "unfairness",
    "parity/pair": "parity gap",
    "dci/disentanglement": "DCI",
    "mig": "MIG",
    "validation/elbo": "ELBO",
    "mcc": "MCC",
    "infomec/modularity": "InfoM",
    "sap": "SAP",
    "probe/r2": "probe's R²",
    "factor_vae": "FactorVAE",
    "unsupervised/total_correlation": "total correlation",
    "cvae/baseline_nll": "baseline's NLL",
    "cvae/negative_elbo": "negative ELBO",
    "cvae/nll": "importance-sampled NLL",
}
"""The short table shows the first few of these that a record has."""
_MOST_COLUMNS, _MOST_PAIRS, _MOST_REMARK_LINES, _MOST_GROUPS = 6, 6, 5, 20
_MANY_LATENTS = 64


class Group(NamedTuple):
    """A probe's accuracy in one combination of two factors, with its 95% interval."""

    name: str
    accuracy: float
    low: float
    high: float
    rows: int


def summary(record: Content, verbose: bool = False) -> str:
    """The verdict, its size, one small table and the next command; if `verbose`, all the rest."""
    protocol, shown = record["protocol"], in_question(record["verdicts"])
    latents, head = protocol.get("latents", ()), [*protocol.get("headlines", ())]
    candidates = record.get("shortcuts", []) if _asks_for_shortcuts(record) else []
    if candidates and (lead := shortcuts.leading(record)):
        head += shortcuts.headline(lead, candidates)
        shown = [
            v for v in record["verdicts"] if {*v["factors"]} == {lead["target"], lead["attribute"]}
        ]
    head += shortcuts.leads(protocol)
    for verdict in shown if verbose else shown[:1]:
        if candidates and not verbose and _is_a_detail(verdict):
            head += [f"  Their effects on the code lie {size(verdict)} apart."] * bool(
                size(verdict)
            )
            continue
        first, *evidence = sentences(verdict, latents, verbose)
        head += [first, *(f"  {line}" for line in (*evidence, *_correlation(record, verdict)))]
    if verbose:
        tables = [shortcuts.table(candidates, verbose), _pairs(record, None), _probes(record)]
        tables += [*_groups(record), _accuracies(record), _shift(record), _every_score(record)]
        remarks = [*map(wrapped, _remarks(record, set(record["scores"]))), *_skipped(record)]
    else:
        table, keys = _one_table(record)
        tables = [table, _shift(record)]
        remarks = _first_lines([*map(wrapped, _remarks(record, keys))])
    own = [*map(wrapped, protocol.get("lines", ()))]
    command = [f"Next: {shlex.join(words)}"] if (words := _next_command(record, verbose)) else []
    blocks = [[*map(wrapped, head)], *tables, own, [*remarks, *command]]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def group_rows(record: Content, target: str, prefix: str = "") -> list[Group]:
    """The tested groups of the probe for one factor, the worst first."""
    names, matrices = record["protocol"].get("groups", {}), record["matrices"]
    other = next((name for name in names if name != target), None)
    if other is None or f"{prefix}group_accuracy/{target}" not in matrices:
        return []
    columns = [matrices[f"{prefix}group_{key}/{target}"] for key in Group._fields[1:]]
    found = [
        Group(
            f"{short(target)} {short(one)}, {short(other)} {short(two)}",
            *(matrix[i][j] for matrix in columns),
        )
        for (i, one), (j, two) in itertools.product(*map(enumerate, (names[target], names[other])))
    ]
    return sorted((g for g in found if g.rows), key=lambda group: (group.accuracy, -group.rows))


def worst_interval(record: Content, target: str, worst: Group, prefix: str = "") -> str:
    """It allows for the choice of group. Stored records may have only that group's own."""
    low = record["scores"].get(f"{prefix}worst_group_low/{target}", worst.low)
    return interval(low, record["scores"].get(f"{prefix}worst_group_high/{target}", worst.high))


def in_question(verdicts: list[Verdict]) -> list[Verdict]:
    """The pairs that were asked about, or else the one that most needs attention; worst first."""
    verdicts = ranked(verdicts)
    return [verdict for verdict in verdicts if "text" in verdict] or verdicts[:1]


def _asks_for_shortcuts(record: Content) -> bool:
    protocol = record["protocol"]
    return "target" in protocol or (protocol.get("view") == "wide" and "method" not in protocol)


def _is_a_detail(verdict: Verdict) -> bool:
    """Almost any two directions of an embedding are far apart, so only other findings are news."""
    is_news = verdict["verdict"] in ("entangled", "not_held") or verdict.get("label_error")
    return verdict.get("view") == "wide" and not (is_news or verdict.get("turning"))


def _correlation(record: Content, verdict: Verdict) -> Iterator[str]:
    if "cramers_v" in record["matrices"] and {*verdict["factors"]} <= {*record["factors"]}:
        a, b = map(record["factors"].index, verdict["factors"])
        r, v = (record["matrices"][name][a][b] for name in ("correlation", "cramers_v"))
        measures = [f"r = {r:z.2f}"] if r is not None else []
        measures += [f"Cramér's V = {v:.2f}"] if v is not None else []
        if measures:
            counts = [
                record["protocol"].get("labelled_rows", {}).get(f) for f in verdict["factors"]
            ]
            rows = "labelled" if any(n and not n["train"] for n in counts) else "training"
            rows = "resampled training" if record["protocol"].get("kernel") else rows
            rows = "scored" if "trained_on" in record["protocol"] else rows
            yield f"Their correlation in the {rows} rows: {' and '.join(measures)}."


def _one_table(record: Content) -> tuple[list[str], set[str]]:
    """The table that suits the question, and the keys of the scores in it."""
    verdicts, scores = record["verdicts"], record["scores"]
    found = record.get("shortcuts", []) if _asks_for_shortcuts(record) else []
    if len(found) > (1 if "target" in record["protocol"] else 2):
        return shortcuts.table(found, False), set()
    if "leads" in record["protocol"]:
        return [], set()
    if len(verdicts) > 1 and sum("text" in verdict for verdict in verdicts) != 1:
        return _pairs(record, _MOST_PAIRS), set()
    keys = [key for key in _HEADINGS if key in scores][:_MOST_COLUMNS]
    if (_is_embedding(record) or _asks_for_shortcuts(record) or not keys) and (
        table := _probes(record)
    ):
        return table, {key for key in scores if key.startswith(("worst_group/", "angle/"))}
    rows = {"": "these rows"}
    if any(scores.get(f"independent/{key}", scores[key]) != scores[key] for key in keys):
        rows = {"": "correlated", "independent/": "independent"}
    cells = [[label, *(_number(record, p + key) for key in keys)] for p, label in rows.items()]
    return aligned([["", *map(_HEADINGS.__getitem__, keys)], *cells]) if keys else [], set(keys)


def _is_embedding(record: Content) -> bool:
    """Whether the code is one that people read through a probe."""
    protocol = record["protocol"]
    return protocol.get("view") == "wide" or len(protocol.get("latents", ())) >= _MANY_LATENTS


def _pairs(record: Content, most: int | None) -> list[str]:
    if len(verdicts := ranked(record["verdicts"])) < 2:
        return []
    if most:
        verdicts.sort(key=lambda verdict: "text" not in verdict)
    shown, wide = verdicts[:most], record["protocol"].get("view") == "wide"
    pairs = "pair" if len(shown) == len(verdicts) else f"{len(shown)} of {len(verdicts):,} pairs"
    rows = [[subject(verdict), shouted(verdict["verdict"]), size(verdict)] for verdict in shown]
    return aligned([[pairs, "verdict", f"{'angle' if wide else 'leak'} (95% interval)"], *rows], 3)


def _probes(record: Content) -> list[str]:
    rows = [
        [
            short(target),
            f"{groups[0].name} (n = {groups[0].rows:,})",
            f"{groups[0].accuracy:.2f} ({worst_interval(record, target, groups[0])})",
            _number(record, f"balanced_accuracy/{target}"),
            _number(record, f"probe_leak/{target}"),
        ]
        for target in record["protocol"].get("groups", ())
        if (groups := group_rows(record, target))
    ]
    head = ["linear probe", "worst group", "its accuracy", "all groups", "leak"]
    return aligned([head, *rows], 2) if rows else []


def _groups(record: Content) -> Iterator[list[str]]:
    for target in record["protocol"].get("groups", ()):
        if groups := group_rows(record, target):
            worst = f", the worst {_MOST_GROUPS} groups" * (len(groups) > _MOST_GROUPS)
            rows = [
                [f"  {g.name}", f"{g.accuracy:.2f}", interval(g.low, g.high), f"{g.rows:,}"]
                for g in groups[:_MOST_GROUPS]
            ]
            head = [f"probe for {short(target)}{worst}", "accuracy", "95% interval", "test rows"]
            yield aligned([head, *rows])


def _accuracies(record: Content) -> list[str]:
    """The trees' accuracy for each factor, beside guesses that are made without the code."""
    rows = []
    for factor, guesses in enumerate(record["matrices"].get("baselines", ())):
        if (key := f"accuracy/{record['factors'][factor]}") in record["scores"]:
            best = max(guess for guess in guesses if guess is not None)
            cells = [_number(record, key), f"{guesses[factor]:z.2f}", f"{best:z.2f}"]
            rows.append([short(record["factors"][factor]), *cells])
    head = ["accuracy, or R² of a quantity", "trees", "chance", "from another factor's label"]
    return aligned([head, *rows]) if rows else []


def _shift(record: Content) -> list[str]:
    """The accuracy of the frozen trees for the correlated factors, as the correlation turns."""
    names = record["protocol"].get("shifted", ())
    keys = {name: [f"shift/{shift}/{name}" for shift in SHIFTS] for name in names}
    rows = [
        [short(name), *(_number(record, key) for key in own)]
        for name, own in keys.items()
        if record["scores"].keys() & own
    ]
    return aligned([["frozen accuracy, if the correlation is", *SHIFTS], *rows]) if rows else []


def _every_score(record: Content) -> list[str]:
    scores = record["scores"]
    keys = [key for key in scores if not key.startswith("independent/")]
    rows = [[key, f"{scores[key]:z.4g}"] for key in keys]
    if any(scores.get(f"independent/{key}", scores[key]) != scores[key] for key in keys):
        for row in rows:
            other = scores.get(f"independent/{row[0]}")
            row.append("" if other is None else f"{other:z.4g}")
        rows.insert(0, ["", "correlated", "independent"])
    return aligned(rows)


def _remarks(record: Content, keys: set[str]) -> Iterator[str]:
    """The doubts about these scores, and then how the rows were read."""
    for cause, moved in record["protocol"].get("warnings", {}).items():
        if moved := [key for key in moved if key in keys]:
            yield f"Warning: {cause}. That moves {some(moved, 4)}."
    yield from record["protocol"].get("notes", ())


def _first_lines(remarks: list[str]) -> list[str]:
    lines = itertools.accumulate(remark.count("\n") + 1 for remark in remarks)
    kept = sum(count <= _MOST_REMARK_LINES for count in lines)
    rest = len(remarks) - kept
    return remarks[:kept] + [f"More notes, which --verbose shows: {rest}."] * (rest > 0)


def _skipped(record: Content) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for keys, reason in record["protocol"].get("skipped", {}).items():
        by_reason.setdefault(reason, []).extend(keys.split(", "))
    for reason, skipped in by_reason.items():
        yield wrapped(f"Skipped {some(skipped, 12)}: {reason}.")


def _next_command(record: Content, verbose: bool) -> list[str]:
    """The remedy, if something needs one, or else the way to every score."""
    protocol, lead = record["protocol"], shortcuts.leading(record)
    checkpoint = protocol.get("checkpoint")
    if not (given := protocol.get("arguments") or (checkpoint and [str(checkpoint)])):
        return []
    adapt, budget = ["corrdis", "adapt", *given, "--pair"], ["--labels", "100"] * bool(checkpoint)
    reweight = []
    if lead and lead["shortcut"] == "yes":
        if lead.get("untaught") and lead["teaching_rows"]:
            return []  # It takes other rows.
        kind = "jtt" if lead.get("untaught") else "reweight"
        reweight = [*adapt, lead["target"], lead["attribute"], "--map", kind, *budget]
    for verdict in (
        () if reweight and _asks_for_shortcuts(record) else in_question(record["verdicts"])[:1]
    ):
        if verdict.get("label_error") or verdict.get("unsettled"):
            return []  # The next step depends on what only the user knows.
        if verdict.get("view") == "latents" and verdict["verdict"] == "entangled":
            return [*adapt, *verdict["factors"], "--map", "unmix", *budget]
    if reweight:
        return reweight
    if checkpoint:
        return [] if verbose else ["corrdis", "test", "--ckpt_path", *given, "--verbose"]
    named = ["--pair", *protocol["pair"]] if protocol.get("pair") else []
    named += ["--target", protocol["target"]] if "target" in protocol else []
    return [] if verbose else ["corrdis", "audit", *given, *named, "--verbose"]


def _number(record: Content, key: str) -> str:
    return f"{record['scores'][key]:z.2f}" if key in record["scores"] else "-"
