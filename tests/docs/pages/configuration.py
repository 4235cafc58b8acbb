import json
from pathlib import Path

TINY = {"evaluation.at_end": False}


def check(terminal):
    assert "validation/elbo" in terminal.output
    assert Path("runs/mine/codes.npz").exists()
    assert Path("runs/stopped/checkpoints/best.ckpt").exists()
    assert "init_from: /" in Path("runs/second/config.yaml").read_text()
    (scores,) = Path("runs/mine/other-scores").glob("*/scores.json")
    assert json.loads(scores.read_text())["protocol"]["trained_on"] == {"sigma": "inf"}
