"""`--init_from`: a new run that starts from another run's weights and settings."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import KEY

Weights = Mapping[str, Tensor]


@dataclass
class Parent:
    """The checkpoint from which a new run takes its first weights."""

    path: Path
    checkpoint: dict[str, Any]

    @property
    def record(self) -> dict[str, Any]:
        """What the new run's protocol says of it. Its own parent is named in turn."""
        earlier = self.checkpoint[KEY].get("provenance", {})
        return {
            "path": str(self.path.resolve()),
            "step": self.checkpoint.get("global_step", 0),
            "weights": hash_weights(self.checkpoint["state_dict"]),
        } | {key: earlier[key] for key in ("minutes", "parent") if key in earlier}

    def hand_down(self, model: nn.Module) -> str:
        """Give a model each of its networks that the parent has too, and say which those are."""
        theirs, ours = self.checkpoint["state_dict"], model.state_dict()
        for name in filter(theirs.__contains__, ours):
            if theirs[name].shape != ours[name].shape:
                raise CorrdisError(
                    f"the weights of {self.path} do not fit ({name} has the shape "
                    f"{tuple(theirs[name].shape)} there and {tuple(ours[name].shape)} here): keep "
                    "its latents, its networks, and the size and channels of its images"
                )
        offered, needed = _networks(theirs), _networks(ours)
        taken = [network for network, names in needed.items() if offered.get(network) == names]
        if not any(name.partition(".")[0] in taken for name, _ in model.named_parameters()):
            raise CorrdisError(
                f"{self.path} has none of the networks of this {type(model).__name__}: "
                "keep its kind of model, or leave --init_from out"
            )
        model.load_state_dict({n: theirs[n] for part in taken for n in needed[part]}, strict=False)
        fresh = [network for network in needed if network not in taken]
        rest = f"; untrained: {', '.join(fresh)}" if fresh else ""
        return f"From {self.path} at step {self.record['step']:,}: {', '.join(taken)}{rest}."


def hash_weights(weights: Weights) -> str:
    """A hash of the names and values, whichever file holds them."""
    digest = hashlib.sha256()
    for name, values in sorted(weights.items()):
        digest.update(name.encode())
        if isinstance(values, Tensor):
            digest.update(values.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes())
    return "w" + digest.hexdigest()[:15]  # The letter keeps it from being read as a number.


def _networks(weights: Weights) -> dict[str, set[str]]:
    """The weights' names, by the attribute of the model that holds them."""
    found: dict[str, set[str]] = {}
    for name in weights:
        found.setdefault(name.partition(".")[0], set()).add(name)
    return found
