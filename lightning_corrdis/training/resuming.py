"""Give a model a checkpoint's weights, and refuse what would pass one run off as another."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io import provenance
from lightning_corrdis.io.checkpoint_files import hash_weights
from lightning_corrdis.io.run_folders import LAST
from lightning_corrdis.training.config_diff import differences
from lightning_corrdis.training.request import Request
from lightning_corrdis.training.runs import Run

_IDENTITY = ("model", "data", "seed_everything", "init_from")
_TUNABLE = {"model.learning_rate", "data.batch_size", "lr_scheduler"}
_TUNABLE |= {"trainer.precision", "trainer.gradient_clip_val"}
"""What a run may change on its way. Its protocol then says so."""
_FILES = {"data.source", "data.labels", "data.image_pairs", "init_from"}
_READING = {f"data.{name}" for name in ("factors", "continuous", "discrete", "layout", "encoding")}
_READING |= {"data.split", "data.task"}
"""With the files, the settings on which the data's fingerprint depends."""
_SPLITTING = {"data.held_out", "data.validation", "data.split"}


@dataclass
class Start:
    """What a command starts from.

    Attributes:
        facts: For the provenance: the `parent` that gave the weights, and the `changes` since.
        notes: Sentences for the user.
        is_other_run: Whether the results will not be those of the checkpoint's own run.
    """

    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_other_run: bool = False


def warm_start(pretrained: Run, model: Any) -> Start:
    """Give a new run's model each of its networks that the pretrained one has too."""
    path, theirs, ours = pretrained.path, pretrained.checkpoint["state_dict"], model.state_dict()
    for name in filter(theirs.__contains__, ours):
        if theirs[name].shape != ours[name].shape:
            raise CorrdisError(
                f"the weights of {path} do not fit ({name} has the shape "
                f"{tuple(theirs[name].shape)} there and {tuple(ours[name].shape)} here): keep "
                "its latents, its networks, and the size and channels of its images"
            )
    networks = dict.fromkeys(map(_network, ours))
    fresh = [n for n in networks if n in map(_network, ours.keys() ^ theirs.keys())]
    if all(_network(name) in fresh for name, _ in model.named_parameters()):
        raise CorrdisError(
            f"{path} has none of the networks of this {type(model).__name__}: "
            "keep its kind of model, or leave --init_from out"
        )
    model.load_state_dict({n: theirs[n] for n in ours if _network(n) not in fresh}, strict=False)
    parent = {"path": str(path), "step": pretrained.step, "weights": hash_weights(theirs)}
    parent |= {k: v for k, v in pretrained.provenance.items() if k in ("minutes", "parent")}
    untrained = f" These begin untrained: {', '.join(fresh)}." if fresh else ""
    return Start({"parent": parent}, [f"From {path} at step {pretrained.step:,}.{untrained}"])


def restore(request: Request, run: Run, model: Any, data: Any, training: bool) -> Start:
    """Load the run's weights, and compare its settings, data and code with today's."""
    model.restore(run.checkpoint)
    changed = differences(run.config, request.config)
    trained_on = run.provenance.get("data", {}).get(provenance.DATA)
    is_same_data = trained_on and trained_on == data.protocol.get(provenance.DATA)
    for key in changed.keys() & _FILES:
        if (is_same_data and key in ("data.source", "data.labels")) or _has_moved(*changed[key]):
            del changed[key]
    said = {k: f"{k} changed from {_short(a)} to {_short(b)}" for k, (a, b) in changed.items()}
    identity = [key for key in changed if key.split(".")[0] in _IDENTITY]
    other = [key for key in identity if key not in _TUNABLE]
    is_read_alike = not changed.keys() & (_FILES | _READING) - {"init_from"}
    found = provenance.changes(run.provenance, data.protocol if is_read_alike else None)
    is_other_data, accepted = "data.source" in changed, request.flags.accept_changes

    anew = f"start a new run from its weights with --init_from {run.path}"
    for key in ("optimizer", "lr_scheduler") if training else ():
        if any(k.startswith(key) for k in changed) and (key == "optimizer" or run.config[key]):
            raise CorrdisError(f"a resumed run keeps its {key}: leave --{key} out, or {anew}")
    if training and identity and request.is_guessed:
        raise CorrdisError(
            f"{run.path} is the latest checkpoint, but {said[identity[0]]}: name the run's "
            "folder with --trainer.default_root_dir"
        )
    if training and other and request.is_in_place:
        first = said.get("data.source", said[other[0]])
        raise CorrdisError(f"{first}, which makes another run that would replace this one: {anew}")
    for key in () if training or is_other_data or accepted else changed.keys() & _SPLITTING:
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
    noted = [text for key, text in said.items() if key in other or (training and key in _TUNABLE)]
    start = Start(notes=[f"{when}, {change}." for change in (*noted, *found)])
    start.is_other_run = bool(other or found) and not (training and request.is_in_place)
    if start.notes:
        start.facts["changes"] = [*run.provenance.get("changes", ()), *start.notes]
    if is_other_data and not training:
        data.score_all_rows()
        start.notes.append("These are other data, so none of their rows counts as trained on.")
    return start


def _network(weight: str) -> str:
    return weight.partition(".")[0]


def _has_moved(old: Any, new: Any) -> bool:
    """Whether a path is gone, and its name turns up elsewhere. A fingerprint then checks it."""
    if not (isinstance(old, str) and isinstance(new, str) and Path(old).is_absolute()):
        return False
    is_alike = Path(old).name == Path(new).name or Path(old) == new / LAST
    return is_alike and not Path(old).exists()


def _short(value: Any) -> str:
    text = "null" if value is None else str(value)
    return text if len(text) <= 70 else f"...{text[-67:]}"
