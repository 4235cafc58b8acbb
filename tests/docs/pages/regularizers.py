import json
from pathlib import Path

import torch

from lightning_corrdis.models import load_model

TINY = {"trainer.limit_val_batches": 0, "evaluation.train_rows": 60, "evaluation.test_rows": 30}
SMALL = "callbacks.Evaluator(None, True, 60, 30, independent=False, figures=False)"
REPLACE = {
    "max_steps=200": "max_steps=2, limit_val_batches=0",
    "resolution=32": "resolution=8",
    "--model.weight 2": "--model.weight 2 --evaluation.at_end false",
    "runs/sparse/checkpoints/last.ckpt": "runs/sparse/checkpoints/last.ckpt --print_config",
    "scores = [": f"scores = [{SMALL}, ",
}


def check(terminal):
    assert load_model("runs/sparse/checkpoints/last.ckpt").protocol["strength"] == 2
    record = json.loads(Path("runs/rounded/scores.json").read_text())
    assert record["protocol"]["strength"] is None and "mig" in record["scores"]
    guided = terminal.variables["GuidedVAE"](shape=(1, 8, 8))
    batch = torch.rand(2, 1, 8, 8), torch.tensor([torch.nan, 3])
    torch.testing.assert_close(guided(batch)["guide"], (guided(batch[0])[1, 0] - 3).square())
