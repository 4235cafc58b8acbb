"""Read a user's joint table of two factors."""

from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import FloatArray


def read_weights(path: Path) -> FloatArray:
    """The block of numbers in a CSV or npy file."""
    return np.load(path)
