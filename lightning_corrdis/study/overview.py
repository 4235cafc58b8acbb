"""What a study shows as it ends: the leak at each σ, as a table and, for one model, as a figure."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_corrdis.encoding.loop import encode_rows
from lightning_corrdis.figures.canvas import save_result
from lightning_corrdis.figures.sigmas import Traversals, sigma_figure
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.io.run_folders import LAST
from lightning_corrdis.nn.modes import judging
from lightning_corrdis.streams import Stream
from lightning_corrdis.study.report import grouping, tables
from lightning_corrdis.study.report.runs import pairs_of, read_runs
from lightning_corrdis.study.report.statistics import LEAK
from lightning_corrdis.training.runs import load_run

_ROWS, _STEPS = 1_000, 6


def overview(out: Path) -> Iterator[str]:
    """Lines on the runs in a study's folder, if they share their data and differ in σ."""
    sections = grouping.by_section(read_runs(out))
    if len(sections) != 1:
        return
    ((title, runs),) = sections.items()
    if LEAK.key not in runs or runs.sigma.nunique() < 2:
        return
    yield from (title, tables.Table("", "", tables.by_method(runs)).as_text(), "")
    runs = runs.dropna(subset=LEAK.key)
    if runs.label.nunique() == 1 and runs.sigma.nunique() > 1 and len(pairs_of(runs.iloc[0])) == 1:
        sigmas = [own for _, own in runs.groupby("sigma", observed=True)]
        leaks = {own.sigma.iloc[0]: own[LEAK.key].to_numpy() for own in sigmas}
        verdicts = [tables.tally(own.verdict) for own in sigmas]
        ends = [_traversals(out, sigmas[end]) for end in (0, -1)]
        figure = sigma_figure(pairs_of(runs.iloc[0])[0], leaks, verdicts, ends)
        yield f"Figure: {save_result(figure, Output(out, 'study'), 'leak_by_sigma')}"


def _traversals(out: Path, runs: pd.DataFrame) -> Traversals:
    """The latent that each factor correlates with most, in the run whose leak is the median."""
    name = runs[LEAK.key].sort_values().index[len(runs) // 2]
    if not (out / name / LAST).exists():
        return []
    run = load_run(out / name / LAST)
    source, pair = run.population.source, run.population.joint.pairs[0]
    rows = run.population.labelled_training(pair).draw(_ROWS, Stream.SCORED_ROWS.rng())
    codes, labels = encode_rows(run.model.represent, source, rows), source.labels(rows)
    known = np.nan_to_num(labels.values - np.nanmean(labels.values, axis=0))
    start = codes[np.square(known / known.std(axis=0).clip(1e-9)).sum(axis=1).argmin()]
    found = []
    for factor in pair if len(source.shape) == 3 else ():
        slopes = known[:, factor] @ codes / codes.std(axis=0).clip(1e-9)
        latent = int(np.abs(slopes).argmax())
        ends = np.quantile(codes[:, latent], [0.03, 0.97])[:: 1 if slopes[latent] > 0 else -1]
        moved = np.tile(start, (_STEPS, 1))
        moved[:, latent] = np.linspace(ends[0], ends[1], _STEPS)
        with judging(run.model):
            found.append((latent, run.model.decode(moved).movedim(1, -1).numpy()))
    return found
