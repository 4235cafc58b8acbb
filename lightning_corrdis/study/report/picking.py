"""Pick each method's setting on some seeds, and leave the other seeds to report it."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.udr import udr
from lightning_corrdis.streams import Stream
from lightning_corrdis.study.report.cohorts import Cohort, Series, at_each_sigma, grouped, order
from lightning_corrdis.study.report.results import RunRecord
from lightning_corrdis.study.report.score_columns import ScoreColumn, find_column
from lightning_corrdis.study.report.spread import Spread

UDR = ScoreColumn("udr", "UDR", "higher")
UDR_ROWS = 1_000


@dataclass(frozen=True)
class Contest:
    """One method's settings at one σ.

    Attributes:
        merits: Each setting's mean over the picking seeds; None where one of them lacks the score.
        winner: None if no setting has a merit.
    """

    sigma: str
    merits: dict[Series, float | None]
    winner: Series | None


@dataclass(frozen=True)
class Picks:
    """What picked, on which seeds, and the series that are left, without those seeds."""

    by: ScoreColumn
    seeds: list[int]
    contests: list[Contest]
    series: list[Series]


def criterion(name: str, runs: list[RunRecord]) -> ScoreColumn:
    """The score that `--pick` names."""
    column = UDR if name.casefold() == UDR.key else find_column(name, runs)
    if column.better is None:
        raise CorrdisError(
            f"it is not known whether more of {name!r} is better: pick by udr, leak, dci or elbo"
        )
    return column


def pick(cohort: Cohort, by: ScoreColumn, count: int, root: Path) -> Picks | None:
    """Pick on the `count` lowest seeds; None where no method has two settings at one σ."""
    sweeps = [
        (sigma, {series: runs[series] for series in sweep})
        for sigma, runs in at_each_sigma(cohort.series).items()
        for sweep in grouped(runs, lambda series: series.recipe).values()
    ]
    sweeps = [(sigma, runs) for sigma, runs in sweeps if len(runs) > 1]
    if not sweeps or "method" not in cohort.runs[0].protocol:
        return None
    seeds = sorted({run.seed for run in cohort.runs}, key=order)
    if count >= len(seeds):
        raise CorrdisError(
            f"{count} seeds are to pick, and only {len(seeds)} are finished, so none is left to "
            "report on: train more seeds, or lower --pick-seeds"
        )
    seeds, contests = seeds[:count], []
    for sigma, runs in sweeps:
        merits = {series: _merit(own, by, seeds, root) for series, own in runs.items()}
        known = {series: merit for series, merit in merits.items() if merit is not None}
        best = max if by.better == "higher" else min
        contests.append(Contest(sigma, merits, best(known, key=known.__getitem__, default=None)))
    lost = {(s, c.sigma) for c in contests for s in c.merits if s is not c.winner}
    # Every method gives up the same seeds, so that those left can be paired.
    left = [
        replace(s, runs=[r for r in s.runs if r.seed not in seeds and (s, r.sigma) not in lost])
        for s in cohort.series
    ]
    return Picks(by, seeds, contests, [series for series in left if series.runs])


def _merit(runs: list[RunRecord], by: ScoreColumn, seeds: list[int], root: Path) -> float | None:
    picking = [run for run in runs if run.seed in seeds and (by == UDR or by.key in run.scores)]
    if len(picking) < len(seeds):
        return None
    return _udr(picking, root) if by == UDR else Spread.of(picking, by.key).mean


def _udr(runs: list[RunRecord], root: Path) -> float:
    """The mean UDR of one setting's seeds, on the same training rows."""
    from lightning_corrdis.evaluation.codebook import encode_rows
    from lightning_corrdis.io.run_folders import LAST
    from lightning_corrdis.training.runs import load_run

    codes, divergences, rows = [], [], None
    for record in runs:
        print(f"Encoding with {record.name}", file=sys.stderr)
        if "validation/kl_z0" not in record.scores:
            raise CorrdisError(
                f"UDR needs each latent's KL, which {record.name} lacks, as only a VAE with a "
                "factorised prior has it: pick by a score, such as --pick leak"
            )
        run = load_run(root / record.name / LAST)
        population = run.population
        if rows is None:
            rows = population.sample(population.training, UDR_ROWS, Stream.SCORED_ROWS.rng())
        codes.append(encode_rows(run.model.represent, population.source, rows))
        divergences.append(
            [record.scores[f"validation/kl_z{i}"] for i in range(codes[-1].shape[1])]
        )
    return float(np.mean(udr(codes, divergences)))
