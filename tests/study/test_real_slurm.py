"""Real jobs on a private cluster of one node. docs/clusters.md says how to run them."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

PROGRAMS = ("munged", "slurmctld", "slurmd", "srun")
pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif(not all(map(shutil.which, PROGRAMS)), reason="Slurm is not installed"),
]

CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
MailProg=/bin/true
NodeName={host} NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""
TINY = """
model: {class_path: BetaVAE}
data:
  class_path: CorrelatedDataModule
  init_args: {source: dsprites_rendered, pair: [shape, scale], resolution: 8, batch_size: 8}
trainer: {accelerator: cpu, precision: 32, logger: false, max_steps: 600}
evaluation: {train_rows: 100, test_rows: 50, independent: false, figures: false}
"""


def say(*command):
    words = list(map(str, command))
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, timeout=600).stdout.strip()


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)


def protocol(folder):
    return json.loads((folder / "scores.json").read_text())["protocol"]


@pytest.fixture(scope="module", autouse=True)
def _cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(64))
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = a.getsockname()[1], b.getsockname()[1]
    host, user = socket.gethostname().partition(".")[0], getpass.getuser()
    (folder / "slurm.conf").write_text(
        CONF.format(host=host, ports=ports, user=user, folder=folder)
    )
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "-Ff", *(f"--{k}={folder}/munge.{name}" for k, name in files.items())]
    daemons = []
    with pytest.MonkeyPatch.context() as patch, (folder / "daemons.log").open("w") as log:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        patch.setenv("MASTER_ADDR", "127.0.0.1")
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        try:
            for command in munged, ["slurmctld", "-D"], ["slurmd", "-D"]:
                daemons.append(subprocess.Popen(command, stdout=log, stderr=log))
                wait_for((folder / "munge.socket").exists)
            wait_for(lambda: say("sinfo", "-ho", "%t") == "idle" or any(d.poll() for d in daemons))
            assert not any(daemon.poll() for daemon in daemons), Path(log.name).read_text()
            yield
            say("scancel", "--partition=all")
            wait_for(lambda: not say("squeue", "-h"))
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiny.yaml").write_text(TINY)


def test_the_example_trains_on_two_tasks_saves_and_is_requeued():
    script = Path(__file__).parents[2] / "examples" / "train.sbatch"
    Path("train.sbatch").write_text(script.read_text().replace("#SBATCH --gres", "# --gres"))
    sbatch = ["sbatch", "--parsable", "--ntasks-per-node=2", "--cpus-per-task=1", "train.sbatch"]
    flags = ["run", "--config", "tiny.yaml"]
    job = say(*sbatch, *flags)
    wait_for(lambda: Path("run/checkpoints/last.ckpt").exists() or not say("squeue", "-h"))
    say("scancel", "--signal=USR2", job)
    wait_for(lambda: not say("squeue", "-h"))
    log = Path(f"slurm-{job}.out").read_text()
    assert log.count("stopped by SIGUSR2") == log.count("Resuming BetaVAE (cpu x 2") == 1, log
    assert log.count("Scores:") == 1 and protocol(Path("run"))["steps"] == 600
    assert {"Restarts=1", "ExitCode=0:0"} <= set(say("scontrol", "show", "job", job).split())

    again = say(*sbatch, *flags)
    wait_for(lambda: not say("squeue", "-h"))
    assert Path(f"slurm-{again}.out").read_text().count("This run is finished") == 1
    assert "ExitCode=0:0" in say("scontrol", "show", "job", again)


def test_torchrun_inside_a_job_joins_its_ranks():
    torchrun = ["python", "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    flags = ["--trainer.devices=2", "--trainer.max_steps=4", "--evaluation.at_end=false"]
    fit = ["corrdis", "fit", "--config=tiny.yaml", *flags]
    assert "(cpu x 2" in say("srun", "--ntasks=1", "sh", "-c", '"$@" 2>&1', "-", *torchrun, *fit)
    (checkpoint,) = Path("runs").glob("*/checkpoints/last.ckpt")
    assert torch.load(checkpoint, weights_only=True)["global_step"] == 4


def test_a_study_survives_a_requeue_and_a_cancelled_job():
    Path("study.yaml").write_text("config: tiny.yaml\naxes: {seed_everything: [0, 1]}")
    study = ["corrdis", "study", "study.yaml", "--out", "out", "--jobs", 1, "--slurm", "time=30"]
    assert say(*study, "--detach").startswith("2 runs are in the queue")
    first, second = sorted(Path("out/runs").iterdir())
    for folder, scancel in (first, ["scancel", "--signal=USR2"]), (second, ["scancel"]):
        wait_for((folder / "checkpoints/last.ckpt").exists)
        say(*scancel, (folder / "job.txt").read_text())
    wait_for(lambda: "stopped by SIGTERM" in (second / "log.txt").read_text())
    wait_for(lambda: (second / "job.txt").read_text() not in say("squeue", "-rho", "%i"))
    requeued = (first / "job.txt").read_text()

    assert say(*study).startswith("2 of 2 runs are finished")
    assert (first / "job.txt").read_text() == requeued
    for folder in first, second:
        assert (folder / "log.txt").read_text().count("Resuming") == 1
        assert protocol(folder)["steps"] == 600
