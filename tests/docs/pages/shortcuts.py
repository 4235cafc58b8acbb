import json
from pathlib import Path

from lightning_corrdis.io.tables import read_codes

REPLACE = {"--out runs/shortcut/mended": "--labels 400 --out runs/shortcut/mended"}


def check(terminal):
    scores = json.loads(Path("runs/shortcut/mended/scores.json").read_text())["scores"]
    assert scores["worst_group/digit"] < 0.5 < scores["adapted_400/worst_group/digit"]
    audited = json.loads(Path("runs/shortcut/audit/scores.json").read_text())
    assert audited["protocol"]["made_by"]["encoder"].endswith("RandomFeatures")
    assert [(s["attribute"], s["shortcut"]) for s in audited["shortcuts"]] == [
        ("background", "yes")
    ]
    assert read_codes("runs/shortcut/codes.npz").labels.exact
    assert terminal.variables["logits"].shape == (5, 2)
