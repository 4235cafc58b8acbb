"""The report's tables. A row is one method with one setting at one σ."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lightning_corrdis.study.report import baseline, published
from lightning_corrdis.study.report.baseline import Difference
from lightning_corrdis.study.report.cohorts import Series, at_each_sigma
from lightning_corrdis.study.report.markup import ResultTable
from lightning_corrdis.study.report.picking import Picks
from lightning_corrdis.study.report.results import VERDICTS, RunRecord, adaptations, adapted_key
from lightning_corrdis.study.report.score_columns import (
    FROM_INFORMATION,
    LEAK,
    PAPER,
    PAPER_OTHERS,
    ScoreColumn,
    of_each_factor,
    of_the_pair,
    present,
)
from lightning_corrdis.study.report.spread import LARGEST_LEAK, Spread, is_leak

ABSENT = "–"
_MEANS = "Means over seeds, ± half the width of a 95% interval."


def scores_table(
    name: str,
    title: str,
    compared: Sequence[Series],
    columns: Sequence[ScoreColumn],
    note: str = "",
) -> ResultTable:
    """Some scores of every series. Beside the leak stand the runs' verdicts."""
    every = [run for series in compared for run in series.runs]
    judged = any(run.verdict for run in every) and (name == "pair" or LEAK in columns)
    rows = [
        [sigma, series.label, *[_verdicts(runs)] * judged, str(len(runs))]
        + [_cell(runs, column) for column in columns]
        for sigma, own in at_each_sigma(compared).items()
        for series, runs in own.items()
    ]
    header = ["σ", "Method", *["Verdicts"] * judged, "Seeds", *(c.heading for c in columns)]
    caption = _sentences(_MEANS, *_gaps(every, columns), note)
    return ResultTable(name, title, caption, header, rows, labels=2 + judged)


def differences_table(found: Sequence[Difference], tests: int, note: str = "") -> ResultTable:
    """Each difference from the baseline; `tests` is how many the whole report makes."""
    baselines = {one.baseline.label for one in found}
    several = len(baselines) > 1
    rows = []
    for one in found:
        names = [one.sigma, one.series.label, *[one.baseline.label] * several, one.column.heading]
        difference = one.spread.text(one.column.digits) if one.spread else ABSENT
        p = ABSENT if one.p is None else "< 0.001" if one.p < 0.001 else f"{one.p:.3f}"
        rows.append([*names, str(len(one.spread)), difference, p, one.call])
    header = ["σ", "Method", *["Baseline"] * several, "Score", "Seeds", "Difference", "p", "Result"]
    caption = _sentences(
        "The method's score less the baseline's, over the seeds for which both have it, "
        "± half the width of an uncorrected 95% interval.",
        f"p is from a two-sided paired t-test, with Holm's correction for all {tests} tests. "
        '"Not shown" is no proof that two methods are equal.' * bool(tests),
        f"A test needs {baseline.FEWEST_SEEDS} seeds." * any(one.p is None for one in found),
        note,
    )
    title = f"Differences from {'the baselines' if several else min(baselines)}"
    return ResultTable("differences", title, caption, header, rows, labels=3 + several)


def picks_table(picks: Picks) -> ResultTable:
    """What each setting scored on the seeds that picked."""
    rows = [
        [
            contest.sigma,
            series.label,
            "picked" if series is contest.winner else "",
            ABSENT if merit is None else f"{merit:.{picks.by.digits + 1}f}",
        ]
        for contest in picks.contests
        for series, merit in contest.merits.items()
    ]
    caption = _sentences(
        "Means over the picking seeds, which flatter the winner and are no result.",
        "A setting cannot be picked where one of those seeds lacks the score."
        * any(row[-1] == ABSENT for row in rows),
    )
    title = f"Settings picked by {picks.by.title}, on {seeds_in_words(picks.seeds)}"
    return ResultTable(
        "picks", title, caption, ["σ", "Method", "", picks.by.heading], rows, labels=3
    )


def picking_note(picks: Picks | None) -> str:
    """The sentence that goes with every result that follows a pick."""
    if picks is None:
        return ""
    return (
        f"Each method's setting was picked at each σ by the {picks.by.better} mean of "
        f"{picks.by.title} on {seeds_in_words(picks.seeds)}, and only other seeds are reported."
    )


