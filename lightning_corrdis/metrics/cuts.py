"""Where the fast trees may split a latent."""

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray

EVEN, TAIL = 128, 64
LEAST_GAP = 1e-7  # scikit-learn does not split between values that are closer.


def choose_cuts(latent: FloatArray, targets: Array, continuous: bool) -> FloatArray:
    """Return sorted thresholds."""
    order = np.argsort(latent, kind="stable")
    values = latent[order].astype(np.float64)
    rows = len(values)
    possible = np.flatnonzero(np.diff(values) > LEAST_GAP) + 1
    if len(possible) > EVEN + TAIL:
        tail = np.geomspace(1, rows / 8, TAIL // 2)
        wanted = [np.linspace(0, rows, EVEN), tail.round(), rows - tail.round()]
        wanted.append(values.searchsorted(np.linspace(values[0], values[-1], 60)))
        nearest = possible.searchsorted(np.concatenate(wanted)).clip(max=len(possible) - 1)
        possible = possible[np.unique(nearest)]
    middle = ((values[possible - 1] + values[possible]) / 2).astype(np.float32)
    return np.where(middle < values[possible], middle, latent[order][possible - 1])
