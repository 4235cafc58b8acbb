def prepare(terminal):
    terminal.trained_run("runs/a")
