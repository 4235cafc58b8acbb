"""`corrdis fit` and `corrdis test`, from flags to the closing summary."""

import logging
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from lightning_corrdis.callbacks.checkpoints import LAST, Stopped
from lightning_corrdis.errors import CorrdisError, SharedError
from lightning_corrdis.evaluation.wording import summary
from lightning_corrdis.io import run_folders as folders
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint
from lightning_corrdis.io.record import Scores, read_scores
from lightning_corrdis.io.tables.weights import read_weights
from lightning_corrdis.models import VAE
from lightning_corrdis.sources.official.catalog import NAMES
from lightning_corrdis.training import hardware, tracking
from lightning_corrdis.training.config import Config, resolve, split_flags
from lightning_corrdis.training.parts import Parts
from lightning_corrdis.training.runs import stored_config

_PATH_ARGUMENTS = ("source", "labels", "image_pairs")
_IN_WORDS = {
    "cvae/baseline_nll": "baseline",
    "cvae/negative_elbo": "CVAE, negative ELBO",
    "cvae/nll": "CVAE, importance-sampled",
}


class Session:
    """One call of `fit` or `test`. Building it finds the user's mistakes, and writes nothing.

    Under DDP every rank builds one, and rank 0 alone touches the run's folder.
    """

    def __init__(self, command: str, args: list[str]) -> None:
        _quieten()
        hardware.keep_freed_memory()
        paths = [word for flag, word in split_flags(args) if flag == "--ckpt_path"]
        self.command, self.path = command, Path(paths[-1]) if paths else None
        self.checkpoint = read_checkpoint(self.path) if self.path else {}
        stored = stored_config(self.checkpoint, self.path) if self.path else None
        self.config = resolve(args, stored, command)
        if self.config.pop("ckpt_path") and not self.path:
            raise CorrdisError("ckpt_path is no part of a config file: give it as --ckpt_path")
        if command == "test" and not self.path:
            raise CorrdisError(
                "there is nothing to test: add --ckpt_path RUN/checkpoints/last.ckpt"
            )
        self._given_folder = self.config["trainer"].pop("default_root_dir")
        _make_portable(self.config)
        self.parts = Parts.build(self.config)
        if self.checkpoint:
            self.parts.model.restore(self.checkpoint)
        if command == "test":  # Scores are made in fp32, on whatever hardware is here.
            self.parts.trainer_arguments |= {"precision": 32} | _local_hardware(args)
        self._leads = rank_zero_only.rank == 0  # type: ignore[attr-defined]

    def run(self) -> None:
        """Train or test, then print what was found."""
        parts, fitting = self.parts, self.command == "fit"
        trial = parts.trainer(Path(), None)
        if fitting:
            parts.data.check_ranks(trial.world_size)
        if self._leads and self._is_finished():
            return
        parts.data.prepare_data()
        parts.data.batch(0)
        folder = self._folder()
        with folders.occupy(folder) if fitting and self._leads else nullcontext():
            if fitting and self._leads:
                write_text(folder / "config.yaml", yaml.safe_dump(self.config, sort_keys=False))
            with self._tracked(folder) as logger:
                self._start(parts.trainer(folder, logger), folder)

    def _folder(self) -> Path:
        own = folders.folder_of(self.path) if self.path else None
        folder = Path(self._given_folder).expanduser() if self._given_folder else own
        if not self._leads:
            return folder or Path()
        if folder is None:
            return folders.new_folder(type(self.parts.model).__name__)
        if own is None or folder.resolve() != own.resolve():
            folders.require_free(folder, self.command)
        return folder

    def _is_finished(self) -> bool:
        """Whether a resumed run has nothing left to do."""
        if self.command != "fit" or not self.path or self._given_folder:
            return False
        steps, scores = self.checkpoint["global_step"], folders.folder_of(self.path) / "scores.json"
        scored = scores.exists() and read_scores(scores)["protocol"].get("steps") == steps
        early = self.parts.model.stopped_early
        if finished := scored and (early or steps >= self.config["trainer"]["max_steps"]):
            then = "It stopped early." if early else "To go on, raise --trainer.max_steps."
            print(f"This run is finished at step {steps:,}. {then}")
        return finished

    @contextmanager
    def _tracked(self, folder: Path) -> Iterator[Any]:
        model, data = self.parts.model, self.parts.data
        extra = self.parts.checkpoints.extra
        extra |= {"config": self.config, "wandb_id": self.checkpoint.get(KEY, {}).get("wandb_id")}
        if not self._leads or self.parts.trainer_arguments["logger"] is False:
            yield None
            return
        r = data.population.scores.get("data/pearson_r") if hasattr(data, "population") else None
        flat = tracking.flat_keys(data.protocol | model.protocol | {"seed": data.seed}, r)
        logger = self.parts.tracking.start(folder, extra["wandb_id"], self.config | flat)
        run, code = logger.experiment, 1
        extra["wandb_id"] = run.id
        try:
            yield logger
            code = 0
            if line := tracking.whereabouts(run, folder):
                print(line)
        finally:
            run.finish(exit_code=code)

    def _start(self, trainer: Trainer, folder: Path) -> None:
        model, data = self.parts.model, self.parts.data
        if self._leads:
            doing = "Testing" if self.command == "test" else "Resuming" if self.path else "Training"
            where = (
                f"{trainer.strategy.root_device.type} x {trainer.world_size}, {trainer.precision}"
            )
            print(f"{doing} {model.protocol['method']} ({where}) in {folder}", file=sys.stderr)
        try:
            if self.command == "fit":
                trainer.fit(model, datamodule=data, ckpt_path=self.path)
            else:
                trainer.test(model, datamodule=data, verbose=False)
        except (Stopped, SharedError) as ending:
            if not self._leads:
                # If a child ended otherwise, Lightning would kill rank 0 before it has reported.
                raise SystemExit(0) from None
            if isinstance(ending, Stopped):
                print(
                    f"corrdis: stopped by {ending.signal.name} and saved at step {ending.step:,}; "
                    f"resume with: corrdis fit --ckpt_path {shlex.quote(str(folder / LAST))}",
                    file=sys.stderr,
                )
            raise
        if self._leads:
            self._report(folder)

    def _report(self, folder: Path) -> None:
        if scoring := self.parts.evaluator.latest:
            if isinstance(scoring.model, VAE):
                print(summary(scoring.evaluation, scoring.record))
            else:
                print(_table(scoring.record.scores))
            print(f"\nScores:      {folder / 'scores.json'}")
            if scoring.figures:
                print(f"Figures:     {folder / 'figures'}")
        if self.command == "fit" and (folder / LAST).exists():
            print(f"Checkpoint:  {folder / LAST}")


