"""The LightningCLI behind `corrdis fit`, `validate`, `test` and `predict`."""

import logging
import shlex
import sys
import traceback
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.cli import LightningCLI
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from lightning_corrdis.callbacks import CurveLog, History
from lightning_corrdis.callbacks.checkpoints import Paused, Stopped
from lightning_corrdis.callbacks.divergence import DIVERGED
from lightning_corrdis.callbacks.evaluator import monitored, protocol
from lightning_corrdis.datamodules.steps import RowBatches
from lightning_corrdis.encoding.export import codes_output
from lightning_corrdis.errors import CorrdisError, CorrdisWarning, DivergedError, SharedError
from lightning_corrdis.figures import curves_figure
from lightning_corrdis.figures.canvas import save_result
from lightning_corrdis.io import provenance, run_folders, trust
from lightning_corrdis.io.checkpoint_files import KEY
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.run_folders import CONFIG, CURVES, LAST, OTHER_SCORES, REPLACED, SCORES
from lightning_corrdis.io.tables import CodesFile, write_codes
from lightning_corrdis.models import Autoencoder
from lightning_corrdis.nn.modes import without_tf32
from lightning_corrdis.text.phrases import aligned
from lightning_corrdis.training import config, trainers
from lightning_corrdis.training.request import Request

_DOING = {"fit": "Training", "validate": "Validating", "test": "Testing", "predict": "Running"}
_ENDINGS = ("max_steps", "min_steps", "max_epochs", "max_time", "callbacks")
_ELSEWHERE = "choose another --trainer.default_root_dir"
_REFUSING = ("pytorch_lightning.callbacks.", "torch.optim.lr_scheduler")
"""An error that these modules raise themselves is about their settings."""


