"""Where a command starts from: flags alone, or a checkpoint and the config stored in it."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytorch_lightning.cli import LightningArgumentParser

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint
from lightning_corrdis.io.run_folders import LAST, RUNS, folder_of, is_finished
from lightning_corrdis.io.trust import IMPORT_PATH, Trust
from lightning_corrdis.training.config import Config, is_on, make_portable, resolve, split_flags
from lightning_corrdis.training.confining import confined, require_inside, without
from lightning_corrdis.training.launching import random_seed
from lightning_corrdis.training.parent import Parent
from lightning_corrdis.training.runs import stored_config

_ENDINGS = ("max_steps", "min_steps", "max_time", "callbacks")
_DECIDING = ("seed_everything", "init_from", "model", "data", "optimizer", "lr_scheduler")
_OWN = ("callbacks", "logger", "profiler")
"""The trainer's settings that may name a run's own files."""


@dataclass
class Origin:
    """What the flags ask for.

    Attributes:
        config: Every setting, in a form that holds on any machine and in any folder.
        folder: The run's folder, unless a new one is to be made.
        path: The checkpoint to start from, if any.
        checkpoint: Its content.
        stored: The config that it holds.
        before: That config with today's defaults, as it would be without the flags.
        left_out: What it names that it may not use.
        accepts_changes: Whether the user wants to go on with data or code that has changed.
        parent: The checkpoint whose weights a new run starts from, if any.
        out: Where `predict` writes, if the flags say.
        home: The folder of the checkpoint's run.
    """

    config: Config
    folder: Path | None = None
    path: Path | None = None
    checkpoint: dict[str, Any] = field(default_factory=dict)
    stored: Config | None = None
    before: Config = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    accepts_changes: bool = False
    parent: Parent | None = None
    out: str | None = None
    home: Path | None = None

    @classmethod
    def parse(cls, command: str, args: list[str], schema: LightningArgumentParser) -> "Origin":
        """Read the flags on top of their checkpoint's config, or else of the defaults."""
        flags = dict(split_flags(args))
        name, folder = flags.get("--ckpt_path"), flags.get("--trainer.default_root_dir")
        if name is None and "--init_from" in flags:
            return cls._new(command, args, schema)
        if name is None:
            config = resolve(args, None, schema)
            name, folder = config["ckpt_path"], config["trainer"]["default_root_dir"]
            if name is None:
                return cls._new(command, args, schema, config)
        elif name in ("last", "best") and folder is None:
            with suppress(CorrdisError):  # The flags may need the checkpoint's classes.
                folder = resolve(args, None, schema)["trainer"]["default_root_dir"]
        if (found := _find(name, folder, command)) is None:
            return cls._new(command, args, schema)
        path, home = found
        checkpoint = read_checkpoint(path)
        stored = stored_config(checkpoint, path)
        trust = _trust(stored, home, args)
        if not trust.is_whole:
            stored = without(stored, [key for key in _OWN if f"--trainer.{key}" in flags])
            if command == "fit":
                require_inside(checkpoint)
        stored, left_out = confined(stored, trust, needs_trainer=command == "fit")
        config = resolve(args, stored, schema)
        origin = cls(config, home, path, checkpoint, stored, left_out=left_out, home=home)
        origin._settled(command)
        if all(config.get(key) == stored.get(key) for key in _DECIDING):  # Parsing is slow.
            origin.before = config | {"trainer": config["trainer"] | stored["trainer"]}
        else:
            origin.before = resolve([], stored, schema)
        make_portable(origin.before)
        if command == "fit":
            origin._refuse_changes(guessed=name in ("last", "best") and folder is None)
        return origin

    @classmethod
    def _new(
        cls,
        command: str,
        args: list[str],
        schema: LightningArgumentParser,
        config: Config | None = None,
    ) -> "Origin":
        """A run that begins at step 0, on its parent's settings if it has one."""
        name = dict(split_flags(args)).get("--init_from")
        if name in (None, "null"):
            config = config or resolve(args, None, schema)
            if not (name := config["init_from"]):
                return cls(config)._settled(command)
        path = Path(str(name)).expanduser()
        path = path / LAST if path.is_dir() else path
        parent, inherited, left_out = Parent(path, read_checkpoint(path)), None, list[str]()
        if "config" in parent.checkpoint[KEY]:
            stored = stored_config(parent.checkpoint, path)
            trust = _trust(stored, folder_of(path), args)
            inherited, left_out = confined(without(stored, _OWN), trust, True)
            inherited["wandb"] = inherited.get("wandb", {}) | {"name": None, "group": None}
        config = resolve(args, inherited, schema) | {"init_from": str(path)}
        return cls(config, parent=parent, left_out=left_out)._settled(command)

    @property
    def is_in_place(self) -> bool:
        """Whether the work goes on in the checkpoint's own folder."""
        return bool(self.home and self.folder and self.folder.resolve() == self.home.resolve())

    @property
    def has_ended(self) -> bool:
        """Whether the checkpoint's training is over, and the flags ask for no more."""
        if not self.stored:
            return False
        progress, trainer = self.checkpoint[KEY]["provenance"], self.config["trainer"]
        progress = progress | {"steps": self.step, "max_steps": trainer["max_steps"]}
        if any(trainer[key] != self.stored["trainer"].get(key) for key in _ENDINGS):
            progress.pop("stopped_by_trainer", None)
        return is_finished(progress)

    @property
    def step(self) -> int:
        """The steps that were taken before."""
        return self.checkpoint.get("global_step", 0)

    def _settled(self, command: str) -> "Origin":
        config = self.config
        del config["ckpt_path"]
        self.out = config.pop("out", None)
        self.accepts_changes = config.pop("accept_changes", False)
        config.pop("trust", None)
        if command != "fit" and not self.path:
            raise CorrdisError(f"there is nothing to {command}: add --ckpt_path RUN/{LAST}")
        if folder := config["trainer"].pop("default_root_dir"):
            self.folder = Path(folder).expanduser()
        if isinstance(config["seed_everything"], bool):
            stored, drawn = self.stored or {}, random_seed(config["trainer"])
            config["seed_everything"] = stored.get("seed_everything", drawn)
        make_portable(config)
        return self

    def _refuse_changes(self, guessed: bool) -> None:
        """Refuse flags that the saved state would silently overrule, or that mean another run."""
        before = self.before
        for key in ("optimizer", "lr_scheduler"):
            if self.config.get(key) != before.get(key) and (key == "optimizer" or before.get(key)):
                raise CorrdisError(
                    f"a resumed run keeps its {key}: leave --{key} out, or start a new run "
                    f"from its weights with --init_from {self.path}"
                )
        if guessed and any(
            self.config[k] != before[k] for k in ("model", "data", "seed_everything")
        ):
            raise CorrdisError(
                f"the latest checkpoint, {self.path}, has another model, data or seed than the "
                "flags: name the run's folder with --trainer.default_root_dir"
            )


