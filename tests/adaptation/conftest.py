"""Small made-up codes whose right answer is known."""

import numpy as np
import pytest

from lightning_corrdis.io.tables import as_codes


def _made_up(rows=300, seed=0):
    """z0 holds color, z1 and z2 the correlated size and angle turned by 45°, and z3 nothing."""
    rng = np.random.default_rng(seed)
    color, size = rng.integers(2, size=rows), rng.integers(3, size=rows)
    angle = np.where(rng.random(rows) < 0.5, size, rng.integers(3, size=rows))
    codes = np.c_[color, size + angle, size - angle, 0 * size] + rng.normal(0, 0.05, (rows, 4))
    return as_codes(codes, {"color": color, "size": size, "angle": angle})


@pytest.fixture(scope="session")
def made_up():
    """Makes a codes file in which a linear map can undo the pair's entanglement."""
    return _made_up


def _embeddings(seed=0, width=96, sizes=(600, 240, 800), agreeing=(0.95, 0.5, 0.5)):
    """A faint class and a strong background in random directions, matching in training."""
    rng = np.random.default_rng(seed)
    split = np.repeat([0, 1, 2], sizes)
    bird = rng.integers(2, size=len(split))
    place = np.where(rng.random(len(split)) < np.array(agreeing)[split], bird, 1 - bird)
    directions = np.linalg.qr(rng.normal(size=(width, 2)))[0].T
    codes = np.c_[3 * bird, 8 * place] @ directions + rng.normal(size=(len(split), width))
    return as_codes(codes, {"bird": bird, "place": place}, split=split)


@pytest.fixture(scope="session")
def embeddings():
    """Makes a wide codes file on which a plain probe takes the shortcut."""
    return _embeddings
