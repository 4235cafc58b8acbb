import json
from pathlib import Path

TINY = {"evaluation.at_end": False}


def check(terminal):
    assert "init_from: /" in Path("runs/second/config.yaml").read_text()
    (scores,) = Path("runs/first/other-scores").glob("*/scores.json")
    assert json.loads(scores.read_text())["protocol"]["trained_on"] == {"sigma": 0.2}
