import json
from pathlib import Path

REPLACE = {'pip install ".[timm]"\n': "", " --encoder timm:resnet18.a1_in1k": ""}


def check(terminal):
    """The example runs at its full size here, with the encoder that needs no download."""
    scores = json.loads(Path("runs/shortcut/reweight/scores.json").read_text())["scores"]
    assert scores["worst_group/digit"] < 0.5 < scores["adapted_400/worst_group/digit"]
    assert "weighted as in training" in terminal.output
    assert Path("runs/shortcut/reweight/figures/groups.png").exists()
    in_python = terminal.variables["result"].record.scores
    assert in_python["adapted_400/worst_group/digit"] == scores["adapted_400/worst_group/digit"]
    protocol = json.loads(Path("runs/shortcut/audit/scores.json").read_text())["protocol"]
    assert protocol["made_by"]["encoder"].endswith("RandomFeatures")
