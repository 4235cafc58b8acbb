"""Studies of earlier releases keep their runs' names, and their folders open."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import yaml

from lightning_corrdis.commands import main
from lightning_corrdis.study import launch
from lightning_corrdis.study.grid import plan, read_study
from lightning_corrdis.study.report import compare
from lightning_corrdis.study.report.runs import read_runs
from lightning_corrdis.training.config_diff import differences

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

STORED = Path(__file__).parents[1] / "data" / "format-1"
NAMES = json.loads((STORED / "run_names.json").read_text())
LATER = {"remedies": {"maps", "labels", "priors", "observed", "quantised", "long_pairs"}}
"""The parts that a study has gained since."""


@pytest.mark.parametrize(
    "study", [pytest.param(name, marks=[pytest.mark.slow] * (name == "paper")) for name in NAMES]
)
def test_a_bundled_study_names_its_runs_as_before(study):
    names = [run.name for run in plan(read_study(study)) if {*run.parts} - LATER.get(study, set())]
    digest = hashlib.sha256("\n".join(names).encode()).hexdigest()
    assert {"runs": len(names), "first": names[:3], "sha256": digest} == NAMES[study]


def test_a_stored_study_is_finished_and_can_be_scored_again(corrdis, tmp_path):
    out = Path(shutil.copytree(STORED / "study", tmp_path / "study"))
    planned = [run.task(out) for run in plan(read_study(STORED / "tiny.yaml"))]
    assert {task.folder for task in planned} == set(out.glob("runs/*"))
    assert all(task.finished() for task in planned)

    folder = planned[0].folder

    def config():
        return yaml.safe_load((folder / "config.yaml").read_text())

    before, configured = corrdis.record(folder)["scores"], config()
    (folder / "scores.json").unlink()
    corrdis.again("fit", folder, "--trust")
    assert planned[0].finished() and not differences(configured, config())
    after = corrdis.record(folder)["scores"]
    for key in ("mig", "validation/elbo", "unsupervised/total_correlation"):
        assert after[key] == pytest.approx(before[key], rel=1e-3, abs=1e-3)


def test_a_study_of_the_second_release_is_finished_extended_and_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED.parent / "16aac60" / "study", tmp_path / "study"))
    monkeypatch.syspath_prepend(Path.cwd())
    stored = {path: path.read_bytes() for path in Path("runs").glob("*/scores.json")}
    trained = []

    def run_locally(tasks, _):
        for task in [task for task in tasks if not task.is_over()]:
            trained.append(task.folder.name)
            main(["fit", *task.next_arguments("cpu")])
        return launch.Outcome()

    monkeypatch.setattr(launch, "run_locally", run_locally)
    main(["study", "tiny.yaml", "--out", "."])
    assert len(stored) == 2 and not trained

    Path("tiny.yaml").write_text(Path("tiny.yaml").read_text().replace("[0.2, ", "[0.2, 0.4, "))
    main(["study", "tiny.yaml", "--out", "."])
    assert len(trained) == 1 and "sigma0.4" in trained[0]
    assert all(path.read_bytes() == content for path, content in stored.items())

    runs = read_runs(Path())
    assert list(runs.finished) == [True] * 3 and not runs.stale.any()
    (section,) = compare(runs, Path(), chosen=["mig"])
    mig = section.tables[0].cells.set_index("σ")["MIG ↑"]
    assert sorted(mig.index) == ["0.2", "0.4", "inf"]
    for record in map(json.loads, stored.values()):
        assert mig[str(record["protocol"]["sigma"])] == f"{record['scores']['mig']:.2f}"


def test_only_settings_that_change_a_result_change_a_name(tmp_path):
    parts = {
        "plain": {},
        "workers": {"data.num_workers": 2},
        "sgd": {"optimizer": "SGD"},
        "rate": {"optimizer": "SGD", "optimizer.lr": 0.5},
        "same rate": {"optimizer": "SGD", "model.learning_rate": 0.5},
        "an hour": {"trainer.max_steps": -1, "trainer.max_time": "00:01:00:00"},
        "a day": {"trainer.max_steps": -1, "trainer.max_time": "01:00:00:00"},
    }
    study = {"config": "quickstart", "parts": {name: {"set": s} for name, s in parts.items()}}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    together = [run.parts for run in plan(read_study(tmp_path / "mine.yaml"))]
    assert together == [
        ("plain", "workers"),
        ("sgd",),
        ("rate", "same rate"),
        ("an hour",),
        ("a day",),
    ]
