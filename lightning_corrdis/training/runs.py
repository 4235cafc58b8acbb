"""A run: a folder with a config, a checkpoint, and the provenance that the checkpoint holds."""

import pkgutil
import re
import shutil
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from lightning_corrdis.callbacks.evaluator import protocol
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.evaluation.plan import Plan
from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint
from lightning_corrdis.io.run_folders import (
    CONFIG,
    CURVES,
    LAST,
    REPLACED,
    SCORES,
    folder_of,
    new_folder,
)
from lightning_corrdis.io.trust import Trust
from lightning_corrdis.models.saving import warn_of_doubts
from lightning_corrdis.sources.population import Population
from lightning_corrdis.training.config import Config, as_config, build, parse_stored


@dataclass
class Run:
    """A run, as one of its checkpoints holds it. Its model and data are built when first used.

    Attributes:
        path: The checkpoint.
        folder: The folder of its results.
        checkpoint: The checkpoint's content.
        settings: Its parsed config, as far as it is trusted; None if it holds none.
        left_out: The settings that it is not trusted with.
    """

    path: Path
    folder: Path
    checkpoint: dict[str, Any]
    settings: Any
    left_out: list[str]

    @classmethod
    def open(
        cls,
        path: Path,
        trust: bool = False,
        named: Collection[str] = (),
        resuming: bool = False,
        folder: Path | None = None,
    ) -> "Run":
        """Read a checkpoint, and import only what it may name. `Trust` explains the arguments."""
        checkpoint, folder = read_checkpoint(path), folder or folder_of(path)
        if (stored := checkpoint[KEY].get("config")) is None:
            return cls(path, folder, checkpoint, None, [])
        sections = ("model", "data", "trainer")
        if not (isinstance(stored, dict) and all(type(stored.get(k)) is dict for k in sections)):
            raise CorrdisError(f"the config in {path} is damaged: give one that corrdis fit wrote")
        config, left_out = Trust(stored, folder, named, trust).allowed_config(resuming)
        return cls(path, folder, checkpoint, parse_stored(_installed(config, resuming)), left_out)

    @cached_property
    def config(self) -> Config:
        """Every setting, as plain data."""
        return as_config(self.require_settings())

    @property
    def provenance(self) -> dict[str, Any]:
        """What made its weights: its steps, data, code, first weights and changes on the way."""
        return self.checkpoint[KEY].get("provenance", {})

    @property
    def step(self) -> int:
        """The steps that it has taken."""
        return self.checkpoint.get("global_step", 0)

    @property
    def model(self) -> Any:
        """The trained model, in evaluation mode."""
        return self._built.model

    @property
    def data(self) -> Any:
        """Its datamodule, with the source prepared."""
        return self._built.data

    @property
    def plan(self) -> Plan:
        """How it is scored."""
        return replace(self._built.evaluation.plan, seed=self.data.seed)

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

    def require_settings(self) -> Namespace:
        """Its settings, which a checkpoint of weights alone lacks."""
        if self.settings is None:
            raise CorrdisError(
                f"{self.path} was not written by corrdis fit, or holds only weights, so it does "
                "not name its data: open it in Python with lightning_corrdis.models.load_model"
            )
        return self.settings

    def lend_weights(self, model: Any) -> list[str]:
        """Give a new run's model each network that this run has too, and name the others."""
        theirs, ours = self.checkpoint["state_dict"], model.state_dict()
        for name in ours:
            if name in theirs and theirs[name].shape != ours[name].shape:
                raise CorrdisError(
                    f"the weights of {self.path} do not fit ({name} has another shape): keep "
                    "its latents, its networks, and the size and channels of its images"
                )
        fresh = {name.partition(".")[0] for name in ours.keys() ^ theirs.keys()}
        shared = {name: theirs[name] for name in ours if name.partition(".")[0] not in fresh}
        if shared.keys().isdisjoint(dict(model.named_parameters())):
            raise CorrdisError(
                f"{self.path} has none of the networks of this {type(model).__name__}: "
                "keep its kind of model, or leave --init_from out"
            )
        missing = model.load_state_dict(shared, strict=False).missing_keys
        return sorted({name.partition(".")[0] for name in missing})

    def shares_folder(self) -> bool:
        """Whether its folder holds results that may be those of another checkpoint."""
        last = self.folder / LAST
        return not last.samefile(self.path) if last.exists() else (self.folder / SCORES).exists()

    def set_aside(self) -> Path:
        """Keep what training on from this checkpoint would replace, as a run's folder."""
        kept = new_folder("run", self.folder / REPLACED)
        (kept / LAST.parent).mkdir()
        for name in LAST, SCORES, CONFIG, CURVES:
            if (self.folder / name).exists():
                shutil.copy2(self.folder / name, kept / name)
        for path in *self.folder.glob("checkpoints/step-*.ckpt"), *self.folder.glob("figures"):
            step = re.fullmatch(r"step-(\d+)", path.stem)
            if path.is_dir() or (
                step and int(step[1]) > self.step and not path.samefile(self.path)
            ):
                path.rename(kept / path.relative_to(self.folder))
        (self.folder / SCORES).unlink(missing_ok=True)
        return kept

    @cached_property
    def _built(self) -> Namespace:
        settings = self.require_settings().clone()
        settings.trainer.update(Namespace(logger=False, profiler=None, callbacks=None))
        built = build(settings)
        built.model.eval().restore(self.checkpoint)
        built.data.setup("test")
        return built


def _installed(config: Config, resuming: bool) -> Config:
    """A config without the loggers and profiler, or idle callbacks, whose packages have gone."""

    def is_there(entry: Any) -> bool:
        try:
            if isinstance(entry, dict) and "class_path" in entry:
                pkgutil.resolve_name(entry["class_path"])
        except (ImportError, AttributeError) as error:
            gone = (
                f"the run's {entry['class_path']} is left out, as it cannot be imported ({error})"
            )
            warnings.warn(gone, CorrdisWarning, stacklevel=1)
            return False
        return True

    trainer = dict(config["trainer"])
    for key in "logger", "profiler", *["callbacks"] * (not resuming):
        entries: Any = (
            trainer.get(key) if isinstance(trainer.get(key), list) else [trainer.get(key)]
        )
        if len(kept := [*filter(is_there, entries)]) < len(entries):
            trainer[key] = kept or (False if key == "logger" else None)
    return config | {"trainer": trainer}


def load_run(path: str | Path, trust: bool = False) -> Run:
    """The run whose checkpoint lies at `path`.

    It warns if the run diverged, or if its data or its code have changed since.

    Args:
        path: The checkpoint.
        trust: Whether to import whatever code the checkpoint names.
    """
    run = Run.open(Path(path), trust)
    warn_of_doubts(run.provenance, run.data.protocol)
    return run