def _trust(stored: Config, home: Path, args: list[str]) -> Trust:
    """What a checkpoint may do, given the code that the user's own flags and configs name."""
    typed = [word for _, word in split_flags(args)]
    for flag, word in split_flags(args):
        if flag == "--config" and Path(word).is_file():
            typed.append(Path(word).read_text(encoding="utf-8", errors="replace"))
    named = set(IMPORT_PATH.findall(" ".join(typed)))
    return Trust.of(stored, home, named, is_on("--trust", args))


def _find(name: str, folder: str | None, command: str) -> tuple[Path, Path] | None:
    """The checkpoint that `--ckpt_path` means, and its run's folder. None where `fit` begins."""
    if name not in ("last", "best") or Path(name).is_file():
        return Path(name), folder_of(Path(name))
    places = [Path(folder).expanduser()] if folder else [Path(), *RUNS.glob("*")]
    found = [place / LAST for place in places if (place / LAST).is_file()]
    if not found and (command, name) == ("fit", "last"):
        print(f"There is no checkpoint in {folder or RUNS} yet: starting anew", file=sys.stderr)
        return None
    if not found:
        raise CorrdisError(f"there is no checkpoint in {folder or RUNS}: give --ckpt_path a file")
    last = max(found, key=lambda path: path.stat().st_mtime_ns)
    if name == "last":
        return last, folder_of(last)
    for state in read_checkpoint(last).get("callbacks", {}).values():
        if state.get("monitor") and (best := state.get("best_model_path")):
            beside = last.with_name(Path(best).name)
            return beside if beside.exists() else Path(best), folder_of(last)
    raise CorrdisError(f"no ModelCheckpoint monitored a score in {folder_of(last)}: give last")
