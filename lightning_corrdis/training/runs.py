"""Open a finished run from Python."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lightning_corrdis.callbacks.evaluator import protocol
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.plan import Plan
from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint
from lightning_corrdis.sources.population import Population
from lightning_corrdis.training.config import Config, instantiate, resolve


@dataclass
class Run:
    """A trained model in evaluation mode, with its data and how it is scored."""

    model: Any
    data: Any
    plan: Plan
    config: Config

    @property
    def population(self) -> Population:
        """The rows that trained and the rows that are scored."""
        if not hasattr(self.data, "population"):
            raise CorrdisError(f"a {type(self.model).__name__} has no code of factors: give a VAE")
        return self.data.population

    @property
    def protocol(self) -> dict[str, Any]:
        """The model, its training and its data."""
        return protocol(self.model, self.data)


def stored_config(checkpoint: dict[str, Any], path: str | Path) -> Config:
    """The config that `corrdis fit` put in a checkpoint."""
    if "config" not in checkpoint[KEY]:
        raise CorrdisError(
            f"{path} was not written by corrdis fit, so it does not name its data: "
            "open it in Python with lightning_corrdis.models.load_model"
        )
    return checkpoint[KEY]["config"]


def load_run(path: str | Path) -> Run:
    """The run whose checkpoint lies at `path`, with its source prepared."""
    checkpoint = read_checkpoint(path)
    config = resolve([], stored_config(checkpoint, path))
    built = instantiate(config)
    built.model.restore(checkpoint)
    built.data.setup("test")
    plan = replace(built.evaluation.plan, seed=built.data.seed)
    return Run(built.model.eval(), built.data, plan, config)
