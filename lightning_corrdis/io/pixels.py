"""Bring pixels of any type and range to opaque uint8."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.resize import Size, sides

FORMAT = 1
"""Part of each cached file's name. Raise it when the same input would give other pixels."""

MAX_IMAGES = 5_000_000
MAX_PIXELS = 150_000_000

Range = tuple[float, float]

# Interpolation leaves float images a little outside their range.
_OVERSHOOT = 0.1


def value_range(path: Path | str, low: float, high: float, floats: bool) -> Range:
    """The values of black and white, for a whole dataset whose pixels run from `low` to `high`.

    >>> value_range(Path(), 0, 4000, floats=False), value_range(Path(), -0.8, 0.9, floats=True)
    ((0, 4095), (-1, 1))
    """
    for black, white in ((0, 1), (-1, 1), (0, 255), (0, 4095), (0, 65535)):
        slack = _OVERSHOOT * (white - black) * floats
        too_dark = white > 1 and high < white / 8
        if black - slack <= low and high <= white + slack and not too_dark:
            return black, white
    warnings.warn(
        f"{path}: pixels run from {low:g} to {high:g}, which is no usual range, so these became "
        "black and white: to choose otherwise, save the images between 0 and 1",
        CorrdisWarning,
        stacklevel=2,
    )
    return low, high if high > low else low + 1


def kind_of(dtype: np.dtype) -> str:
    """Pixels of one kind, `8-bit` or `deep`, share their black and white within a dataset."""
    return "8-bit" if dtype.itemsize == 1 else "deep"


def to_uint8(block: Array, levels: Range) -> Array:
    """Images (..., channels) as uint8, grey or RGB. What is transparent becomes white.

    >>> to_uint8(np.array([[1.0, 0.0, 0.0, 1.0], [0.0, 0.0, 0.0, 0.2]]), (0, 1))
    array([[255,   0,   0],
           [204, 204, 204]], dtype=uint8)
    """
    has_alpha = block.shape[-1] in (2, 4)
    if block.dtype == np.uint8 and levels == (0, 255) and not has_alpha:
        return block
    if block.dtype.kind in "bu" and levels == (0, 1) and not has_alpha:
        return (block > 0).view(np.uint8) * np.uint8(255)
    black, white = levels
    unit = block.astype(np.float32)
    unit -= black
    unit /= white - black
    unit.clip(0, 1, out=unit)
    if has_alpha:
        unit = 1 - unit[..., -1:] * (1 - unit[..., :-1])
    return np.rint(unit * 255).astype(np.uint8)


def is_deep(image: Image.Image) -> bool:
    """Whether a picture has more than 8 bits in a channel."""
    return image.mode[0] in "IF"


def is_grey(image: Image.Image) -> bool:
    """Whether a picture is stored without colour."""
    if image.mode == "P":
        palette = image.getpalette() or []
        return palette[::3] == palette[1::3] == palette[2::3]
    return image.mode in ("1", "L", "LA") or is_deep(image)


def pixels_of(image: Image.Image) -> Array:
    """The pixels (height, width, channels): grey or RGB, then alpha if there is any."""
    if not is_deep(image):
        mode = ("L" if is_grey(image) else "RGB") + "A" * image.has_transparency_data
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image))


def upright(image: Image.Image, size: Size | None = None) -> Array:
    """`pixels_of` an opened file, turned as its EXIF data say. This changes `image`.

    Told the size that is wanted in the end, a JPEG is decoded at a fraction of its own.
    """
    if size is not None:
        image.draft(None, (4 * max(sides(size)),) * 2)
    ImageOps.exif_transpose(image, in_place=True)
    return pixels_of(image)


def require_variety(path: Path | str, blocks: Iterable[Array]) -> Iterator[Array]:
    """Pass blocks of images on, and fail at their end if all images were the same."""
    first, varied = None, False
    for block in blocks:
        first = block[0] if first is None else first
        varied = varied or bool((block != first).any())
        yield block
    if not varied and first is not None and first.ndim == 1:
        raise CorrdisError(f"{path}: all vectors are the same: check how they were saved")
    if not varied:
        raise CorrdisError(
            f"{path}: all images are the same once they are resized and laid on white: "
            "check how they were saved, or raise --data.resolution"
        )
