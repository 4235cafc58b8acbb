"""The LightningCLI behind `corrdis fit`, `validate`, `test` and `predict`."""

import copy
import logging
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from lightning_corrdis.callbacks.checkpoints import Stopped
from lightning_corrdis.callbacks.curve_log import CurveLog
from lightning_corrdis.callbacks.history import History
from lightning_corrdis.callbacks.monitoring import monitored
from lightning_corrdis.errors import CorrdisError, SharedError
from lightning_corrdis.io import run_folders
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.io.checkpoint_files import KEY
from lightning_corrdis.io.run_folders import LAST
from lightning_corrdis.nn.modes import without_tf32
from lightning_corrdis.training import (
    config,
    confining,
    hardware,
    launching,
    outputs,
    replacing,
    trainers,
)
from lightning_corrdis.training.lineage import Lineage
from lightning_corrdis.training.origin import Origin

_DOING = {"fit": "Training", "validate": "Validating", "test": "Testing", "predict": "Running"}
_FIXED_ARGUMENTS = {"weights_only", "verbose", "return_predictions"}
_DESCRIPTION = (
    "Later flags and configs override earlier ones. --config takes a file, or one of: "
    f"{', '.join(config.bundled())}."
)


class CorrdisCLI(LightningCLI):
    """LightningCLI, where a checkpoint holds its config and every run has a folder of its own.

    A user's mistakes are found before anything is written. Under DDP every rank builds one, and
    rank 0 alone touches the run's folder.

    Args:
        args: The subcommand, then its flags.
    """

    model: Any
    datamodule: Any

    def __init__(self, args: list[str]) -> None:
        _quieten()
        hardware.keep_freed_memory()
        self.command, *self.flags = args
        super().__init__(
            args=args,
            seed_everything_default=0,
            parser_kwargs={"prog": "corrdis", self.command: {"description": _DESCRIPTION}}
            | config.PARSER_OPTIONS,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Only the one that was called, since each parser takes a while to build."""
        return {self.command: LightningCLI.subcommands()[self.command] | _FIXED_ARGUMENTS}

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        self.schema = parser
        config.add_sections(parser)
        for switch, purpose in config.SWITCHES.items():
            parser.add_argument(switch, type=bool, default=False, help=purpose)
        if self.command == "predict":
            parser.add_argument("--out", type=str | None, help="An npz or CSV file for the codes.")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.schema.prog = f"corrdis {self.command}"
        printing = "--print_config" in self.flags
        flags = [flag for flag in self.flags if flag != "--print_config"]
        if printing and not {"--ckpt_path", "--init_from"} & set(dict(config.split_flags(flags))):
            _print_and_exit(config.resolve(flags, None, self.schema))
        self.origin = Origin.parse(self.command, flags, self.schema)
        if printing:
            _print_and_exit(self.origin.config)
        self.config = Namespace(subcommand=self.command)
        self.config[self.command] = Namespace(**self.origin.config)

    def instantiate_classes(self) -> None:
        settings = self.origin.config
        self.built = built = config.instantiate(settings, self.schema)
        self.config_init = Namespace(**{self.command: built})
        self.model, self.datamodule = built.model, built.data
        if settings["trainer"]["precision"] is None:
            precision = hardware.default_precision(settings["trainer"]["accelerator"], built.data)
            settings["trainer"]["precision"] = built.trainer.precision = precision
        self.lineage = Lineage.take_up(self.command, self.origin, self.model, self.datamodule)
        if self.command == "fit":
            interval = trainers.validation_interval(settings, built)
            settings["trainer"]["val_check_interval"] = interval
            built.trainer.val_check_interval = interval
            trainers.check_epochs(built.trainer)
        else:
            built.trainer.update(Namespace(**trainers.scoring_hardware(self.command, self.flags)))
        try:  # A trial, since the real trainer needs the folder, which is not yet made.
            self.trainer = self._trainer(logger=False, strategy=copy.copy(built.trainer.strategy))
        except (MisconfigurationException, ValueError) as error:
            raise CorrdisError(f"the trainer refuses its settings: {error}") from error
        self.leads = launching.leads(self.trainer)
        if self.command == "fit":
            self.datamodule.check_ranks(self.trainer.world_size)

    def fit(self, **arguments: Any) -> None:
        """Train, or go on training, and score the result."""
        origin = self.origin
        is_own = origin.is_in_place and not self.lineage.is_guest
        if is_own and origin.has_ended and self._is_scored():
            if self.leads:  # Every rank returns, or the others would wait for this one.
                outputs.refuse_diverged(run_folders.scored_protocol(origin.folder or Path()))
                print(outputs.finished_line(self.model.provenance))
            return
        with self._running() as folder:
            curves = CurveLog(folder, lambda: self.trainer.global_step)
            if origin.path and origin.is_in_place:
                curves.resume(origin.step)
            self.trainer.loggers.append(curves)
            self.trainer.callbacks.insert(0, History(self.lineage.facts))  # type: ignore[attr-defined]
            if origin.has_ended and "stopped_by_trainer" in self.model.provenance:
                self.trainer.callbacks.insert(0, trainers.NoMoreSteps())  # type: ignore[attr-defined]
            with outputs.marking_divergence(folder, self.trainer):
                arguments["ckpt_path"] = origin.path
                self.trainer.fit(**arguments)
            if self.leads:
                outputs.close_curves(curves, self.model, self.built.evaluation.figures)
                outputs.refuse_diverged(self.model.provenance)
                outputs.print_scores(self.built.evaluation.latest, folder)
                outputs.print_files(folder, Curves=curves.path.name, Checkpoint=LAST)

    def validate(self, **arguments: Any) -> None:
        """Print the loss and its terms on the validation rows. Nothing is written."""
        with self._running():
            found = self.trainer.validate(**arguments, verbose=False)
        if self.leads and found:
            print(outputs.table(found[0]))

    def test(self, **arguments: Any) -> None:
        """Compute every metric."""
        with self._running() as folder:
            self.trainer.test(**arguments, verbose=False)
            if self.leads:
                outputs.refuse_diverged(self.model.provenance)
                outputs.print_scores(self.built.evaluation.latest, folder)

    def predict(self, **_: Any) -> None:
        """Write the codes and factors of the rows that the run is scored on."""
        path = outputs.codes_path(self.origin, self.model, self.lineage)
        with self._running():
            plan = self.built.evaluation.plan
            outputs.predict_codes(self.trainer, self.model, self.datamodule, plan, path)

    def _trainer(self, **arguments: Any) -> Trainer:
        ours = trainers.trainer_arguments(self.built, self.command)
        return self.instantiate_trainer(**ours, **arguments)

    def _is_scored(self) -> bool:
        assert self.origin.folder
        protocol = run_folders.scored_protocol(self.origin.folder)
        stopped = "stopped_by_trainer" in self.model.provenance
        is_final = not stopped or run_folders.is_finished(protocol)
        return protocol.get("steps") == self.origin.step and is_final

    @contextmanager
    def _running(self) -> Iterator[Path]:
        """Prepare the data, the folder, the loggers and the trainer, and report an early end."""
        data, writes = self.datamodule, self.leads and self.command in ("fit", "test")
        if self.command in ("fit", "test") and self.origin.folder and not self.origin.is_in_place:
            run_folders.require_free(self.origin.folder, self.command)  # Every rank, or some wait.
        data.prepare_data()
        data.batch(0)
        watched = self.command == "fit" and monitored(trainers.listed(self.built.trainer.callbacks))
        if (watched or self.command == "validate") and not len(data.validation_numbers()):
            raise CorrdisError(
                f"{type(data).__name__} has no validation rows: give it some, or monitor nothing"
            )
        folder = self._claim_folder() if writes else self.origin.folder or Path()
        with ExitStack() as stack:
            if writes and self.command == "fit":
                stack.enter_context(run_folders.occupy(folder))
                if self.lineage.is_guest:
                    kept = replacing.set_aside(folder, self.origin)
                    self.lineage.notes.append(f"What the folder held is kept in {kept}.")
                text = yaml.safe_dump(self.origin.config, sort_keys=False)
                write_text(folder / "config.yaml", text)
                confining.remember(self.origin.config, folder)
            trainers.place_checkpoints(self.built.trainer.callbacks, folder)
            loggers = self._loggers(folder, stack, writes)
            self.trainer = self._trainer(default_root_dir=folder, logger=loggers or False)
            if self.leads:
                self._announce(folder)
            if self.command != "fit":
                stack.enter_context(without_tf32())
            with self._endings(folder):
                yield folder

    def _claim_folder(self) -> Path:
        if (folder := self.origin.folder) is None:
            name = f"{datetime.now():%Y%m%d-%H%M%S}-{type(self.model).__name__}"
            return run_folders.new_folder(name)
        if self.lineage.is_apart and self.origin.is_in_place:
            name = Path(str(self.datamodule.protocol.get("source", "data"))).stem
            return run_folders.new_folder(name, folder / run_folders.OTHER_SCORES)
        if self.lineage.is_guest and self.command == "test" and self.origin.path:
            return run_folders.new_folder(self.origin.path.stem, folder / run_folders.OTHER_SCORES)
        return folder

    def _loggers(self, folder: Path, stack: ExitStack, writes: bool) -> list[Logger]:
        """The user's loggers, and W&B where there are none or `wandb.mode` asks for it too."""
        settings, extra = self.origin.config, self.built.checkpoint.extra
        run_id = self.origin.checkpoint.get(KEY, {}).get("wandb_id")
        is_own = not (self.lineage.is_apart or self.lineage.is_guest)
        extra |= {"config": settings, "wandb_id": run_id if is_own else None}
        loggers = trainers.listed(given := self.built.trainer.logger)
        if writes and given is not False and (not loggers or settings["wandb"]["mode"]):
            run = self.built.wandb.running(
                folder, extra["wandb_id"], settings, self.model, self.datamodule
            )
            loggers.insert(0, stack.enter_context(run))
            extra["wandb_id"] = loggers[0].experiment.id
        return loggers

    def _announce(self, folder: Path) -> None:
        trainer, resuming = self.trainer, self.command == "fit" and self.origin.path
        doing = "Resuming" if resuming else _DOING[self.command]
        where = f"{trainer.strategy.root_device.type} x {trainer.world_size}, {trainer.precision}"
        first = f"{doing} {self.model.protocol['method']} ({where}) in {folder}"
        print(first, *self.lineage.notes, *self.datamodule.notes, sep="\n", file=sys.stderr)

    @contextmanager
    def _endings(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except (Stopped, SharedError) as ending:
            if not self.leads:
                # If a child ended otherwise, Lightning would kill rank 0 before it has reported.
                raise SystemExit(0) from None
            if isinstance(ending, Stopped):
                print(
                    f"corrdis: stopped by {ending.signal.name} and saved at step {ending.step:,}; "
                    f"resume with: corrdis fit --ckpt_path {shlex.quote(str(folder / LAST))}",
                    file=sys.stderr,
                )
            raise
        except (MisconfigurationException, RuntimeError, ValueError) as error:
            if str(error).startswith("Tried to step"):
                raise CorrdisError(
                    f"the scheduler has no steps left ({error}): start a new run with a longer "
                    f"schedule from these weights, with --init_from {folder / LAST}"
                ) from error
            is_known = isinstance(error, MisconfigurationException)
            if not (is_known or str(error).startswith("Early stopping")):
                raise
            raise CorrdisError(f"the trainer refuses its settings: {str(error)[:500]}") from error


def _print_and_exit(settings: config.Config) -> None:
    kept = {key: value for key, value in settings.items() if f"--{key}" not in config.SWITCHES}
    print(yaml.safe_dump(kept, sort_keys=False), end="")
    raise SystemExit(0)


def _quieten() -> None:
    """Drop Lightning's banners, and its advice on loaders and epochs, which a stream lacks."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", module=r"pytorch_lightning\.utilities\._pytree")
    warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
