"""The user's own encoder: a module, a class, a factory or a function."""

import inspect
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_corrdis.arrays import Array
from lightning_corrdis.encoding.embedder import RowEmbedder, as_image
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.resize import Framing, resize
from lightning_corrdis.sources.base import Source


class OwnEmbedder(RowEmbedder):
    """Anything that turns a batch into codes.

    It gets float32 pictures (batch, channels, height, width) in [0, 1], or vectors as they are.
    With an attribute `transform`, it gets what that makes of each PIL image, stacked.

    Args:
        name: What to call it.
        network: The callable, or a pair of it and its transform.
        size: (height, width). By default that of its `input_shape`, or the pictures' own.
        framing: How pictures of other proportions get that size.
    """

    in_threads = False

    def __init__(
        self, name: str, network: Any, size: tuple[int, int] | None, framing: Framing | None
    ) -> None:
        transform = getattr(network, "transform", None)
        if isinstance(network, tuple) and len(network) == 2:
            network, transform = network
        if not callable(network) or not (transform is None or callable(transform)):
            raise CorrdisError(
                f"{name} is or returns a {type(network).__name__}, which is no encoder: give a "
                "module or a function, alone or in a pair with its transform"
            )
        if transform is not None and (size or framing):
            raise CorrdisError(
                f"{name} has a transform, which decides the size: "
                "leave out --resolution and --framing"
            )
        owner = getattr(network, "__self__", network)  # A method, such as `model.encode_image`.
        self.name, self.module = name, owner if isinstance(owner, nn.Module) else None
        self._network, self._transform, self.framing = network, transform, framing or "stretch"
        self._channels, own_size = _wanted(name, owner)
        self._size = size or own_size
        if framing and not self._size:
            raise CorrdisError("--framing needs a size to bring the pictures to: give --resolution")

    def prepare(self, original: Array) -> Tensor:
        if self._transform is not None:
            image = as_image(original, self._channels or 3, self.name)
            with _blamed(f"the transform of {self.name} failed on a PIL image", "mend it"):
                return torch.as_tensor(self._transform(image))
        if original.ndim == 1:
            return torch.tensor(original, dtype=torch.float32)
        if original.dtype != np.uint8 and self._size in (None, original.shape[:2]):
            return torch.tensor(original, dtype=torch.float32).permute(2, 0, 1)
        image = as_image(original, self._channels or original.shape[-1], self.name)
        picture = np.atleast_3d(np.asarray(image))
        if self._size:
            picture = resize(picture[None], self._size, self.framing)[0]
        return torch.from_numpy(picture.transpose(2, 0, 1) / np.float32(255)).contiguous()

    def embed(self, batch: Tensor) -> Any:
        weights = (
            [p for p in self.module.parameters() if p.is_floating_point()] if self.module else []
        )
        if batch.is_floating_point():
            batch = batch.to(weights[0].dtype if weights else torch.float32)
        remedy = "mend it, or give it the size that it needs with --resolution or a transform"
        with _blamed(f"{self.name} failed on a batch of shape {tuple(batch.shape)}", remedy):
            return self._network(batch)

    def describe(self, source: Source) -> dict[str, Any]:
        if self._transform is not None:
            return {"preprocessing": "the encoder's own transform"}
        sized = "at their own size"
        if self._size:
            verb = "cropped" if self.framing == "crop" else "stretched"
            sized = f"{verb} to {self._size[0]} x {self._size[1]} px"
        scaled = "from 0 to 1" if source.in_unit_range else "as the source gives them"
        how = f"pictures {sized}, with values {scaled}" if len(source.shape) == 3 else "none"
        return {"preprocessing": how}


def imported(path: str) -> Any:
    """What an import path such as `my_file.encoder` names."""
    with _blamed(f"cannot import {path}", "check the name, and run from the folder of its file"):
        return resolve_name(path)


def built(name: str, found: Any) -> Any:
    """The encoder itself: a class, or a function that needs no argument, is called to make it."""
    if not isinstance(found, type) and (isinstance(found, nn.Module) or not _is_factory(found)):
        return found
    with _blamed(f"cannot build {name}", "name a function without arguments that returns it"):
        return found()


def _is_factory(found: Any) -> bool:
    try:
        inspect.signature(found).bind()
    except (TypeError, ValueError):
        return False
    # Torch's decorators and compiled functions take anything, and say no more than that.
    kinds = {parameter.kind for parameter in inspect.signature(found).parameters.values()}
    return inspect.Parameter.VAR_POSITIONAL not in kinds


def _wanted(name: str, network: Callable[..., Any]) -> tuple[int | None, tuple[int, int] | None]:
    """The channels and the size of `input_shape`; or else the first convolution's channels."""
    match getattr(network, "input_shape", None):
        case (1 | 3 as channels, int(height), int(width)) if min(height, width) > 0:
            return channels, (height, width)
        case None | (_,) | int():
            layers = network.modules() if isinstance(network, nn.Module) else ()
            first = next((m.in_channels for m in layers if isinstance(m, nn.Conv2d)), None)
            return first if first in (1, 3) else None, None
        case other:
            raise CorrdisError(
                f"{name} has the input_shape {other}: give (1 or 3 channels, height, width)"
            )


@contextmanager
def _blamed(what: str, remedy: str) -> Iterator[None]:
    """Turn any failure of the user's code into one line."""
    try:
        yield
    except (CorrdisError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 240, placeholder=" ...")
        raise CorrdisError(f"{what} ({cause}): {remedy}") from error
