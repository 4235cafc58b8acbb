import json
from pathlib import Path

from PIL import Image

TINY = {"trainer.limit_val_batches": 0, "evaluation.train_rows": 60, "evaluation.test_rows": 30}
SMALL = "callbacks.Evaluator(None, True, 60, 30, independent=False, figures=False)"
REPLACE = {
    "max_steps=200": "max_steps=2, limit_val_batches=0",
    "resolution=32": "resolution=8",
    "scores = [": f"scores = [{SMALL}, ",
    "max_epochs=3": "max_epochs=1",
    "--model.prior conditional": "--model.prior conditional --evaluation.at_end false",
}


def prepare(terminal):
    terminal.trained_run("runs/a")
    Image.new("RGBA", (40, 30), "red").save("first.png")
    Image.new("L", (100, 100), 90).save("second.jpg")


def check(terminal):
    assert terminal.variables["row"].shape[:2] == (2, 3)
    assert terminal.variables["codes"].shape == (2, 10)
    record = json.loads(Path("runs/rounded/scores.json").read_text())
    assert record["protocol"]["strength"] is None and "mig" in record["scores"]
