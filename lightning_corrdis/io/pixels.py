"""Turn pictures of any type, range and size into a model's input.

`convert` makes the 8-bit pixels that sources store, `to_tensor` makes a batch of them, and
`prepare_pictures` does both for whatever a user holds.
"""

import os
import struct
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor
from torch.nn.functional import interpolate

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError, CorrdisWarning

MAX_PIXELS = 150_000_000
FORMATS = "PNG, JPEG, TIFF, BMP, GIF, WebP or PNM"

Size = int | tuple[int, int]
"""The side of a square, or (height, width)."""
Framing = Literal["stretch", "crop"]
Layout = Literal["channels_first", "channels_last"]
Range = tuple[float, float]
"""The values of black and of white."""

_DECODERS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError)
_FIRST, _LAST = ("channels_first", "first", "nchw", "chw"), ("channels_last", "last", "nhwc", "hwc")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_WORKING_VALUES = 2**20
_USUAL = ((0, 1), (-1, 1), (0, 255), (0, 4095), (0, 65535))
_OVERSHOOT = 0.1
"""Interpolation leaves float images a little outside their range."""


def prepare_pictures(
    pictures: Any,
    shape: tuple[int, ...],
    framing: Framing = "stretch",
    layout: Layout | None = None,
    levels: Range | None = None,
    trained: Mapping[str, Range] | None = None,
) -> Tensor:
    """Float32 images (pictures, *shape) in [0, 1]. `Autoencoder.preprocess` has the details."""
    channels, size = shape[0], (shape[1], shape[2])
    if channels not in (1, 3):
        raise CorrdisError(f"the model takes {channels} channels: scale its input to 0-1 yourself")
    if levels is not None and not levels[0] < levels[1]:
        raise CorrdisError(f"levels is {levels}: give the values of black and then of white")
    several = isinstance(pictures, list | tuple)
    items = pictures if several else [pictures]
    blocks = [_block(item, size, layout, alone=several or channels == 3) for item in items]
    if not blocks or not all(block.size and np.isfinite(block).all() for block in blocks):
        raise CorrdisError("there are no pictures, or one is empty or has NaN: give finite pixels")
    ranges = {
        dtype: levels or _levels([block for block in blocks if block.dtype == dtype], trained or {})
        for dtype in {block.dtype for block in blocks}
    }
    done = [convert(block, ranges[block.dtype], size, framing, channels) for block in blocks]
    return to_tensor(torch.from_numpy(np.concatenate(done)))


def convert(
    block: Array,
    levels: Range,
    size: Size | None = None,
    framing: Framing = "stretch",
    channels: int | None = None,
) -> Array:
    """Images (n, height, width, 1 to 4) as uint8, laid on white, at a size, in grey or RGB.

    >>> convert(np.array([[[[1.0, 0.0, 0.0, 1.0], [0.0, 0.0, 0.0, 0.2]]]]), (0, 1)).tolist()
    [[[[255, 0, 0], [204, 204, 204]]]]
    """
    has_alpha = block.shape[-1] in (2, 4)
    if block.dtype.kind in "bu" and levels == (0, 1) and not has_alpha:
        block = (block > 0).view(np.uint8) * np.uint8(255)
    elif block.dtype != np.uint8 or levels != (0, 255) or has_alpha:
        unit = ((block.astype(np.float32) - levels[0]) / (levels[1] - levels[0])).clip(0, 1)
        if has_alpha:
            unit = 1 - unit[..., -1:] * (1 - unit[..., :-1])
        block = np.rint(unit * 255).astype(np.uint8)
    if size is not None:
        block = resize(block, size, framing)
    if channels in (None, block.shape[-1]):
        return block
    return block.repeat(3, -1) if channels == 3 else np.rint(block @ _LUMA).astype("u1")[..., None]


def to_tensor(pixels: Tensor) -> Tensor:
    """Uint8 (n, height, width, channels) as float32 (n, channels, height, width) in [0, 1]."""
    return pixels.float().div_(255).permute(0, 3, 1, 2)


def sides(size: Size) -> tuple[int, int]:
    """(height, width)."""
    return (size[0], size[1]) if isinstance(size, tuple | list) else (size, size)


