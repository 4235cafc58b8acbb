"""Checkpoints: Lightning's, with a format version, written atomically and never unpickled."""

import hashlib
import io
import re
from pathlib import Path
from typing import Any

import torch

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import atomic

FORMAT = 1
KEY = "corrdis"
"""The entry of a checkpoint that holds `format`, `model` and, from `corrdis fit`, `config`."""
_MODULES = {
    "nn.networks": "Encoder Decoder Dense Upsample Standardise",
    "models": "AdaGVAE AdaMLVAE AnnealedVAE BetaTCVAE BetaVAE DIPVAE FactorVAE HFSVAE QLAE",
    "callbacks": "Adaptation Completions CurveLog Disentanglement Entanglement Fairness Figures "
    "History Leak OutOfDistribution ScoreCallback",
}
"""Where each class lies today that a config can name, and that has moved since a release."""
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
_OLD_PATH = re.compile(rf"lightning_corrdis\.(?:\w+\.)+({'|'.join(_HOMES)})")


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """The content of a checkpoint of this release or an earlier one, on the CPU."""
    if not Path(path).is_file():
        raise CorrdisError(f"there is no file {path}: give a run's checkpoints/last.ckpt")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged archive can raise nearly anything.
        raise CorrdisError(
            f"{path} is damaged, or holds more than weights and plain values: "
            "give a checkpoint that corrdis wrote"
        ) from error
    entry = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(entry, dict) or not isinstance(entry.get("format"), int):
        raise CorrdisError(
            f"{path} is not a checkpoint of lightning-corrdis: to score another model, "
            "save its codes and run corrdis audit"
        )
    if entry["format"] > FORMAT:
        raise CorrdisError(f"{path} has format {entry['format']}: upgrade lightning-corrdis")
    return checkpoint


def migrated(value: Any) -> Any:
    """A copy of any part of a config, in which each moved class has its present path.

    >>> migrated({"encoder": {"class_path": "lightning_corrdis.networks.Encoder"}})
    {'encoder': {'class_path': 'lightning_corrdis.nn.networks.Encoder'}}
    """
    if isinstance(value, dict):
        return {key: migrated(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [migrated(part) for part in value]
    if isinstance(value, str) and (old := _OLD_PATH.fullmatch(value)):
        return f"lightning_corrdis.{_HOMES[old[1]]}.{old[1]}"
    return value


def write_checkpoint(checkpoint: dict[str, Any], path: str | Path) -> None:
    """Replace the checkpoint at `path` with a whole new one, or leave it as it is."""
    content = io.BytesIO()
    torch.save(checkpoint, content)  # Through memory, because torch hides a full disk's error.
    try:
        with atomic(path) as partial:
            partial.write_bytes(content.getvalue())
    except OSError as error:
        kept = "; the last checkpoint is whole, so resume from it" if Path(path).exists() else ""
        raise CorrdisError(f"cannot write {path} ({error.strerror}): mend that{kept}") from error


def hash_weights(weights: dict[str, Any]) -> str:
    """A hash of the names and values, whichever file holds them."""
    digest = hashlib.sha256()
    for name, values in sorted(weights.items()):
        digest.update(name.encode())
        if isinstance(values, torch.Tensor):
            digest.update(values.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes())
    return "w" + digest.hexdigest()[:15]  # The letter keeps it from being read as a number.
