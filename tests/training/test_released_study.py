"""Studies of the first release keep their runs' names, and their folders open."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import yaml

from lightning_corrdis.io.run_folders import holds_finished_run
from lightning_corrdis.study.grid import read_study
from lightning_corrdis.study.launch.tasks import tasks
from lightning_corrdis.study.planning import plan
from lightning_corrdis.study.settings import flatten, scientific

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
    planned = tasks(out, plan(read_study(STORED / "tiny.yaml")))
    assert {task.folder for task in planned} == set(out.glob("runs/*"))
    assert all(task.finished() for task in planned)

    folder = planned[0].folder

    def settings():
        return scientific(flatten(yaml.safe_load((folder / "config.yaml").read_text())))

    before, configured = corrdis.record(folder)["scores"], settings()
    (folder / "scores.json").unlink()
    corrdis.again("fit", folder)
    assert holds_finished_run(folder) and settings() == configured
    after = corrdis.record(folder)["scores"]
    for key in ("mig", "validation/elbo", "unsupervised/total_correlation"):
        assert after[key] == pytest.approx(before[key], rel=1e-3, abs=1e-3)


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
