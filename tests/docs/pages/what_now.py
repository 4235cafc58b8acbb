TINY = {"evaluation.at_end": False, "trainer.max_steps": 1, "trainer.limit_val_batches": 0}


def prepare(terminal):
    terminal.trained_run("runs/a")


def check(terminal):
    assert list(terminal.variables["run"].model.supervised) == ["object_size", "azimuth"]
