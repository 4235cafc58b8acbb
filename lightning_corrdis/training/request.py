"""What a command line asks for: settings, a folder, and a run to start from that allows them."""

import argparse
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import hash_weights, read_checkpoint
from lightning_corrdis.io.provenance import DATA, changes
from lightning_corrdis.io.run_folders import LAST, RUNS, folder_of
from lightning_corrdis.io.tables import read_weights
from lightning_corrdis.io.trust import IMPORT_PATH, REMEDY
from lightning_corrdis.sources.official import RESERVED
from lightning_corrdis.sources.resampling import BENCHMARK_SIGMA, is_benchmark, settled_sigma
from lightning_corrdis.training import config, trainers
from lightning_corrdis.training.config_diff import differences
from lightning_corrdis.training.runs import Run

_FOLDER = "trainer.default_root_dir"
_COMMON = {
    "--model": "such as BetaVAE or my_file.MyVAE; --model.help NAME lists its arguments",
    "--data.source": "a dataset's name, or a file or folder of your own",
    "--data.pair": "the two factors in question, as [a,b]",
    "--data.sigma": "resample the pair: inf is independent; by default 0.2, for benchmarks only",
    "--trainer.max_steps": "how long to train",
    f"--{_FOLDER}": "the run's folder; by default a new one under runs/",
    "--trainer.callbacks": "Lightning's callbacks, or your own; with + they are added",
    "--seed_everything": "the seed of the weights, the batches and the scored rows",
    "--ckpt_path": "the checkpoint to resume or to use: a file, last or best",
    "--init_from": "start a new run from this checkpoint's weights and settings",
}
_SWITCHES = {
    "--verbose": "print every score",
    "--trust": "let the checkpoint import any code, and write wherever its settings say",
    "--accept_changes": "go on although the run's data or code have changed since it trained",
}
_ONE_DEVICE = {"strategy": "auto", "devices": 1, "num_nodes": 1}
_NOT_INHERITED = {"trainer.callbacks", "trainer.logger", "trainer.profiler"}
_NOT_INHERITED |= {"wandb.name", "wandb.group"}
_OUTSIDE = re.compile(r"""[/\\'"]\.\.[/\\]|://|::""")
"""In the state of a ModelCheckpoint, which would delete the files that it names."""
_IDENTITY = ("model", "data", "seed_everything", "init_from")
_TUNABLE = {"model.learning_rate", "data.batch_size", "lr_scheduler"}
_TUNABLE |= {"trainer.precision", "trainer.gradient_clip_val"}
"""What a run may change on its way. Its protocol then says so."""
_FILES = {"data.source", "data.labels", "data.image_pairs", "init_from"}
_READING = {f"data.{name}" for name in ("factors", "continuous", "discrete", "layout", "encoding")}
_READING |= {f"data.{name}" for name in ("split", "task", "subject", "ignore", "missing")}
_READING |= {"data.legacy_columns"}
"""With the files, the settings on which the data's fingerprint depends."""
_SPLITTING = {"data.held_out", "data.validation", "data.split", "data.subject"}


