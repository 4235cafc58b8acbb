"""Measure training with a few labels: the leak, and the R² of the pair on independent rows.

    python benchmarks/few_labels.py runs/0 runs/1 runs/2

Each folder holds a finished run. It is trained on, once for each number of labels and each draw of
them. The R² is that of the supervised latent itself: nothing is fitted to the scored rows.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from pytorch_lightning import Trainer

from lightning_corrdis.datamodules import CorrelatedDataModule
from lightning_corrdis.encoding.loop import encode_rows
from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint
from lightning_corrdis.io.run_folders import LAST
from lightning_corrdis.metrics import conditional_leak
from lightning_corrdis.models import Autoencoder, load_model
from lightning_corrdis.training.hardware import native_precision

CORRELATED_ROWS, INDEPENDENT_ROWS = 10_000, 3_000


def measure(model: Autoencoder, data: CorrelatedDataModule) -> list[float]:
    """The pair's leak under the training distribution, then each factor's R² off it."""
    rng, source, pair = np.random.default_rng(0), data.source, data.joint.pairs[0]
    correlated, independent = (
        np.setdiff1d(rows[1].draw(count, rng), data.labelled_rows.numbers)
        for rows, count in (
            (data.population.correlated, CORRELATED_ROWS),
            (data.population.independent, INDEPENDENT_ROWS),
        )
    )
    codes = encode_rows(model.represent, source, correlated, 256)
    found = [conditional_leak(codes, source.factors(correlated), pairs=[pair])[pair].leak]
    codes = encode_rows(model.represent, source, independent, 256)
    for factor in pair:
        tie, truth = model.supervised[source.space.names[factor]], source.factors(independent)
        errors = tie["mean"] + tie["scale"] * codes[:, tie["latent"]] - truth[:, factor]
        found.append(1 - np.mean(errors**2) / truth[:, factor].var())
    return found


def train_on(run: Path, labels: int, draw: int, steps: int, **weights: float) -> list[float]:
    """`measure` of a run's model after more steps with some labels."""
    settings = read_checkpoint(run / LAST)[KEY]["config"]["data"]["init_args"]
    data = CorrelatedDataModule(**settings | {"labelled": labels, "seed": draw})
    model = load_model(run / LAST, **weights).train()
    Trainer(max_steps=steps, precision=native_precision("auto"), devices=1, barebones=True).fit(
        model, datamodule=data
    )
    with torch.no_grad():
        return measure(model.eval(), data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--labels", nargs="+", type=int, default=[100, 1_000])
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--teacher_weight", type=float, default=argparse.SUPPRESS)
    given = vars(parser.parse_args())
    runs, budgets, draws = map(given.pop, ("runs", "labels", "draws"))
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="pytorch_lightning")
    for labels in budgets:
        start, results = time.process_time(), []
        for index, (run, _) in enumerate((run, draw) for run in runs for draw in range(draws)):
            results.append(train_on(run, labels, 100 + index, **given))
            print(f"{labels} labels, {run}: leak and R² {np.round(results[-1], 3)}", flush=True)
        low, median, high = np.quantile(results, [0, 0.5, 1], axis=0)
        for name, *values in zip(("leak", "first R²", "second R²"), median, low, high, strict=True):
            print(f"{labels} labels, {name}: median {{:.2f}}, {{:.2f}} to {{:.2f}}".format(*values))
        print(f"{(time.process_time() - start) / len(results):.0f} CPU-seconds a run")


if __name__ == "__main__":
    main()
