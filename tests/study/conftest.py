"""A stand-in for `corrdis fit`, and the records that real studies wrote."""

import copy
import itertools
import json
import shutil
import sys
import time
import zipfile
from pathlib import Path

import pytest
import yaml

from lightning_corrdis.study.launch import Task
from lightning_corrdis.study.report import compare
from lightning_corrdis.study.report.runs import read_runs

RECORDS = Path(__file__).parent / "records"

# It keeps fit's contract: a checkpoint on a signal, exit 128 + the signal, scores at the end.
STAND_IN = """
import json, os, signal, subprocess, sys, time
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
if "--tied" in flags:
    sys.path += flags["--tied"].split(os.pathsep)
    from lightning_corrdis.study.launch import stop_with_launcher
    stop_with_launcher()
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
    "accelerator": flags["--trainer.accelerator"],
    "nice": os.nice(0),
}
with open("attempts", "a") as file:
    file.write(json.dumps(attempt) + "\\n")
deadline = time.time() + 100
while os.path.exists("hold") and not checkpoint and time.time() < deadline:
    time.sleep(0.02)
if os.path.exists("fail"):
    sys.exit("corrdis: the disk is full")
if os.path.exists("diverge"):
    with open("scores.json", "w") as file:
        protocol = {"steps": 5, "max_steps": 10, "diverged": "the loss grew"}
        json.dump({"format": 1, "protocol": protocol, "scores": {}}, file)
    sys.exit(2)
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
    """A task for the stand-in; a file named `hold`, `fail`, `diverge` or `forget` steers it."""

    def make(name, *markers, flags=()):
        folder = tmp_path / "study" / "runs" / name
        folder.mkdir(parents=True)
        for marker in markers:
            (folder / marker).touch()
        return Task(folder, tuple(flags), command=stand_in)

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
def recorded(tmp_path):
    """Unpack the `scores.json` and `config.yaml` of each run of a real study; see records/."""

    def unpack(name):
        shutil.unpack_archive(RECORDS / f"{name}.zip", tmp_path / name)
        return tmp_path / name

    return unpack


@pytest.fixture
def report():
    """The one section of a folder's report, which draws nothing, and its tables' cells by name."""

    def section(folder, **question):
        (found,) = compare(read_runs(folder), folder, **question)
        return found, {table.name: table.cells for table in found.tables + found.further}

    return section


@pytest.fixture(scope="session")
def real_run():
    """The record and the config of a β-TCVAE from the laptop study."""
    with zipfile.ZipFile(RECORDS / "laptop-0.1.0.zip") as archive:
        first = min(name for name in archive.namelist() if "BetaTCVAE-sigma0.7-seed0" in name)
        folder = first.rpartition("/")[0]
        config = yaml.safe_load(archive.read(f"{folder}/config.yaml"))
        return json.loads(archive.read(f"{folder}/scores.json")), config


@pytest.fixture
def add_run(tmp_path, real_run):
    """Write a real run under `tmp_path` with other scores; keywords change its protocol."""
    numbers = itertools.count()

    def add(scores, *, name=None, model=(), data=(), class_path=None, verdict=None, **changes):
        record, config = real_run[0], copy.deepcopy(real_run[1])
        protocol = record["protocol"] | {"sigma": 0.2, "skipped": {}} | changes
        record = record | {"protocol": protocol, "scores": scores, "verdicts": [], "matrices": {}}
        if verdict:
            record["verdicts"] = [{"factors": protocol["pair"], "verdict": verdict}]
        paired = {"mode": protocol["pairing"], "changed": 1} if protocol["pairing"] else {}
        config["seed_everything"] = protocol["seed"]
        config["trainer"]["max_steps"] = protocol["max_steps"]
        config["model"]["class_path"] = (
            class_path or f"lightning_corrdis.models.{protocol['method']}"
        )
        config["model"]["init_args"] |= {"beta": protocol["strength"], **dict(model)}
        shared = {key: protocol[key] for key in config["data"]["init_args"].keys() & protocol}
        config["data"]["init_args"] |= shared | paired | dict(data)
        folder = tmp_path / (name or f"run{next(numbers):04}")
        folder.mkdir(parents=True)
        (folder / "scores.json").write_text(json.dumps(record))
        (folder / "config.yaml").write_text(yaml.dump(config, Dumper=yaml.CSafeDumper))
        return folder

    return add