@dataclass
class Request:
    """A parsed command line.

    Attributes:
        settings: Those of the run, in a form that holds on any machine and in any folder.
        config: The same, as plain data.
        flags: Those that hold for this command alone, and the common ones as they were typed.
        folder: The run's folder, unless a new one is to be made.
        run: The run of `--ckpt_path`.
        pretrained: The run of `--init_from`, where a new run begins.
        is_guessed: Whether `run` is merely the newest one under `runs/`.
        facts: For the provenance: the `parent` that gave the weights, and the `changes` since.
        notes: Sentences for the user.
        is_other_run: Whether the results will not be those of the checkpoint's own run.
    """

    settings: Namespace
    config: config.Config
    flags: argparse.Namespace
    folder: Path | None
    run: Run | None
    pretrained: Run | None
    is_guessed: bool
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_other_run: bool = False

    @classmethod
    def parse(cls, command: str, args: list[str]) -> "Request":
        """Read the flags on top of their checkpoint's settings, or else of the defaults."""
        flags, args = _own_flags(command, args)
        settings, starts = _starts(flags, args)
        name, first, folder = map(starts.get, ("ckpt_path", "init_from", _FOLDER))
        run = pretrained = None
        if name and (found := _find(name, folder, command)):
            resuming = command == "fit" and vars(flags)["trainer.callbacks"] is None
            run = Run.open(found[0], flags.trust, _named(flags, args), resuming, found[1])
            start = run.require_settings().clone()
            if command != "fit":
                start.trainer.update(Namespace(accelerator="auto", **_ONE_DEVICE))
            elif not flags.trust and _OUTSIDE.search(repr(run.checkpoint.get("callbacks"))):
                raise CorrdisError(f"the checkpoint names files outside its folder: {REMEDY}")
            settings = _inherited(args, start)
            _make_portable(run.settings)
        elif command != "fit" and not flags.print_config:
            raise CorrdisError(f"there is nothing to {command}: add --ckpt_path RUN/{LAST}")
        elif first not in (None, "null"):
            pretrained = Run.open(_checkpoint_at(first), flags.trust, _named(flags, args))
            for key in _NOT_INHERITED if pretrained.settings else ():
                pretrained.settings[key] = False if pretrained.settings[key] is False else None
            settings = _inherited(args, pretrained.settings) if pretrained.settings else settings
        settings = settings or config.parse(args)
        if flags.print_config:
            print(yaml.safe_dump(config.as_config(settings), sort_keys=False), end="")
            raise SystemExit(0)
        if command == "predict":
            settings.trainer.update(Namespace(**_ONE_DEVICE))
        if isinstance(settings.seed_everything, bool):
            drawn = trainers.random_seed(settings.trainer)
            settings.seed_everything = run.settings.seed_everything if run else drawn
        _make_portable(settings)
        plain = config.as_config(settings)
        del plain["ckpt_path"]
        given = plain["trainer"].pop("default_root_dir")
        place = Path(given).expanduser() if given else run.folder if run else None
        is_guessed = name in ("last", "best") and not folder
        return cls(settings, plain, flags, place, run, pretrained, is_guessed)

    @property
    def is_in_place(self) -> bool:
        """Whether the work goes on in the checkpoint's own folder."""
        return bool(self.run and self.folder and self.folder.resolve() == self.run.folder.resolve())

    def warm_start(self, pretrained: Run, model: Any) -> None:
        """Begin with the weights of `--init_from`, and note that run as the parent."""
        weights = hash_weights(pretrained.checkpoint["state_dict"])
        parent = {"path": str(pretrained.path), "step": pretrained.step, "weights": weights}
        earlier = {k: v for k, v in pretrained.provenance.items() if k in ("minutes", "parent")}
        self.facts["parent"] = parent | earlier
        self.notes.append(f"From {pretrained.path} at step {pretrained.step:,}.")
        if fresh := pretrained.lend_weights(model):
            self.notes.append(f"These begin untrained: {', '.join(fresh)}.")

    def restore(self, run: Run, model: Any, data: Any, training: bool) -> None:
        """Load the run's weights, and refuse what would pass another run off as this one."""
        model.restore(run.checkpoint)
        changed = differences(run.config, self.config)
        changed.pop("data.exact_labels", None)  # It decides verdicts, and no weights.
        trained_on, given = run.provenance.get("data", {}), run.config["data"].get("init_args", {})
        if trained_on:  # Earlier releases kept these in the config alone.
            joint = {"table": given.get("table"), "inverted": given.get("invert")}
            model.provenance["data"] = {k: v for k, v in joint.items() if v} | trained_on
        is_same_data = trained_on.get(DATA) and trained_on[DATA] == data.protocol.get(DATA)
        for key in changed.keys() & _FILES:
            is_fingerprinted = key in ("data.source", "data.labels")
            if (is_same_data and is_fingerprinted) or _has_moved(*changed[key]):
                del changed[key]
        said = {k: f"{k} changed from {a!s:.200} to {b!s:.200}" for k, (a, b) in changed.items()}
        identity = [key for key in changed if key.split(".")[0] in _IDENTITY]
        other = [key for key in identity if key not in _TUNABLE]
        is_read_alike = not changed.keys() & (_FILES | _READING) - {"init_from"}
        found = changes(run.provenance, data.protocol if is_read_alike else None)
        is_other_data, accepted = "data.source" in changed, self.flags.accept_changes

        anew = f"start a new run from its weights with --init_from {run.path}"
        for key in ("optimizer", "lr_scheduler") if training else ():
            if any(k.startswith(key) for k in changed) and (key == "optimizer" or run.config[key]):
                raise CorrdisError(f"a resumed run keeps its {key}: leave --{key} out, or {anew}")
        if training and identity and self.is_guessed:
            raise CorrdisError(
                f"{run.path} is the latest checkpoint, but {said[identity[0]]}: name the run's "
                "folder with --trainer.default_root_dir"
            )
        if training and other and self.is_in_place:
            first = said.get("data.source", said[other[0]])
            raise CorrdisError(f"{first}, so another run would replace this one: {anew}")
        same_subjects = trained_on.get("subjects") == data.protocol.get("subjects")
        splitting = _SPLITTING if same_subjects else _SPLITTING | _READING
        for key in () if training or is_other_data or accepted else changed.keys() & splitting:
            raise CorrdisError(
                f"{said[key]}, which would score rows that were trained on: leave it out, or pass "
                "--accept_changes"
            )
        if found and not accepted:
            raise CorrdisError(
                f"since this run was trained, {' and '.join(found)}: undo that, go on with "
                f"--accept_changes, or {anew}"
            )
        model.check_features(getattr(getattr(data, "source", None), "feature_names", None))

        when = f"At step {run.step:,}" if training else "After training"
        noted = [said[key] for key in said if key in other or (training and key in _TUNABLE)]
        self.notes += [f"{when}, {change}." for change in (*noted, *found)]
        self.is_other_run = bool(other or found) and not (training and self.is_in_place)
        if self.notes:
            self.facts["changes"] = [*run.provenance.get("changes", ()), *self.notes]
        if is_other_data and not training:
            data.score_all_rows()
            self.notes.append("These are other data, so none of their rows counts as trained on.")


