TINY = {
    "data.resolution": None,
    "trainer.max_steps": 6,
    "model.baseline_steps": 2,
    "model.importance_samples": 5,
}
REPLACE = {
    "4000": "200",
    "--config cvae --trainer": "--config cvae --model.hidden [16] --trainer",
}


def check(terminal):
    assert terminal.variables["model"].stage == 1
