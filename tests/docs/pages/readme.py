from pathlib import Path

import numpy as np
from PIL import Image


def prepare(terminal):
    Path("my_file.py").write_text(
        "from lightning_corrdis import VAE\n\n\nclass SparseVAE(VAE):\n    pass\n"
    )
    Path("photos").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(80, 8, 8))):
        Image.fromarray(pixels.astype("uint8")).save(f"photos/{number}.png")


def check(terminal):
    assert "object_size and azimuth" in terminal.output
