"""Measure the maps with 100 labels, by the leak and by accuracy on independent rows.

Run `python benchmarks/adaptation.py RUN...` on trained runs of `quickstart`, one for each seed.
Each line is a median over the runs and five draws of labels, with the range of the runs' medians.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.adaptation import CodeMap, fit_map, suggest_rows
from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.encoding.loop import encode_rows
from lightning_corrdis.evaluation.core import Sample
from lightning_corrdis.evaluation.plan import CodeBook
from lightning_corrdis.io.tables import CodesFile, read_codes, write_codes

PAIR, DRAWS, LABELS = (3, 5), 5, 100
TREE_ROWS = 3_000
COLUMNS = ("leak", "leak, independent", "R² of the pair", "worst fall")


def encoded(run: Path, cache: Path) -> list[CodesFile]:
    """The run's scored rows, correlated and independent. They are encoded once."""
    paths = [cache / f"{run.name}_{name}.npz" for name in ("correlated", "independent")]
    if not all(path.exists() for path in paths):
        from lightning_corrdis.training.runs import load_run

        loaded = load_run(run / "checkpoints" / "last.ckpt")
        source = loaded.population.source
        book = CodeBook(partial(encode_rows, loaded.model.represent, source), len(source))
        evaluation = loaded.plan.evaluate(book, loaded.population)
        for path, each in zip(paths, (evaluation, evaluation.on_independent), strict=True):
            assert each is not None
            rows = each.train.joined(each.test).distinct
            names = tuple(f"z{latent}" for latent in range(rows.codes.shape[1]))
            is_test = np.arange(len(rows.codes)) >= len(each.train.distinct.codes)
            write_codes(path, CodesFile(rows.codes, names, rows.labels, is_test))
    return [read_codes(path) for path in paths]


def at_random(file: CodesFile, seed: int) -> IntArray:
    """Training rows, all alike."""
    return np.random.default_rng(seed).permutation(np.flatnonzero(file.split == 0))[:LABELS]


def suggested(file: CodesFile, seed: int, rounds: int) -> IntArray:
    """Each round sees the labels of the rounds before it, and no others."""
    labels, rows = file.labels.select(PAIR), np.empty(0, int)
    for _ in range(rounds):
        values = np.full_like(labels.values, np.nan)
        values[rows] = labels.values[rows]
        hidden = replace(file, labels=replace(labels, values=values))
        rows = np.r_[rows, suggest_rows(hidden, LABELS // rounds, labels.names, seed)]
    return rows


METHODS: dict[str, tuple[str, Callable[[CodesFile, int], IntArray]]] = {
    "linear": ("linear", at_random),
    "gp": ("gp", at_random),
    "unmix": ("unmix", at_random),
    "suggested": ("unmix", partial(suggested, rounds=1)),
    "two_rounds": ("unmix", partial(suggested, rounds=2)),
}


def leak(rows: Sample, fitted: CodeMap | None) -> float:
    """The pair's leak in the whole code, as an audit of it finds."""
    codes = fitted(rows.codes) if fitted else rows.codes
    return metrics.conditional_leak(codes, rows.labels.values, pairs=[PAIR])[PAIR].leak


def other_accuracies(file: CodesFile, codes: FloatArray) -> FloatArray:
    """The trees' accuracy for each factor outside the pair."""
    values, test = np.delete(file.labels.values, PAIR, axis=1), file.split != 0
    trees = metrics.fit_trees(codes[:TREE_ROWS], values[:TREE_ROWS])
    return trees.accuracy(codes[test], values[test])


def measure(
    files: list[CodesFile], method: str, seed: int, before: FloatArray | None
) -> list[float]:
    """`COLUMNS` for one draw. The labelled rows are not scored."""
    (file, independent), (kind, choose) = files, METHODS[method]
    rows = choose(file, seed)
    rest = ~np.isin(np.arange(len(file.codes)), rows)
    labels, unlabelled = file.labels[rows].select(PAIR), file.codes[rest & (file.split == 0)]
    fitted = fit_map(file.codes[rows], labels, kind, seed=seed, unlabelled=unlabelled)
    adapted, truth = fitted(independent.codes), independent.labels.values[:, PAIR]
    errors = (adapted[:, [own[0] for own in fitted.written]] - truth) ** 2
    return [
        leak(Sample(file.codes, file.labels).take(rest), fitted),
        leak(Sample(independent.codes, independent.labels), fitted),
        float(np.mean(1 - errors.mean(0) / truth.var(0))),
        np.nan if before is None else np.max(before - other_accuracies(independent, adapted)),
    ]


def show(name: str, found: FloatArray) -> None:
    """Print one line from figures (runs, draws, columns)."""
    found = found[..., ~np.isnan(found).all((0, 1))]
    runs, cells = np.nanmedian(found, axis=1), []
    for middle, own in zip(np.nanmedian(found, axis=(0, 1)), runs.T, strict=True):
        cells.append(f"{middle:z.2f} ({own.min():z.2f} to {own.max():z.2f})".rjust(23))
    absent = int(np.isnan(found[..., 0]).sum())
    print(f"{name:<10}", *cells, f"{absent} draws hold no pair" * bool(absent), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="the runs' folders")
    parser.add_argument("--cache", type=Path, default=Path("runs/codes"), help="for their codes")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--quick", action="store_true", help="leave out the trees, which are slow")
    args = parser.parse_args()
    models = [encoded(run, args.cache) for run in args.runs]
    print(" " * 10, *(column.rjust(23) for column in COLUMNS))
    show("before", np.array([[[leak(Sample(f.codes, f.labels), None) for f in m]] for m in models]))
    accuracies = [None if args.quick else other_accuracies(m[1], m[1].codes) for m in models]
    for method in args.methods:
        figures = [
            [measure(files, method, seed, before) for seed in range(DRAWS)]
            for files, before in zip(models, accuracies, strict=True)
        ]
        show(method, np.array(figures))
    print(f"{time.process_time():.0f} CPU-seconds")
