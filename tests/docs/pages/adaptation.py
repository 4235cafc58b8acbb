from pathlib import Path

import numpy as np

REPLACE = {"tests/data/reference/codes_entangled.npz": "birds.npz"}


def prepare(terminal):
    rng = np.random.default_rng(0)
    split, bird = np.repeat([0, 1, 2], [200, 120, 120]), rng.integers(2, size=440)
    factors = np.c_[bird, bird ^ (rng.random(440) < np.where(split, 0.5, 0.1))]
    codes = factors @ [[2, 2, 0], [4, -4, 0]] + rng.normal(size=(440, 3))
    np.savez("birds.npz", codes=codes, factors=factors, factor_names=["bird", "place"], split=split)
    np.savez("unlabelled.npz", codes=codes)
    rows = [f"{row},{size},{angle}" for row, (size, angle) in enumerate(factors[:100])]
    Path("filled.csv").write_text("\n".join(["row,size,angle", *rows]))


def check(terminal):
    assert "worst group" in terminal.output
    assert len(Path("rows.csv").read_text().splitlines()) == 101
    assert Path("runs/labelled/adapted_100.npz").exists()
    assert terminal.variables["adapted"].shape == (440, 3)
