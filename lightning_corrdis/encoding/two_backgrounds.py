"""An example of a shortcut: scikit-learn's digits on land and on water, after Waterbirds.

A digit is `low` (0 to 4) or `high` (5 to 9). In training, the low ones mostly lie on land and the
high ones on water, so the background gives the class away.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import TEST, TRAINING, VALIDATION
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.streams import Stream

PAIR = ("digit", "background")
CLASSES = ("low", "high")
BACKGROUNDS = ("land", "water")
SIDE = 64

_MATCHING, _CONTRARY = 570, 30
"""How many training digits of each class lie on its usual background, and on the other: 95%."""
_HELD_OUT = {VALIDATION: 100, TEST: 150}
"""How many digits of each class these parts have. Each lies on both backgrounds."""
_FOLDERS = {TRAINING: "train", VALIDATION: "validation", TEST: "test"}
_DIGIT_SIDE = 48
_COLOURS = np.array([[(40, 90, 30), (150, 130, 70)], [(20, 60, 130), (90, 160, 200)]])
"""Each background runs between two colours."""
_GRAINS = ((8, 8), (16, 3))
"""The rows and columns of each background's noise: blotches, and ripples."""


class Placement(NamedTuple):
    """One picture: which of scikit-learn's digits, its class, its background and its part."""

    digit: int
    high: int
    water: int
    part: int


def placements(seed: int = 0) -> list[Placement]:
    """The 2,200 pictures: 1,200 for training, 400 for validation and 600 for testing.

    No digit is in two parts. The seed decides which digit goes where.
    """
    rng, found = Stream.SHUFFLE.rng(seed), []
    for high in 0, 1:
        digits = iter(rng.permutation(np.flatnonzero(_digits()[1] // 5 == high)).tolist())
        for water in [high] * _MATCHING + [1 - high] * _CONTRARY:
            found.append(Placement(next(digits), high, water, TRAINING))
        for part, count in _HELD_OUT.items():
            for digit in [next(digits) for _ in range(count)]:
                found += [Placement(digit, high, water, part) for water in (0, 1)]
    return sorted(found, key=lambda placed: (placed.part, placed.digit))


def picture(digit: int, water: int) -> Array:
    """A digit in white on a background, as uint8 (64, 64, 3). It is the same for every seed."""
    noise = Stream.NOISE.rng(0, digit, water).random(_GRAINS[water])
    dark, light = _COLOURS[water]
    background = dark + (light - dark) * _enlarged(noise, SIDE)
    margin = (SIDE - _DIGIT_SIDE) // 2
    ink = np.pad(_enlarged(_digits()[0][digit] / 16, _DIGIT_SIDE), [(margin,) * 2] * 2 + [(0, 0)])
    return np.rint(background + (255 - background) * ink).astype(np.uint8)


def write_pictures(folder: Path, seed: int = 0) -> None:
    """Write the pictures as PNG files, with their labels and split in `labels.csv`.

    The folder must be new or empty, or hold what this wrote with the same seed.
    No file is replaced.
    """
    placed = {
        f"{_FOLDERS[p.part]}/{p.digit:04}_{BACKGROUNDS[p.water]}.png": p for p in placements(seed)
    }
    rows = [(n, CLASSES[p.high], BACKGROUNDS[p.water], _FOLDERS[p.part]) for n, p in placed.items()]
    text = "".join(",".join(row) + "\n" for row in [("file", *PAIR, "split"), *rows])
    output = Output(folder.parent, "example")
    output.require_inside(folder.name, *(Path(folder.name, part) for part in _FOLDERS.values()))
    output.sweep(folder.name)
    table = folder / "labels.csv"
    ours = table.is_file() and table.read_bytes().splitlines() == text.encode().splitlines()
    if not ours and folder.exists() and any(folder.iterdir()):
        raise CorrdisError(
            f"{folder} holds other files, or the pictures of another seed: choose another --out"
        )
    if not ours:
        write_text(table, text)
    for name, (digit, _, water, _) in placed.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with suppress(FileExistsError), (folder / name).open("xb") as file:
            Image.fromarray(picture(digit, water)).save(file, "PNG", compress_level=1)


class RandomFeatures(nn.Module):
    """A small convolutional encoder with fixed random weights, which needs no download.

    >>> RandomFeatures()(torch.zeros(5, 3, 32, 32)).shape
    torch.Size([5, 256])
    """

    input_shape = (3, 32, 32)

    def __init__(self) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(Stream.NOISE.torch_seed())
            first, second = nn.Conv2d(3, 16, 5, 2, 2), nn.Conv2d(16, 16, 5, 2, 2)
        self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.AvgPool2d(2))

    def forward(self, pictures: Tensor) -> Tensor:
        """The codes (batch, 256) of pictures (batch, 3, 32, 32) in [0, 1]."""
        return self.layers(2 * pictures - 1).flatten(1)


@cache
def _digits() -> tuple[Array, IntArray]:
    """The 1,797 images (8, 8), with values from 0 to 16, and the numerals that they show."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    return digits.images, digits.target


def _enlarged(values: Array, side: int) -> Array:
    """Values in [0, 1] as a smooth image (side, side, 1)."""
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