class CorrdisCLI(LightningCLI):
    """LightningCLI, where a checkpoint holds its config and every run has a folder of its own.

    A user's mistakes are found before anything is written. Under DDP every rank builds one, and
    rank 0 alone touches the run's folder.

    Args:
        args: The subcommand, then its flags.
        run: Whether to run it at once.
    """

    model: Any
    datamodule: Any

    def __init__(self, args: list[str], run: bool = True) -> None:
        _quieten()
        trainers.keep_freed_memory()
        self.command, *flags = args
        super().__init__(args=flags, run=False, load_from_checkpoint_support=False)
        if run:
            getattr(self, self.command)()

    def setup_parser(self, *_: Any, **__: Any) -> None:
        self.parser = config.parser()

    def parse_arguments(self, parser: Any, args: Any) -> None:
        self.request = Request.parse(self.command, args)
        self.config = self.request.settings

    def instantiate_classes(self) -> None:
        request, run, training = self.request, self.request.run, self.command == "fit"
        self.config_init = built = config.build(request.settings)
        self.model, self.datamodule = model, data = built.model, built.data
        stored = request.config["trainer"]
        if stored["precision"] is None:
            is_vectors = len(getattr(data, "shape", ())) == 1  # bf16 would round their features.
            native = "32-true" if is_vectors else trainers.native_precision(stored["accelerator"])
            stored["precision"] = built.trainer.precision = native
        if run:
            request.restore(run, model, data, training)
        elif request.pretrained:
            request.warm_start(request.pretrained, model)
        self.shares_folder = bool(run and request.is_in_place and run.shares_folder())
        self.is_own = not (request.is_other_run or self.shares_folder)
        if not training:
            model.provenance |= request.facts
            return
        interval = trainers.validation_interval(request.config, built)
        stored["val_check_interval"] = built.trainer.val_check_interval = interval
        coded = [request.config[key] for key in ("model", "data", "optimizer", "lr_scheduler")]
        if code := provenance.hash_classes(trust.import_paths([*coded, stored["callbacks"]])):
            request.facts[provenance.CODE] = code

    def fit(self) -> None:
        """Train, or go on training, and score the result."""
        list(self.legs())

    def legs(self) -> Generator[bool, None, None]:
        """`fit`, which yields at each pause of its `Checkpoints`, and resumes from the file."""
        run, has_ended = self.request.run, self._has_ended()
        first: list[Any] = [History(self.request.facts)]
        if has_ended and "stopped_by_trainer" in self.model.provenance:  # It only lacks scores.
            first.append(LambdaCallback(on_fit_start=lambda t, _: setattr(t, "should_stop", True)))
        with self._placed(first) as folder:
            scored = run_folders.scored_protocol(folder)
            is_final = run_folders.is_finished(scored) or len(first) == 1
            if run and has_ended and self.is_own and scored.get("steps") == run.step and is_final:
                if self.leads:  # Every rank returns, or the others would wait for this one.
                    _refuse_diverged(scored)
                    more = "raise --trainer.max_steps, max_epochs or max_time, or change callbacks"
                    print(f"This run is finished at step {run.step:,}. To go on, {more}.")
                return
            with self._running(folder):
                yield from self._train(folder)

    def validate(self) -> None:
        """Print the loss and its terms on the validation rows. Nothing is written."""
        with self._placed() as folder, self._running(folder):
            found = self.trainer.validate(self.model, datamodule=self.datamodule, verbose=False)
        if self.leads and found:
            print(*aligned([[key, f"{value:.3f}"] for key, value in found[0].items()]), sep="\n")

    def test(self) -> None:
        """Compute every metric."""
        assert self.request.run
        with self._placed() as folder, self._running(folder):
            self.trainer.test(self.model, datamodule=self.datamodule, verbose=False)
            if self.leads:
                self._summarise(self.request.run.path)

    def predict(self) -> None:
        """Write the codes of the rows that are scored, so that `audit` finds the same scores."""
        path, data = self._codes_path(), self.datamodule
        output = codes_output(path, *self.request.config["data"].get("init_args", {}).values())
        with self._placed() as folder, self._running(folder):
            data.setup("predict")
            plan = replace(self.config_init.evaluation.plan, seed=data.seed)
            fitted, tested = plan.rows(data.population, data.population.correlated)
            rows = np.concatenate([fitted, tested])
            batches: Any = self.trainer.predict(self.model, RowBatches(data, rows))
        codes = torch.cat(batches).double().numpy()
        names = tuple(f"z{latent}" for latent in range(codes.shape[1]))
        labels, is_test = data.source.labels(rows), np.arange(len(rows)) >= len(fitted)
        file = CodesFile(codes, names, labels, is_test, tuple(map(str, rows)))
        path = output.write(path.name, lambda partial: write_codes(partial, file))
        print(f"Encoded {len(fitted):,} rows to fit the metrics on, and {len(tested):,} to test.")
        print(f"Codes:       {path}")

    def _has_ended(self) -> bool:
        """Whether the checkpoint's training is over, and the flags ask for no more."""
        if not (run := self.request.run):
            return False
        asked = self.request.config["trainer"]
        progress = run.provenance | {"steps": run.step, "max_steps": asked["max_steps"]}
        if any(asked[key] != run.config["trainer"][key] for key in _ENDINGS):
            progress.pop("stopped_by_trainer", None)
        return run_folders.is_finished(progress)

    def _train(self, folder: Path) -> Iterator[bool]:
        trainer, model, data, run = self.trainer, self.model, self.datamodule, self.request.run
        trainer.loggers.append(curves := CurveLog(folder, lambda: trainer.global_step))
        if run and self.request.is_in_place:
            curves.resume(run.step)
        if self.leads and DIVERGED in run_folders.scored_protocol(folder):
            (folder / SCORES).unlink()
        try:
            for path in chain([run.path if run else None], repeat(folder / LAST)):
                with suppress(Paused):
                    trainer.fit(model, datamodule=data, ckpt_path=path)
                    break
                yield True
        except DivergedError as error:
            # Scores of an earlier end stay, since the last checkpoint may still be theirs.
            if self.leads and not run_folders.holds_finished_run(folder):
                found = protocol(model, data) | {"seed": data.seed, "steps": trainer.global_step}
                self.output.write(SCORES, Record(found | {DIVERGED: str(error)}).write)
            raise
        if self.leads:
            curves.log_metrics({f"train/{k}": mean for k, mean in model.check_finite().items()})
            curves.finalize("success")
            if self.config_init.evaluation.figures and curves.rows:
                save_result(curves_figure(curves.rows), self.output, "loss_curves")
            self._summarise(folder / LAST)

    def _summarise(self, checkpoint: Path) -> None:
        _refuse_diverged(self.model.provenance)
        if scoring := self.config_init.evaluation.latest:
            if checkpoint.exists() and not (self.request.is_other_run and self.command == "test"):
                scoring.record.protocol["checkpoint"] = str(checkpoint)
            print(f"{scoring.record.text(self.request.flags.verbose)}\n")
            print(f"Scores:      {self.config_init.evaluation.path}")
        if self.command == "fit" and checkpoint.exists():
            print(f"Checkpoint:  {checkpoint}")

    def _codes_path(self) -> Path:
        """Where `predict` writes. Codes that are not the run's own must be given a place."""
        request, out = self.request, self.request.flags.out
        assert request.run and request.folder
        if not isinstance(self.model, Autoencoder):
            kind = type(self.model).__name__
            raise CorrdisError(f"a {kind} has no code of factors: call its sample() in Python")
        if request.is_other_run and request.is_in_place and not out:
            raise CorrdisError("these codes would not be the run's own: name a file with --out")
        name = f"codes-{request.run.path.stem}.npz" if self.shares_folder else "codes.npz"
        return Path(out).expanduser() if out else request.folder / name

    @contextmanager
    def _placed(self, first: list[Any] | None = None) -> Iterator[Path]:
        """Choose the folder and build the trainer. A new folder that stays empty is removed."""
        request, folder, made = self.request, self.request.folder, None
        if folder is None:
            name = f"{datetime.now():%Y%m%d-%H%M%S}-{type(self.model).__name__}"
            folder = made = run_folders.new_folder(name)
        elif request.run and request.is_in_place and self.command == "test" and not self.is_own:
            source = Path(str(self.datamodule.protocol.get("source", "data")))
            name = source.stem if request.is_other_run else request.run.path.stem
            Output(folder, "fit", remedy=_ELSEWHERE).require_inside(OTHER_SCORES)
            folder = made = run_folders.new_folder(name, folder / OTHER_SCORES)
        elif self.command in ("fit", "test") and not request.is_in_place:
            run_folders.require_free(folder, self.command)  # On every rank, or some would wait.
        try:
            self.trainer = trainers.build_trainer(
                self.config_init, self.command, folder, first or []
            )
            self.leads = trainers.leads(self.trainer)
            yield folder
        finally:
            with suppress(OSError):
                if made:
                    made.rmdir()

    @contextmanager
    def _running(self, folder: Path) -> Iterator[None]:
        """Prepare the data, the folder and the loggers, and report an early end."""
        data, training = self.datamodule, self.command == "fit"
        if training or self.command == "test":
            self._claim(folder)
        data.check_ranks(self.trainer.world_size if training else 1)
        data.prepare_data()
        data.batch(0)
        watched = training and monitored(trainers.listed(self.config_init.trainer.callbacks))
        if (watched or self.command == "validate") and not len(data.validation_numbers()):
            kind = type(data).__name__
            raise CorrdisError(f"{kind} has no validation rows: give it some, or monitor nothing")
        if self.command in ("validate", "predict") and DIVERGED in self.model.provenance:
            warnings.warn(self.model.provenance[DIVERGED], CorrdisWarning, stacklevel=1)
        with ExitStack() as stack:
            if not training:
                stack.enter_context(without_tf32())
            elif self.leads:
                stack.enter_context(run_folders.occupy(folder))
                if self.request.run and self.shares_folder:
                    kept = self.request.run.set_aside()
                    self.request.notes.append(f"What the folder held is kept in {kept}.")
                (folder / LAST.parent).mkdir(exist_ok=True)
                settings = yaml.safe_dump(self.request.config, sort_keys=False)
                self.output.write(CONFIG, settings.encode())
                stack.enter_context(self.output.growing(CURVES))
                trust.remember(self.request.config, folder)
            self._track(folder, stack)
            if self.leads:
                self._announce(folder)
            with _reporting_ends(folder, self.leads):
                yield

    def _claim(self, folder: Path) -> None:
        """Refuse what is in the way of the results. On every rank, or some would wait."""
        request, training = self.request, self.command == "fit"
        inputs = [*request.config["data"].get("init_args", {}).values()]
        inputs += [] if request.is_in_place else request.flags.config  # A run updates its own.
        self.output = Output(folder, "fit", inputs, _ELSEWHERE)
        self.output.require_inside("figures", "wandb", *[LAST.parent, REPLACED] * training)
        self.output.require(*[CONFIG, CURVES] * training, SCORES)
        if self.leads:
            self.output.sweep("figures", LAST.parent)

    def _track(self, folder: Path, stack: ExitStack) -> None:
        """Log to W&B where the user has no other logger, or `wandb.mode` asks for it too."""
        built, run, settings = self.config_init, self.request.run, self.request.config
        run_id = run.checkpoint[KEY].get("wandb_id") if run and self.is_own else None
        wanted = not self.trainer.loggers or settings["wandb"]["mode"]
        writes = self.leads and self.command in ("fit", "test")
        if writes and wanted and built.trainer.logger is not False:
            running = built.wandb.running(folder, run_id, settings, self.model, self.datamodule)
            self.trainer.loggers.insert(0, logger := stack.enter_context(running))
            run_id = logger.experiment.id
        built.checkpoint.extra |= {"config": settings, "wandb_id": run_id}

    def _announce(self, folder: Path) -> None:
        trainer, request = self.trainer, self.request
        doing = "Resuming" if self.command == "fit" and request.run else _DOING[self.command]
        where = f"{trainer.strategy.root_device.type} x {trainer.world_size}, {trainer.precision}"
        notes = [*request.notes, *self.datamodule.notes]
        if (run := request.run or request.pretrained) and run.left_out:
            left_out = ", ".join(run.left_out)
            notes.insert(0, f"Left out of a checkpoint that needs --trust for them: {left_out}.")
        first = f"{doing} {self.model.protocol['method']} ({where}) in {folder}"
        print(first, *notes, sep="\n", file=sys.stderr)


@contextmanager
def _reporting_ends(folder: Path, leads: bool) -> Iterator[None]:
    try:
        yield
    except (Stopped, SharedError) as ending:
        if not leads:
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
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_refusal = frame.f_globals.get("__name__", "").startswith(_REFUSING)
        if not (is_refusal or isinstance(error, MisconfigurationException)):
            raise
        raise CorrdisError(
            f"the trainer refuses its settings: {str(error)[:500].rstrip('.')}. Change them; "
            "--init_from starts a new run from a checkpoint's weights"
        ) from error


def _refuse_diverged(protocol: dict[str, Any]) -> None:
    if cause := protocol.get(DIVERGED):
        raise DivergedError(cause)


def _quieten() -> None:
    """Drop Lightning's banners, and its advice on loaders and epochs, which a stream lacks."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", module=r"pytorch_lightning\.utilities\._pytree")
    warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
