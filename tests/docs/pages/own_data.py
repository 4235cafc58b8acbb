from pathlib import Path

import numpy as np
from PIL import Image


def prepare(terminal):
    Path("photos/garden").mkdir(parents=True)
    rng, lines = np.random.default_rng(0), ["file,shape,size"]
    for row in range(1, 121):
        name = "garden/0002.jpg" if row == 2 else f"{row:04}.png"
        Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(f"photos/{name}")
        lines.append(f"{name},{['heart', 'square'][row % 2]},{row % 3}")
    Path("photos/labels.csv").write_text("\n".join(lines))


def check(terminal):
    assert terminal.variables["data"].shape == (1, 16, 16)
    assert Path("runs/biopsies/scores.json").exists()
