from PIL import Image

REPLACE = {"max_epochs=3": "max_epochs=1", "max_epochs=10": "max_epochs=1"}


def prepare(terminal):
    terminal.trained_run("runs/a")
    Image.new("RGBA", (40, 30), "red").save("first.png")
    Image.new("L", (100, 100), 90).save("second.jpg")


def check(terminal):
    assert terminal.variables["row"].shape[:2] == (2, 3)
    assert terminal.variables["codes"].shape == (20, 10)
    assert type(terminal.variables["model"]).__name__ == "FactorVAE"
