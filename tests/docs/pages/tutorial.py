REPLACE = {"resolution=32": "resolution=8"}


def check(terminal):
    assert terminal.variables["codes"].shape == (64, 10)
