"""A stand-in for `corrdis fit`, and folders of made-up runs."""

import itertools
import json
import sys
import time

import pytest
import yaml

from lightning_corrdis.study.launch.tasks import Task

# It keeps fit's contract: a checkpoint on a signal, exit 128 + the signal, scores at the end.
STAND_IN = """
import json, os, signal, subprocess, sys, time
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
checkpoint = flags.get("--ckpt_path")
os.chdir(os.path.dirname(checkpoint) + "/.." if checkpoint else flags["--trainer.default_root_dir"])

def stop(number, _):
    os.makedirs("checkpoints", exist_ok=True)
    open("checkpoints/last.ckpt", "w").close()
    sys.exit(128 + number)

for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
    signal.signal(number, signal.SIG_IGN if "--deaf" in flags else stop)
sleeper = [sys.executable, "-Sc", "import time; time.sleep(100)"]
attempt = {
    "pid": os.getpid(),
    "helper": subprocess.Popen(sleeper).pid if "--helper" in flags else None,
    "resumed": bool(checkpoint),
    "threads": os.environ["OMP_NUM_THREADS"],
    "gpu": os.environ.get("CUDA_VISIBLE_DEVICES"),
    "nice": os.nice(0),
}
with open("attempts", "a") as file:
    file.write(json.dumps(attempt) + "\\n")
deadline = time.time() + 100
while os.path.exists("hold") and not checkpoint and time.time() < deadline:
    time.sleep(0.02)
if os.path.exists("fail"):
    sys.exit("corrdis: the loss is not finite")
if not os.path.exists("forget"):
    with open("scores.json", "w") as file:
        json.dump({"format": 1, "protocol": {"steps": 10, "max_steps": 10}, "scores": {}}, file)
"""


@pytest.fixture
def stand_in(tmp_path):
    script = tmp_path / "stand_in.py"
    script.write_text(STAND_IN)
    return (sys.executable, "-S", str(script))


@pytest.fixture
def make_task(tmp_path, stand_in):
    """A task for the stand-in; a file named `hold`, `fail` or `forget` steers it."""

    def make(name, *markers, flags=()):
        folder = tmp_path / "study" / "runs" / name
        folder.mkdir(parents=True)
        for marker in markers:
            (folder / marker).touch()
        return Task(folder, tuple(flags), 10, stand_in)

    return make


@pytest.fixture
def attempts():
    def read(task):
        path = task.folder / "attempts"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    return read


@pytest.fixture
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)

    return wait


@pytest.fixture
def add_run(tmp_path):
    """Write a finished run under `tmp_path`; keywords change its protocol."""
    numbers = itertools.count()

    def add(scores, *, name=None, model=(), data=(), class_path=None, **changes):
        protocol = {
            "source": "shapes3d_rendered",
            "resolution": 32,
            "pair": ["object_size", "azimuth"],
            "kernel": "band",
            "sigma": 0.2,
            "pairing": None,
            "method": "BetaTCVAE",
            "strength": 8.0,
            "seed": 0,
            "steps": 4000,
            "max_steps": 4000,
            "train_rows": 10000,
            "trees": "xgboost",
            "versions": {"torch": "2.13.0"},
        } | changes
        paired = {"mode": protocol["pairing"], "changed": 1} if protocol["pairing"] else {}
        strength = "gamma" if protocol["method"] == "FactorVAE" else "beta"
        config = {
            "seed_everything": protocol["seed"],
            "model": {
                "class_path": class_path or f"lightning_corrdis.models.{protocol['method']}",
                "init_args": {strength: protocol["strength"], "latents": 10, **dict(model)},
            },
            "data": {
                "class_path": "PairedDataModule" if paired else "CorrelatedDataModule",
                "init_args": {"sigma": float(protocol["sigma"]), "inverted": False}
                | paired
                | dict(data),
            },
            "trainer": {"max_steps": protocol["max_steps"], "default_root_dir": str(next(numbers))},
        }
        folder = tmp_path / (name or f"run{next(numbers):04}")
        folder.mkdir(parents=True)
        content = {"format": 1, "protocol": protocol, "factors": [], "scores": scores}
        (folder / "scores.json").write_text(json.dumps(content))
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        return folder

    return add
