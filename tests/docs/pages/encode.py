from pathlib import Path

from PIL import Image

from lightning_corrdis.io.tables import read_codes


def prepare(terminal):
    terminal.trained_run("runs/a")
    for row in range(6):
        path = Path("birds", ("gull", "wren")[row % 2], f"{row}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40 + row, 30), (40 * row, 90, 20)).save(path)


def check(terminal):
    assert read_codes("codes.npz", partial=True).codes.shape == (6, 10)
    assert terminal.variables["file"].shape == (6, 32)
    assert terminal.variables["file"].factors == ("class",)
