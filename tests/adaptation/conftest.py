"""Small made-up codes whose right answer is known."""

import numpy as np
import pytest

from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.tables import CodesFile

NAMES = ("color", "size", "angle")


def _made_up(rows=450, seed=0):
    """z0 holds color, z1 and z2 the correlated size and angle turned by 45°, and z3 nothing."""
    rng = np.random.default_rng(seed)
    color, size = rng.integers(2, size=rows), rng.integers(3, size=rows)
    angle = np.where(rng.random(rows) < 0.5, size, rng.integers(3, size=rows))
    codes = np.stack([color, size + angle, size - angle, 0 * size], axis=1)
    labels = Labels(
        NAMES,
        np.stack([color, size, angle], axis=1).astype(float),
        (("0", "1"), ("0", "1", "2"), ("0", "1", "2")),
        (True,) * 3,
    )
    return CodesFile(codes + rng.normal(0, 0.05, codes.shape), ("z0", "z1", "z2", "z3"), labels)


@pytest.fixture(scope="session")
def made_up():
    """Makes a codes file in which a linear map can undo the pair's entanglement."""
    return _made_up


@pytest.fixture(autouse=True)
def _few_rows_are_enough(monkeypatch):
    monkeypatch.setattr("lightning_corrdis.metrics.checks.FEW_ROWS", 0)
