TINY = {
    "data.resolution": None,
    "trainer.max_steps": 6,
    "model.baseline_steps": 2,
    "model.importance_samples": 5,
}


def check(terminal):
    assert terminal.variables["model"].stage == 1