def resize(block: Array, size: Size, framing: Framing = "stretch") -> Array:
    """Uint8 images (n, height, width, channels) at another height and width.

    Shrinking by whole factors takes the mean of each pixel's area. Anything else is bilinear, with
    anti-aliasing. Images of other proportions are stretched, or cropped about their centre.

    >>> resize(np.array([[0, 100], [200, 100]], np.uint8).reshape(1, 2, 2, 1), 1).ravel()
    array([100], dtype=uint8)
    """
    size = rows, columns = sides(size)
    if framing == "crop":
        block = cropped(block, size)
    count, height, width, channels = block.shape
    if (height, width) == size:
        return block
    method = _area if height % rows == width % columns == 0 else _bilinear
    resized = np.empty((count, rows, columns, channels), np.uint8)
    step = max(1, _WORKING_VALUES // (max(height, rows) * max(width, columns) * channels))
    for start in range(0, count, step):
        resized[start : start + step] = method(block[start : start + step], size)
    return resized


def resize_weights(size: int, side: int) -> Tensor:
    """The matrix (side, size) by which `resize` multiplies one axis of an image.

    >>> resize_weights(4, 2).tolist()
    [[0.5, 0.5, 0.0, 0.0], [0.0, 0.0, 0.5, 0.5]]
    """
    identity = torch.eye(size, dtype=torch.float64)
    if size % side == 0:
        return identity.view(side, -1, size).mean(dim=1).float()
    weights = interpolate(identity[None, None], size=(side, size), mode="bilinear", antialias=True)
    return weights[0, 0].float()


def cropped(block: Array, size: tuple[int, int]) -> Array:
    """The largest centre of images (n, height, width, channels) with the proportions of `size`."""
    scale = min(block.shape[1] / size[0], block.shape[2] / size[1])
    height, width = (max(1, round(side * scale)) for side in size)
    top, left = (block.shape[1] - height) // 2, (block.shape[2] - width) // 2
    return block[:, top : top + height, left : left + width]


def value_range(name: str, low: float, high: float, floats: bool) -> Range:
    """Black and white, for a whole dataset whose pixels run from `low` to `high`.

    >>> value_range("scans", 0, 4000, floats=False), value_range("scans", -0.8, 0.9, floats=True)
    ((0, 4095), (-1, 1))
    """
    levels = _holding(low, high, floats)
    if levels not in _USUAL:
        warnings.warn(
            f"{name}: pixels run from {low:g} to {high:g}, which is no usual range, so these "
            "became black and white: to choose otherwise, save the images between 0 and 1",
            CorrdisWarning,
            stacklevel=2,
        )
    return levels


def dataset_range(
    name: str, extremes: Array, floats: bool, rows: Array | None = None, legacy: bool = False
) -> Range:
    """The same from each picture's least and greatest value. Stored runs keep their wild pixels."""
    if not legacy:
        refuse_wild(name, extremes, floats, rows)
    return value_range(name, float(extremes.min()), float(extremes.max()), floats)


def refuse_wild(name: str, extremes: Array, floats: bool, rows: Array | None = None) -> None:
    """Stop at a picture that leaves three quarters of them under a third of their own range."""
    if not len(varied := extremes[extremes[:, 0] < extremes[:, 1]]):
        return
    low = np.quantile(varied[:, 0], 0.25, method="higher")
    high = np.quantile(varied[:, 1], 0.75, method="lower")
    black, white = _holding(low, high, floats)
    if np.ptp(_holding(extremes.min(), extremes.max(), floats)) > 3 * (white - black):
        row = int(np.maximum(black - extremes[:, 0], extremes[:, 1] - white).argmax())
        raise CorrdisError(
            f"{name}: {f'row {row}' if rows is None else rows[row]} runs from {extremes[row, 0]:g} "
            f"to {extremes[row, 1]:g}, which would dim the other images: clip the pixels to "
            f"{black:g} to {white:g}, or save all images between 0 and 1"
        )


def _holding(low: float, high: float, floats: bool) -> Range:
    for black, white in _USUAL:
        slack = _OVERSHOOT * (white - black) * floats
        too_dark = white > 1 and high < white / 8
        if black - slack <= low and high <= white + slack and not too_dark:
            return black, white
    return low, high if high > low else low + 1


def kind_of(dtype: np.dtype[Any]) -> str:
    """Pixels of one kind, `8-bit` or `deep`, share their black and white within a dataset."""
    return "8-bit" if dtype.itemsize == 1 else "deep"


def channels_first(name: str, shape: tuple[int, ...], layout: str | None, flag: str) -> bool:
    """Whether the last three axes of a shape start with the channels. `flag` gives `layout`."""
    word = (layout or "").casefold().replace("-", "_")
    first, last = shape[-3] <= 4 and word in ("", *_FIRST), shape[-1] <= 4 and word in ("", *_LAST)
    if first == last:
        raise CorrdisError(
            f"{name} has shape {shape}, and it is unclear which axis holds the 1 to 4 channels: "
            f"put them first or last, and pass {flag}channels_first or channels_last"
        )
    return first


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """An image file that is not decoded yet. Damage that is met inside the block names the file."""
    try:
        # Given a path, Pillow maps an uncompressed TIFF, and scrambles one that is rotated.
        with path.open("rb") as file, Image.open(file, formats=_DECODERS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
            yield image
    except _DAMAGE as error:
        unknown = isinstance(error, UnidentifiedImageError) and f"it is no image in {FORMATS}"
        reason = unknown or getattr(error, "strerror", None) or error
        raise CorrdisError(f"cannot read {path} ({reason}): replace it, or leave it out") from error


def read_picture(path: Path, size: Size | None = None) -> Array:
    """`pixels_of` a file, upright. A JPEG far larger than `size` is decoded at a smaller scale."""
    with open_picture(path) as image:
        if size is not None:
            image.draft(None, (4 * max(sides(size)),) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        return pixels_of(image)


def pixels_of(image: Image.Image) -> Array:
    """The pixels (height, width, channels): grey or RGB, then alpha if there is any."""
    if not is_deep(image):
        mode = ("L" if is_grey(image) else "RGB") + "A" * image.has_transparency_data
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image))


def is_deep(image: Image.Image) -> bool:
    """Whether a picture has more than 8 bits in a channel."""
    return image.mode[0] in "IF"


def is_grey(image: Image.Image) -> bool:
    """Whether a picture is stored without colour."""
    if image.mode == "P":
        palette = image.getpalette() or []
        return palette[::3] == palette[1::3] == palette[2::3]
    return image.mode in ("1", "L", "LA") or is_deep(image)


def _area(block: Array, size: tuple[int, int]) -> Array:
    down, across = block.shape[1] // size[0], block.shape[2] // size[1]
    area = down * across
    wide = np.min_scalar_type(256 * area)
    rows = sum((block[:, i::down] for i in range(1, down)), block[:, ::down].astype(wide))
    total = sum((rows[:, :, j::across] for j in range(1, across)), rows[:, :, ::across])
    return (total + area // 2) // area


def _bilinear(block: Array, size: tuple[int, int]) -> Array:
    images = torch.from_numpy(block.astype(np.float32)).permute(0, 3, 1, 2)
    resized = interpolate(images, size=size, mode="bilinear", antialias=True)
    return resized.round_().permute(0, 2, 3, 1).numpy()


def _block(item: Any, size: Size, layout: Layout | None, alone: bool) -> Array:
    """The pixels (pictures, height, width, channels) of a path, a PIL image or an array."""
    if isinstance(item, str | os.PathLike):
        return read_picture(Path(item).expanduser(), size)[None]
    if isinstance(item, Image.Image):
        return pixels_of(ImageOps.exif_transpose(item))[None]
    if isinstance(item, Tensor):
        item = (item.float() if item.is_floating_point() else item).numpy(force=True)
    array = np.asarray(item)
    if array.dtype.kind not in "biuf" or not 2 <= array.ndim <= 4:
        raise CorrdisError(
            f"a {type(item).__name__} of shape {array.shape} is no picture: give paths, PIL "
            "images, or arrays (height, width) with or without axes for channels and pictures"
        )
    if array.ndim == 2 or (array.ndim == 3 and min(array.shape[::2]) > 4):
        return array.reshape(-1, *array.shape[-2:], 1)
    block = array if array.ndim == 4 else array[None]
    if not channels_first("the array", array.shape, layout, "layout="):
        return block
    if array.ndim == 3 and len(array) > 1 and not (layout or (alone and len(array) > 2)):
        raise CorrdisError(
            f"the shape {array.shape} may be one picture or {len(array)} grey ones: pass "
            "layout='channels_first' for one, or list(array) for several"
        )
    return block.transpose(0, 2, 3, 1)


def _levels(blocks: list[Array], trained: Mapping[str, Range]) -> Range:
    """Black and white of pictures of one type: as in training, if those hold their values."""
    extremes = np.array([(one.min(), one.max()) for block in blocks for one in block], float)
    low, high, dtype = extremes.min(), extremes.max(), blocks[0].dtype
    black, white = trained.get(kind_of(dtype), (np.inf, np.inf))
    scaled = dtype.kind in "bf" and high <= 1 < white
    if black <= low and high <= white and not scaled:
        return black, white
    if dtype == np.uint8 and high > 1:
        return 0, 255
    return dataset_range("the pictures", extremes, dtype.kind == "f")
