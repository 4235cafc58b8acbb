"""All that a report says of each cohort, before any of it is written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.report import baseline, claims, methods, picking, tabulation
from lightning_corrdis.study.report import score_columns as columns
from lightning_corrdis.study.report.baseline import Difference
from lightning_corrdis.study.report.cohorts import Cohort, cohorts
from lightning_corrdis.study.report.markup import ResultTable
from lightning_corrdis.study.report.picking import Picks
from lightning_corrdis.study.report.results import Collection
from lightning_corrdis.study.report.score_columns import ScoreColumn, present
from lightning_corrdis.study.report.views import Chart, charts

_MOST_COLUMNS = 7


@dataclass(frozen=True)
class Question:
    """What is asked of a study.

    Attributes:
        baseline: The method from which the others' differences are taken.
        scores: The keys of the scores to compare, in place of the usual ones.
        pick: What picks one setting for each method: "udr", or a score.
        pick_seeds: How many of the lowest seeds pick.
    """

    baseline: str | None = None
    scores: Sequence[str] = ()
    pick: str | None = None
    pick_seeds: int = 2


@dataclass(frozen=True)
class Chapter:
    """One cohort's part of the report.

    Attributes:
        tables: The comparison, with any picks and differences.
        further: Adaptation, more scores, and the published figures.
        methods: The paragraph for a paper.
    """

    cohort: Cohort
    tables: list[ResultTable]
    further: list[ResultTable]
    charts: list[Chart]
    findings: list[claims.Finding]
    methods: str


def chapters(collection: Collection, question: Question) -> list[Chapter]:
    """A chapter for each cohort. The tests of all of them share one correction."""
    found = cohorts(collection.results)
    runs = [run for cohort in found for run in cohort.runs]
    chosen = [columns.find_column(name, runs) for name in dict.fromkeys(question.scores)]
    _check_baseline(found, question.baseline)
    groups = [_groups(cohort, list(dict.fromkeys(chosen))) for cohort in found]
    picks = _picks(found, question, collection)
    untested = [
        baseline.differences((picked or cohort).series, question.baseline, _all(own))
        if question.baseline
        else []
        for cohort, picked, own in zip(found, picks, groups, strict=True)
    ]
    every = baseline.tested([one for own in untested for one in own])
    if question.baseline and not every:
        raise CorrdisError(
            f"no other method has runs with the data and σ of {question.baseline}: train one, or "
            "name one setting as the baseline, as the tables spell it"
        )
    diverged = _diverged(collection)
    tests, rest = sum(one.p is not None for one in every), iter(every)
    return [
        _chapter(cohort, own, picked, list(islice(rest, len(count))), tests, diverged)
        for cohort, own, picked, count in zip(found, groups, picks, untested, strict=True)
    ]


Groups = dict[tuple[str, str], list[ScoreColumn]]
"""The columns of each table, by its name and title."""


def _chapter(
    cohort: Cohort,
    groups: Groups,
    picks: Picks | None,
    differences: list[Difference],
    tests: int,
    diverged: str,
) -> Chapter:
    reported, note = (
        (picks or cohort).series,
        f"{tabulation.picking_note(picks)} {diverged}".strip(),
    )
    tables = [tabulation.picks_table(picks)] if picks else []
    tables += [tabulation.scores_table(*key, reported, own, note) for key, own in groups.items()]
    if differences:
        tables.append(tabulation.differences_table(differences, tests, note))
    held = columns.of_each_factor(cohort.runs, "independent/accuracy", "Accuracy")
    further = [
        tabulation.adaptation_table(reported, note),
        *(
            tabulation.scores_table(
                f"more-{index}", f"More scores, part {index}", reported, own, note
            )
            for index, own in enumerate(_split(present([*columns.FURTHER, *held], cohort.runs)), 1)
        ),
        *tabulation.published_tables(cohort.series),
    ]
    paragraph = methods.paragraph(cohort, _all(groups), picks, tests * bool(differences))
    return Chapter(
        cohort,
        [table for table in tables if table.rows],
        [table for table in further if table.rows],
        charts(cohort.series, _all(groups)),
        claims.judge(cohort),
        f"{paragraph} {diverged}".strip(),
    )


def _diverged(collection: Collection) -> str:
    """Leaving them out in silence would flatter an unstable method."""
    runs = [run for run in collection.results if run.protocol.get("diverged") and not run.replaced]
    counts = Counter(run.label for run in runs)
    listed = ", ".join(f"{count} of {label}" for label, count in counts.items())
    return f"Runs that diverged are in no mean; the whole study has {listed}." * bool(runs)


def _groups(cohort: Cohort, chosen: list[ScoreColumn]) -> Groups:
    wanted = {
        ("pair", "The correlated pair"): columns.of_the_pair(cohort.runs),
        ("model", "The whole model"): [*columns.OF_THE_MODEL, columns.CONDITIONAL],
    }
    if chosen:
        wanted = {("scores", "Scores"): chosen}
    return {key: held for key, own in wanted.items() if (held := present(own, cohort.runs))}


def _all(groups: Groups) -> list[ScoreColumn]:
    return [column for own in groups.values() for column in own]


def _split(own: list[ScoreColumn]) -> list[list[ScoreColumn]]:
    return [own[start : start + _MOST_COLUMNS] for start in range(0, len(own), _MOST_COLUMNS)]


def _check_baseline(found: list[Cohort], name: str | None) -> None:
    every = [series for cohort in found for series in cohort.series]
    if name is not None and not any(baseline.answers_to(series, name) for series in every):
        labels = "; ".join(list(dict.fromkeys(series.label for series in every))[:12])
        remedy = f"give a method, or one of: {labels}" if every else "wait for some to finish"
        raise CorrdisError(f"no finished run is of the baseline {name!r}: {remedy}")


def _picks(found: list[Cohort], question: Question, collection: Collection) -> list[Picks | None]:
    if question.pick is None:
        return [None] * len(found)
    by = picking.criterion(question.pick, [run for cohort in found for run in cohort.runs])
    if question.pick_seeds < (fewest := 2 if by == picking.UDR else 1):
        raise CorrdisError(f"{by.title} cannot pick on so few seeds: give --pick-seeds {fewest}")
    picks = [picking.pick(cohort, by, question.pick_seeds, collection.root) for cohort in found]
    if not any(picks):
        raise CorrdisError("no method has two settings to pick from: leave out --pick")
    return picks