def _own_flags(command: str, args: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """The flags that must be known before any class is imported, and the arguments of the run."""
    options: dict[str, Any] = {"add_help": False, "allow_abbrev": False, "exit_on_error": False}
    common, own = argparse.ArgumentParser(**options), argparse.ArgumentParser(**options)
    names = f"a file, or one of {', '.join(config.bundled())}; it may be repeated"
    common.add_argument("-c", "--config", action="append", default=[], metavar="NAME", help=names)
    for flag, purpose in _COMMON.items():
        common.add_argument(flag, metavar="X", help=purpose)
    for flag, purpose in _SWITCHES.items():
        own.add_argument(flag, nargs="?", const=True, type=boolean, metavar="true", help=purpose)
    own.add_argument("--print_config", nargs="?", const=True, metavar="HOW", help="and then exit")
    own.add_argument("-h", "--help", action="store_true", help="print this and exit")
    if command == "predict":
        own.add_argument("--out", help="an npz or CSV file for the codes")
    usage = f"corrdis {command} [flags]; later flags and configs override earlier ones"
    both = argparse.ArgumentParser(usage=usage, parents=[common, own], **options)
    try:
        flags, rest = both.parse_known_args(args)[0], own.parse_known_args(args)[1]
    except argparse.ArgumentError as error:
        raise CorrdisError(f"{error}: see corrdis {command} --help") from error
    if flags.help:
        print(both.format_help(), config.parser().format_help(), sep="\n")
        raise SystemExit(0)
    if isinstance(flags.print_config, str):  # The parser's own variants, such as skip_default.
        rest.append(f"--print_config={flags.print_config}")
    return flags, rest


def boolean(word: str) -> bool:
    """The value of a switch that is given one."""
    return bool(["false", "true"].index(word.lower()))


def _starts(flags: argparse.Namespace, args: list[str]) -> tuple[Namespace | None, Any]:
    """The settings on top of the defaults, if needed, and whatever best says where they start."""
    if flags.ckpt_path not in (None, "last", "best"):
        return None, vars(flags)
    try:
        return (settings := config.parse(args)), settings
    except CorrdisError:
        if flags.ckpt_path or flags.init_from:  # The flags may need the checkpoint's classes.
            return None, vars(flags)
        raise


def _inherited(args: list[str], stored: Namespace) -> Namespace:
    """The flags on top of a checkpoint's settings, less a σ that was never meant for these data."""
    settings = config.parse(args, stored)
    then, now = (one.data.get("init_args", {}) for one in (stored, settings))
    had_pair, has_pair = (data.get("pair") or data.get("confounder") for data in (then, now))
    was_own, is_own = (not is_benchmark(d.get("source"), d.get("labels")) for d in (then, now))
    was_idle = then.get("sigma") == BENCHMARK_SIGMA and not had_pair
    if "sigma" in then and has_pair and is_own and (was_idle or not was_own):
        return config.parse(["--data.sigma=auto", *args], stored)
    return settings


def _named(flags: argparse.Namespace, args: list[str]) -> set[str]:
    """The import paths in the user's own flags and configs."""
    files = [Path(name) for name in flags.config if Path(name).is_file()]
    texts = [*args, *(file.read_text(encoding="utf-8", errors="replace") for file in files)]
    checkpoints = IMPORT_PATH.findall(f"{flags.ckpt_path} {flags.init_from}")
    return set(IMPORT_PATH.findall(" ".join(texts))) - set(checkpoints)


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


def _checkpoint_at(name: str) -> Path:
    path = Path(name).expanduser().resolve()
    return path / LAST if path.is_dir() else path


def _make_portable(settings: Namespace) -> None:
    """Settle what the current folder decides, so that a checkpoint can be used from any other."""
    data = settings.data.get("init_args", {})
    for name in ("source", "labels", "image_pairs"):
        value = data.get(name)
        named = value in RESERVED or (value == "digits" and data.get("resolution") is None)
        if isinstance(value, str) and not named and Path(value).expanduser().exists():
            data[name] = str(Path(value).expanduser().resolve())
    if "sigma" in data:
        data["sigma"] = settled_sigma(data["sigma"], data.get("source"), data.get("labels"))
    if settings.init_from:
        settings.init_from = str(_checkpoint_at(settings.init_from))
    if isinstance(data.get("table"), str):
        data["table"] = read_weights(Path(data["table"])).tolist()


def _has_moved(old: Any, new: Any) -> bool:
    """Whether a path is gone, and its name turns up elsewhere. A fingerprint then checks it."""
    if not (isinstance(old, str) and isinstance(new, str) and Path(old).is_absolute()):
        return False
    is_alike = Path(old).name == Path(new).name or Path(old) == new / LAST
    return is_alike and not Path(old).exists()
