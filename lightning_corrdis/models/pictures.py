"""Turn a user's pictures into a model's input, as the sources turn theirs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io import pixels
from lightning_corrdis.io.resize import Framing, resize

Layout = Literal["channels_first", "channels_last"]
_MOST_CHANNELS = 4
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def prepare_pictures(
    pictures: Any,
    shape: tuple[int, ...],
    framing: Framing = "stretch",
    layout: Layout | None = None,
    levels: pixels.Range | None = None,
    trained: Mapping[str, pixels.Range] | None = None,
) -> Tensor:
    """Float32 images (pictures, *shape) in [0, 1]. `Autoencoder.preprocess` has the details."""
    channels, height, width = shape
    if channels not in (1, 3):
        raise CorrdisError(f"the model takes {channels} channels: scale its input to 0-1 yourself")
    if layout not in (None, "channels_first", "channels_last"):
        raise CorrdisError(f"layout is {layout!r}: choose channels_first or channels_last")
    if levels is not None and not levels[0] < levels[1]:
        raise CorrdisError(f"levels is {levels}: give the values of black and then of white")
    several = isinstance(pictures, list | tuple)
    blocks = [
        _block(item, (height, width), layout, alone=several or channels == 3)
        for item in (pictures if several else [pictures])
    ]
    if not blocks or not all(block.size for block in blocks):
        raise CorrdisError("there are no pictures, or one is empty: give at least one pixel")
    if not all(np.isfinite(block).all() for block in blocks):
        raise CorrdisError("a picture has pixels that are NaN or infinite: fill them in")
    ranges = {
        dtype: levels or _levels([block for block in blocks if block.dtype == dtype], trained)
        for dtype in {block.dtype for block in blocks}
    }
    done = []
    for block in blocks:
        small = resize(pixels.to_uint8(block, ranges[block.dtype]), (height, width), framing)
        if small.shape[-1] > channels:
            small = np.rint(small @ _LUMA).astype(np.uint8)[..., None]
        done.append(np.broadcast_to(small, (len(small), height, width, channels)))
    return torch.from_numpy(np.concatenate(done)).float().div_(255).permute(0, 3, 1, 2)


def _block(item: Any, size: tuple[int, int], layout: Layout | None, alone: bool) -> Array:
    """The pixels (pictures, height, width, channels) of a path, a PIL image or an array."""
    if isinstance(item, str | os.PathLike):
        return _read(Path(item).expanduser(), size)[None]
    if isinstance(item, Image.Image):
        return pixels.pixels_of(ImageOps.exif_transpose(item))[None]
    if isinstance(item, Tensor):
        item = (item.float() if item.is_floating_point() else item).numpy(force=True)
    array = np.asarray(item)
    if array.dtype.kind not in "biuf" or not 2 <= array.ndim <= 4:
        raise CorrdisError(
            f"a {type(item).__name__} of shape {array.shape} is no picture: give paths, PIL "
            "images, or arrays (height, width) with or without axes for channels and pictures"
        )
    array = array.astype(np.uint8) if array.dtype == bool else array
    if array.ndim == 2 or (array.ndim == 3 and min(array.shape[::2]) > _MOST_CHANNELS):
        return array.reshape(-1, *array.shape[-2:], 1)
    block = array if array.ndim == 4 else array[None]
    fitting = [
        name
        for name, axis in (("channels_first", 1), ("channels_last", 3))
        if block.shape[axis] <= _MOST_CHANNELS and layout in (None, name)
    ]
    if len(fitting) != 1:
        raise CorrdisError(
            f"it is unclear which axis of the shape {array.shape} holds the 1 to 4 channels: put "
            "them first or last, and say which with layout='channels_first' or 'channels_last'"
        )
    if fitting == ["channels_last"]:
        return block
    if array.ndim == 3 and len(array) > 1 and not (layout or (alone and len(array) > 2)):
        raise CorrdisError(
            f"the shape {array.shape} may be one picture or {len(array)} grey ones: pass "
            "layout='channels_first' for one, or list(array) for several"
        )
    return block.transpose(0, 2, 3, 1)


def _read(path: Path, size: tuple[int, int]) -> Array:
    try:
        with path.open("rb") as file, Image.open(file) as image:
            return pixels.upright(image, size)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, too large, or no image"
        raise CorrdisError(f"cannot read {path} ({reason}): give image files, in a list") from error


def _levels(blocks: list[Array], trained: Mapping[str, pixels.Range] | None) -> pixels.Range:
    """Black and white, for all the pictures of one type together."""
    low, high = min(float(b.min()) for b in blocks), max(float(b.max()) for b in blocks)
    black, white = (trained or {}).get(pixels.kind_of(blocks[0].dtype), (np.inf, np.inf))
    is_unit = blocks[0].dtype.kind == "f" and high <= 1 < white  # The user has scaled them.
    if black <= low and high <= white and not is_unit:
        return black, white
    if blocks[0].dtype == np.uint8:
        return (0, 1) if high <= 1 else (0, 255)
    return pixels.value_range("the pictures", low, high, blocks[0].dtype.kind == "f")
