import json
from pathlib import Path

from PIL import Image

from lightning_corrdis.io.tables import read_codes

REPLACE = {'pip install ".[timm]"\n': "", " --encoder timm:resnet18.a1_in1k": ""}


def prepare(terminal):
    terminal.trained_run("runs/a")
    for row in range(6):
        path = Path("birds", ("gull", "wren")[row % 2], f"{row}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40 + row, 30), (40 * row, 90, 20)).save(path)


def check(terminal):
    scores = json.loads(Path("runs/shortcut/reweight/scores.json").read_text())["scores"]
    assert scores["worst_group/digit"] < 0.5 < scores["adapted_400/worst_group/digit"]
    protocol = json.loads(Path("runs/shortcut/audit/scores.json").read_text())["protocol"]
    assert protocol["made_by"]["encoder"].endswith("RandomFeatures")
    assert read_codes("runs/shortcut/codes.npz").labels.exact
    assert read_codes("codes.npz", partial=True).codes.shape == (6, 10)
    assert terminal.variables["file"].shape == (6, 32)
    assert terminal.variables["file"].factors == ("class",)
