import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """Three codes, and a text, an integer and a continuous factor."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(90, 3)), columns=["z0", "z1", "z2"])
    frame["shape"] = rng.choice(["square", "heart", "café, oval"], 90)
    frame["size"] = rng.choice([2, 10, 1500], 90)
    frame["mass"] = rng.random(90) * 5000
    return frame


@pytest.fixture
def save(tmp_path):
    """Write a frame or text as a CSV file."""

    def save(content, encoding="utf-8"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        path = tmp_path / "codes.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def save_npz(tmp_path):
    """Write 40 rows of codes and factors as an npz file, with some arrays replaced or left out."""

    def save_npz(**changes):
        rng = np.random.default_rng(0)
        arrays = {"codes": rng.normal(size=(40, 3)), "factors": rng.integers(3, size=(40, 2))}
        path = tmp_path / "codes.npz"
        np.savez(path, **{k: v for k, v in (arrays | changes).items() if v is not None})
        return path

    return save_npz
