import json
from pathlib import Path

import torch

REPLACE = {
    "max_steps=200": "max_steps=2",
    "resolution=32": "resolution=8",
    "runs/sparse/checkpoints/last.ckpt": "runs/sparse/checkpoints/last.ckpt --print_config",
    "scores = [": "scores = [callbacks.Evaluator(None, True, 200, 100, figures=False), ",
}


def check(terminal):
    records = [
        json.loads(Path(f"runs/{name}/scores.json").read_text()) for name in ("sparse", "rounded")
    ]
    assert [record["protocol"]["strength"] for record in records] == [2, None]
    assert all("mig" in record["scores"] for record in records)
    guided = terminal.variables["GuidedVAE"](shape=(1, 8, 8))
    batch = torch.rand(2, 1, 8, 8), torch.tensor([torch.nan, 3])
    torch.testing.assert_close(guided(batch)["guide"], (guided(batch[0])[1, 0] - 3).square())
