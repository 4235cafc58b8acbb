from pathlib import Path

from PIL import Image


def prepare(terminal):
    terminal.trained_run("runs/a")
    for row in range(6):
        path = Path("birds", ("gull", "wren")[row % 2], f"{row}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40 + row, 30), (40 * row, 90, 20)).save(path)


def check(terminal):
    assert "6 rows into 10 dimensions" in terminal.output
    assert terminal.variables["file"].shape == (6, 32)
    assert terminal.variables["file"].factors == ("class",)
