"""`corrdis study` on real, tiny runs, after their code, their data or their parent have changed."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from lightning_corrdis.commands import main
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import read_checkpoint, write_checkpoint
from lightning_corrdis.study import launch
from lightning_corrdis.study.grid import Point, Study, plan
from lightning_corrdis.study.report.grouping import by_section
from lightning_corrdis.study.report.runs import read_runs

SPARSE = """
from lightning_corrdis.models import VAE

def penalty(z):
    return z.abs().mean()

class SparseVAE(VAE):
    def regularizer(self, latents):
        return {"kl": latents.kl, "sparse": penalty(latents.z)}
"""
TINY = {
    "data.source": "own.npz",
    "data.pair": ["a", "b"],
    "data.resolution": 8,
    "data.batch_size": 8,
    "trainer.max_steps": 2,
    "trainer.logger": False,
    "evaluation.independent": False,
    "evaluation.figures": False,
    "evaluation.metrics": ["unsupervised"],
}


def write_data(rows):
    images = np.random.default_rng(0).integers(255, size=(200, 8, 8), dtype="u1")
    factors = np.tile(list(np.ndindex(2, 2)), (50, 1))
    np.savez("own.npz", images=images[:rows], factors=factors[:rows], factor_names=["a", "b"])


def write_model(text):
    Path("sparse_model.py").write_text(text)
    sys.modules.pop("sparse_model", None)


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    """Run the study, training in this process. Give what was trained, the exit code and text."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write_data(120)
    write_model(SPARSE)
    trained = []

    def run_locally(tasks, _):
        for task in [task for task in tasks if not task.is_over()]:
            trained.append(task.next_arguments("cpu"))
            main(["fit", *trained[-1]])
        return launch.Outcome()

    def run(*flags, models=("sparse_model.SparseVAE",), **settings):
        grid = {"config": "quickstart", "set": TINY | settings, "models": {m: {} for m in models}}
        Path("study.yaml").write_text(yaml.safe_dump(grid))
        trained.clear()
        code = 0
        try:
            main(["study", "study.yaml", "--out", "out", *flags])
        except SystemExit as ending:
            code = ending.code
        return list(trained), code, "".join(capsys.readouterr())

    monkeypatch.setattr(launch, "run_locally", run_locally)
    yield run
    sys.modules.pop("sparse_model", None)


def test_a_changed_formula_stops_the_study_until_it_is_redone(study):
    assert len(study()[0]) == 1
    (folder,) = Path("out/runs").iterdir()
    old = (folder / "scores.json").read_bytes()
    write_model(SPARSE.replace("def penalty(z):", "# Why.\n\ndef penalty(z):"))
    assert study()[:2] == ([], 0)

    write_model(SPARSE.replace("z.abs()", "z.square()"))
    trained, code, text = study(models=["sparse_model.SparseVAE", "VAE"])
    assert (trained, code) == ([], 2)
    assert "sparse_model" in text and folder.name in text and "--redo-stale" in text
    assert read_runs(Path("out")).stale[f"runs/{folder.name}"]
    assert "1 stale" in study("--dry-run")[2]

    trained, code, text = study("--redo-stale")
    assert code == 0 and "--ckpt_path" not in trained[0]
    assert Path("out/replaced/1", folder.name, "scores.json").read_bytes() == old
    assert study()[:2] == ([], 0)
    runs = read_runs(Path("out"))
    assert list(runs.stale) == list(runs.replaced) == [True, False]
    assert "sparse_model" in runs.remarks.iloc[0]
    (section,) = by_section(runs).values()
    assert list(section.index) == [f"runs/{folder.name}"]


def test_an_unfinished_run_is_not_resumed_on_other_data_code_or_weights(study):
    table = Path("table.csv")
    table.write_text("4,1\n1,4\n")
    flags = [word for key, value in TINY.items() for word in (f"--{key}", str(value))]
    main(["fit", "--config=quickstart", *flags, "--evaluation.at_end=false"])
    (parent,) = Path("runs").glob("*/checkpoints/last.ckpt")
    settings = {"init_from": str(parent), "data.table": "table.csv"}
    assert study(**settings)[1] == 0
    assert study(**settings)[:2] == ([], 0)
    (folder,) = Path("out/runs").iterdir()
    (folder / "scores.json").unlink()

    write_data(121)
    write_model(SPARSE.replace("latents.kl", "2 * latents.kl"))
    table.write_text("9,1\n1,9\n")
    checkpoint = read_checkpoint(parent)
    next(iter(checkpoint["state_dict"].values())).add_(1)
    write_checkpoint(checkpoint, parent)
    trained, code, text = study("--keep-stale", **settings)
    assert (trained, code) == ([], 0) and f"{folder.name} (unfinished)" in text
    for reason in ("sparse_model", "own.npz", "table.csv", str(parent)):
        assert reason in text
    assert "sparse_model" in read_runs(Path("out")).missing[f"runs/{folder.name}"]


def test_a_study_names_its_diverged_runs_and_succeeds(study, monkeypatch):
    def on_other_machines(tasks, _):
        kinds = [{}, {"diverged": "It grew."}]
        for task, kind in zip(tasks, kinds, strict=True):
            task.folder.mkdir(parents=True)
            record = {"format": 1, "protocol": {"steps": 2, "max_steps": 2} | kind, "scores": {}}
            (task.folder / "scores.json").write_text(json.dumps(record))
        return launch.Outcome()

    monkeypatch.setattr(launch, "run_locally", on_other_machines)
    _, code, text = study(models=["VAE", "BetaVAE"])
    assert code == 0 and "It grew." in text and "1 of 2" in text


def test_only_keeps_the_runs_that_match_every_filter(study):
    models = ["VAE", "BetaVAE", "FactorVAE"]
    text = study("--dry-run", "--only", "model=vae,BetaVAE", "pair=[a,b]", models=models)[2]
    assert text.splitlines()[-1] == "2 runs"
    _, code, text = study("--only", "model=Mine", models=models)
    assert code == 2 and "FactorVAE" in text


def test_an_axis_that_names_no_run_apart_is_refused():
    points = [Point("all", {"config": "quickstart", "trainer.overfit_batches": n}) for n in (0, 1)]
    with pytest.raises(CorrdisError, match="overfit_batches"):
        plan(Study("short", points))


def test_a_run_stored_before_subjects_is_not_stale(study):
    arrays = dict(np.load("own.npz"))
    factors = np.c_[arrays["factors"], np.arange(120) // 4]
    names = ["a", "b", "patient_id"]
    np.savez("own.npz", images=arrays["images"], factors=factors, factor_names=names)
    study(models=["VAE"])
    (folder,) = Path("out/runs").iterdir()
    config = yaml.safe_load((folder / "config.yaml").read_text())
    record = json.loads((folder / "scores.json").read_text())
    for key in "subject", "exact_labels", "ignore", "legacy_columns":
        del config["data"]["init_args"][key]
    record["protocol"]["fingerprint"] = "a42e48248bf79e4c"  # As release 0.2 gave it.
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "scores.json").write_text(json.dumps(record))
    trained, code, _ = study(models=["VAE"])
    assert not trained and not code and not read_runs(Path("out")).stale.any()
