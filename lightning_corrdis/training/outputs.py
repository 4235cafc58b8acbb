"""What the subcommands of `CorrdisCLI` print and write when the trainer is done."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer

from lightning_corrdis.callbacks import CurveLog, Scoring
from lightning_corrdis.callbacks.divergence import DIVERGED
from lightning_corrdis.callbacks.evaluator import protocol
from lightning_corrdis.datamodules.steps import RowBatches
from lightning_corrdis.encoding.streaming import require_replaceable
from lightning_corrdis.errors import CorrdisError, DivergedError
from lightning_corrdis.evaluation.plan import Plan
from lightning_corrdis.evaluation.wording import summary
from lightning_corrdis.figures import save
from lightning_corrdis.figures.curves import curves_figure
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.run_folders import SCORES, holds_finished_run, scored_protocol
from lightning_corrdis.io.tables.codes import CodesFile
from lightning_corrdis.io.tables.writing import write_codes
from lightning_corrdis.models import Autoencoder
from lightning_corrdis.training.lineage import Lineage
from lightning_corrdis.training.origin import Origin

_IN_WORDS = {
    "cvae/baseline_nll": "baseline",
    "cvae/negative_elbo": "CVAE, negative ELBO",
    "cvae/nll": "CVAE, importance-sampled",
}


def finished_line(provenance: Mapping[str, Any]) -> str:
    """What `fit` says of a run that has nothing left to do."""
    then = "To go on, raise --trainer.max_steps."
    if "stopped_early" in provenance:
        then = "It stopped early."
    elif "stopped_by_trainer" in provenance:
        then = "To go on, raise --trainer.max_time, or change --trainer.callbacks."
    return f"This run is finished at step {provenance['steps']:,}. {then}"


def refuse_diverged(protocol: Mapping[str, Any]) -> None:
    """End the command of a run that diverged, in place of its summary."""
    if cause := protocol.get(DIVERGED):
        raise DivergedError(cause)


@contextmanager
def marking_divergence(folder: Path, trainer: Trainer) -> Iterator[None]:
    """Have `scores.json` say so if a loss ceases to be finite, and not once the run is resumed."""
    if trainer.is_global_zero and DIVERGED in scored_protocol(folder):
        (folder / SCORES).unlink()
    try:
        yield
    except DivergedError as error:
        # Scores of an earlier end stay, since the last checkpoint may still be theirs.
        if trainer.is_global_zero and not holds_finished_run(folder):
            model, data = trainer.lightning_module, trainer.datamodule  # type: ignore[attr-defined]
            found = protocol(model, data) | {"seed": data.seed, "steps": trainer.global_step}
            Record(found | {DIVERGED: str(error)}).write(folder / SCORES)
        raise


def close_curves(curves: CurveLog, model: Any, draw: bool) -> None:
    """Add the steps since the last logged one, and draw the table."""
    if means := model.check_finite():
        curves.log_metrics({f"train/{term}": mean for term, mean in means.items()})
    curves.finalize("success")
    if draw and curves.rows:
        save(curves_figure(curves.rows), curves.path.parent / "figures", "loss_curves")


def print_scores(scoring: Scoring | None, folder: Path) -> None:
    """The summary of the last round of scoring, if there was one, and where its files are."""
    if scoring:
        has_codes, record = isinstance(scoring.model, Autoencoder), scoring.record
        print(
            summary(scoring.evaluation, record) if has_codes else table(record.scores), end="\n\n"
        )
        print_files(folder, Scores=SCORES, Figures="figures")


def print_files(folder: Path, **names: str | Path) -> None:
    """A line for each of these files that the folder holds."""
    for label, name in names.items():
        if (folder / name).exists():
            print(f"{label + ':':<13}{folder / name}")


def table(scores: Mapping[str, float]) -> str:
    """Scores that need no interpretation, one to a line."""
    if not (known := [key for key in _IN_WORDS if key in scores]):
        return "\n".join(f"{key:<32}{value:10.3f}" for key, value in scores.items())
    lines = (f"  {_IN_WORDS[key]:<30}{scores[key]:10.2f}" for key in known)
    return "\n".join(
        ["Negative log-likelihood of held-out rows, in nats (lower is better)", *lines]
    )


def codes_path(origin: Origin, model: Any, lineage: Lineage) -> Path:
    """Where `predict` writes. Codes that are not the run's own must be given a place."""
    if not isinstance(model, Autoencoder):
        raise CorrdisError(
            f"a {type(model).__name__} has no code of factors: call its sample() in Python"
        )
    if lineage.is_apart and origin.is_in_place and not origin.out:
        raise CorrdisError(
            "these codes would not be the run's own: name a file for them with --out"
        )
    name = f"codes-{origin.path.stem}.npz" if lineage.is_guest and origin.path else "codes.npz"
    path = Path(origin.out).expanduser() if origin.out else Path(origin.folder or "", name)
    if path.suffix.lower() not in (".npz", ".csv"):
        raise CorrdisError(f"cannot tell a format from {path}: end its name with .npz or .csv")
    if str(path.resolve()) in map(str, origin.config["data"].get("init_args", {}).values()):
        raise CorrdisError(f"--out would replace the run's data, {path}: name a new file")
    require_replaceable(path)
    return path


def predict_codes(trainer: Trainer, model: Any, data: Any, plan: Plan, path: Path) -> None:
    """Write the rows that the metrics fit on and test on, so that `audit` finds the same."""
    data.setup("predict")
    population = data.population
    fitted, tested = replace(plan, seed=data.seed).rows(population, population.correlated)
    rows = np.concatenate([fitted, tested])
    batches: Any = trainer.predict(model, RowBatches(data, rows), return_predictions=True)
    codes = torch.cat(batches).double().numpy()
    names = tuple(f"z{latent}" for latent in range(codes.shape[1]))
    is_test = np.arange(len(rows)) >= len(fitted)
    labels = population.source.labels(rows)
    write_codes(path, CodesFile(codes, names, labels, is_test, tuple(map(str, rows))))
    print(f"Encoded {len(fitted):,} rows to fit the metrics on, and {len(tested):,} to test them.")
    print_files(path.parent, Codes=path.name)