def _table(scores: Scores) -> str:
    """The scores of a model that has no code of factors."""
    if not (known := [key for key in _IN_WORDS if key in scores]):
        return "\n".join(f"{key:<32}{value:10.3f}" for key, value in scores.items())
    lines = (f"  {_IN_WORDS[key]:<30}{scores[key]:10.2f}" for key in known)
    return "\n".join(
        ["Negative log-likelihood of held-out rows, in nats (lower is better)", *lines]
    )


def _make_portable(config: Config) -> None:
    """Settle what the current folder or machine decides, so that a checkpoint needs neither."""
    data, trainer = config["data"].get("init_args", {}), config["trainer"]
    for name in _PATH_ARGUMENTS:
        value = data.get(name)
        if isinstance(value, str) and value not in NAMES and Path(value).expanduser().exists():
            data[name] = str(Path(value).expanduser().resolve())
    if isinstance(data.get("table"), str):
        data["table"] = read_weights(Path(data["table"])).tolist()
    if trainer["precision"] is None:
        trainer["precision"] = hardware.native_precision(trainer["accelerator"])


def _local_hardware(args: list[str]) -> dict[str, Any]:
    """One device of any kind, but for what the flags ask."""
    defaults = {"accelerator": "auto", "strategy": "auto", "devices": 1, "num_nodes": 1}
    flags = {arg.split("=")[0] for arg in args}
    return {key: value for key, value in defaults.items() if f"--trainer.{key}" not in flags}


def _quieten() -> None:
    """Drop Lightning's banners, and its advice on loaders and epochs, which a stream lacks."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", module=r"pytorch_lightning\.utilities\._pytree")
