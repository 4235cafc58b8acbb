"""Build the objects that a config describes."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_corrdis import callbacks
from lightning_corrdis.datamodules import StepDataModule
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models import Model
from lightning_corrdis.training.config import Config, parser
from lightning_corrdis.training.tracking import Tracking


@dataclass
class Parts:
    """Everything but the trainer, which needs the run's folder."""

    model: Model
    data: StepDataModule
    evaluator: callbacks.Evaluator
    adaptation: callbacks.Adaptation
    checkpoints: callbacks.Checkpoints
    tracking: Tracking
    trainer_arguments: dict[str, Any]

    @classmethod
    def build(cls, config: Config) -> "Parts":
        """Seed, then build. Nothing is downloaded or written."""
        seed_everything(config["seed_everything"], verbose=False)
        built = parser().instantiate(parser().parse_object(config))
        data_class, data_arguments = _class_and_arguments(built.data)
        data = data_class(**data_arguments, seed=config["seed_everything"])
        model_class, model_arguments = _class_and_arguments(built.model)
        model = model_class(**model_arguments | model_class.arguments_for(data))
        model.check_data(data)
        if built.trainer.max_steps < 1:
            raise CorrdisError(f"max_steps is {built.trainer.max_steps}: train for 1 step or more")
        rest = built.evaluation, built.adaptation, built.checkpoint, built.wandb
        return cls(model, data, *rest, vars(built.trainer))

    def trainer(self, folder: Path, logger: Logger | None) -> Trainer:
        """The trainer, with the user's callbacks, loggers and plugins beside ours."""
        arguments = dict(self.trainer_arguments)
        chosen = [
            *([] if arguments["enable_progress_bar"] is False else [callbacks.Progress()]),
            *([] if arguments["enable_checkpointing"] is False else [self.checkpoints]),
            self.evaluator,
            *(callback() for callback in callbacks.STANDARD),
            self.adaptation,
            *_listed(arguments["callbacks"]),
        ]
        plugins = _listed(arguments["plugins"])
        if SLURMEnvironment.detect() and not plugins:
            plugins = [SLURMEnvironment(auto_requeue=False)]
        own_checkpoints = any(isinstance(callback, Checkpoint) for callback in chosen)
        arguments |= {
            "default_root_dir": folder,
            "callbacks": chosen,
            "plugins": plugins,
            "logger": [*_listed(logger), *_listed(arguments["logger"])] or False,
            "enable_checkpointing": own_checkpoints,
            "use_distributed_sampler": False,
        }
        try:
            return Trainer(**arguments)
        except (MisconfigurationException, ValueError) as error:
            raise CorrdisError(f"the trainer refuses its settings: {error}") from error


def _class_and_arguments(spec: Any) -> tuple[Any, dict[str, Any]]:
    module, _, name = spec.class_path.rpartition(".")
    arguments = vars(spec.init_args) if "init_args" in spec else {}
    return getattr(importlib.import_module(module), name), arguments


def _listed(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
