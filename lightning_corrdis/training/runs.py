"""Open a finished run from Python."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lightning_corrdis.callbacks.evaluator import protocol
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.plan import Plan
from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint
from lightning_corrdis.io.run_folders import folder_of
from lightning_corrdis.io.trust import Trust
from lightning_corrdis.models.saving import warn_of_doubts
from lightning_corrdis.sources.population import Population
from lightning_corrdis.training.config import Config, instantiate, resolve
from lightning_corrdis.training.confining import confined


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
            f"{path} was not written by corrdis fit, or holds only weights, so it does not name "
            "its data: open it in Python with lightning_corrdis.models.load_model"
        )
    stored = checkpoint[KEY]["config"]
    sections = ("model", "data", "trainer")
    if not (isinstance(stored, dict) and all(isinstance(stored.get(k), dict) for k in sections)):
        raise CorrdisError(f"the config in {path} is damaged: give one that corrdis fit wrote")
    return stored


def load_run(path: str | Path, trust: bool = False) -> Run:
    """The run whose checkpoint lies at `path`, with its source prepared.

    It warns if the run diverged, or if its data or its code have changed since.

    Args:
        path: The checkpoint.
        trust: Whether to import whatever code the checkpoint names, and not only yours.
    """
    checkpoint = read_checkpoint(path)
    stored = stored_config(checkpoint, path)
    allowed = Trust.of(stored, folder_of(Path(path)), set(), trust)
    config = resolve([], confined(stored, allowed, needs_trainer=False)[0])
    built = instantiate(config)
    built.model.restore(checkpoint)
    built.data.setup("test")
    warn_of_doubts(built.model.provenance, built.data.protocol)
    plan = replace(built.evaluation.plan, seed=built.data.seed)
    return Run(built.model.eval(), built.data, plan, config)
