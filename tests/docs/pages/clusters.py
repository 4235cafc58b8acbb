REPLACE = {"8000": "6"}


def prepare(terminal):
    terminal.trained_run("runs/a")


def check(terminal):
    assert "This run is finished at step 4" in terminal.output