def adaptation_table(compared: Sequence[Series], note: str = "") -> ResultTable:
    """The same models before and after each map."""
    every = [run for series in compared for run in series.runs]
    worst = of_each_factor(every, "worst_group", "Worst group")
    columns = present([of_the_pair(every)[0], PAPER, *worst], every)
    rows = []
    for sigma, own in at_each_sigma(compared).items():
        for series, runs in own.items():
            for kind, labels in adaptations(runs):
                after = [replace(c, key=adapted_key(c.key, labels, kind)) for c in columns]
                cells = [_cell(runs, c) for both in zip(columns, after, strict=True) for c in both]
                rows.append([sigma, series.label, kind, str(labels), str(len(runs)), *cells])
    header = [f"{column.title}, {when}" for column in columns for when in ("before", "after")]
    caption = _sentences(_MEANS, "n counts the seeds with the score, where some lack it.", note)
    header = ["σ", "Method", "Map", "Labels", "Seeds", *header]
    return ResultTable("adaptation", "Before and after adaptation", caption, header, rows, labels=3)


def published_tables(compared: Sequence[Series]) -> list[ResultTable]:
    """The paper's figures beside the series that they are about, and how the protocols differ."""
    if not (theirs := [series for series in compared if published.comparable(series)]):
        return []
    variant, rows = str(published.comparable(theirs[0])), []
    for sigma, own in at_each_sigma(theirs).items():
        for series, runs in own.items():
            pair, others = published.BY_METHOD[series.method][variant]
            figures = {PAPER: pair, PAPER_OTHERS: others}
            figures[FROM_INFORMATION] = published.FROM_INFORMATION[variant][0]
            beside = [(c, published.by_sigma(row).get(sigma)) for c, row in figures.items()]
            for kind, labels in adaptations(runs):
                title = f"{PAPER.title}, {labels} labels, {kind} map"
                value = published.ADAPTED.get((variant, kind, sigma), {}).get(str(labels))
                beside.append((ScoreColumn(adapted_key(PAPER.key, labels, kind), title), value))
            rows += [
                [sigma, series.label, c.title, _cell(runs, c), f"{v:.2f}"] for c, v in beside if v
            ]
    caption = (
        f"{_MEANS} The published figures are for variant {variant} of Träuble et al. (2021): a "
        "method's mean over six strengths and five seeds. From information, and after adaptation, "
        "they are means over all six methods."
    )
    header = ["σ", "Method", "Score", "Here", "Published"]
    return [
        ResultTable("published", "Beside the published figures", caption, header, rows, labels=3),
        ResultTable(
            "protocols",
            "How these runs differ from the paper's",
            "Compare trends, and not values.",
            ["Setting", "Here", "Published"],
            published.differences(theirs) if rows else [],
            labels=3,
        ),
    ]


def seeds_in_words(seeds: Sequence[int]) -> str:
    """Such as "seeds 0, 1"."""
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"


def _cell(runs: list[RunRecord], column: ScoreColumn) -> str:
    if not (spread := Spread.of(runs, column.key)):
        return ABSENT
    return spread.text(column.digits) + (f" (n = {len(spread)})" if len(spread) < len(runs) else "")


def _verdicts(runs: list[RunRecord]) -> str:
    counts = Counter(run.verdict for run in runs)
    return ", ".join(f"{counts[v]} {v.replace('_', ' ')}" for v in VERDICTS if counts[v]) or ABSENT


def _gaps(runs: list[RunRecord], columns: Sequence[ScoreColumn]) -> list[str]:
    """What the means leave out."""
    gaps = []
    if any(column.key not in run.scores for run in runs for column in columns):
        gaps.append("n counts the seeds with the score, where some lack it.")
    if LEAK in columns and (lacking := [run for run in runs if LEAK.key not in run.scores]):
        not_held = sum(run.verdict == "not_held" for run in lacking)
        gaps.append(
            f"The leak is missing in {len(lacking)} of {len(runs)} runs"
            + f", in {not_held} because no latent holds a factor" * bool(not_held)
            + "."
        )
    leaks = [run.scores.get(c.key, 0) for run in runs for c in columns if is_leak(c.key)]
    if large := sum(leak > LARGEST_LEAK for leak in leaks):
        gaps.append(f"A leak above {LARGEST_LEAK:g} counts as {LARGEST_LEAK:g} ({large} here).")
    return gaps


def _sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
