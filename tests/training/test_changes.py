"""A result knows what made it, and no other takes its place."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_corrdis.callbacks import ScoreCallback
from lightning_corrdis.callbacks.divergence import diagnose
from lightning_corrdis.commands import main
from lightning_corrdis.datamodules import CorrelatedDataModule
from lightning_corrdis.encoding import encode
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.run_folders import holds_finished_run
from lightning_corrdis.models import VAE, Autoencoder, load_model
from lightning_corrdis.training.command_line import CorrdisCLI
from lightning_corrdis.training.runs import load_run

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

SCORED = {"evaluation.at_end": "true", "evaluation.independent": "false"}


def write_data(path, rows, seed=0):
    factors = np.random.default_rng(seed).integers(2, size=(rows, 2))
    images = np.random.default_rng(seed + 1).integers(40, size=(rows, 8, 8))
    images[:, :2] += 200 * factors[:, 0, None, None]
    images[:, 4:6] += 200 * factors[:, 1, None, None]
    np.savez(path, images=images.astype("u1"), factors=factors, factor_names=["a", "b"])
    return path


def own(path):
    return {"data.source": path, "data.pair": "null"}


def files(folder):
    paths = [folder / "scores.json", folder / "config.yaml", *folder.glob("checkpoints/*")]
    return {path: path.read_bytes() for path in paths}


def ending(capsys, call, *arguments, code=2, **options):
    capsys.readouterr()
    with pytest.raises(SystemExit) as ended:
        call(*arguments, **options)
    output, errors = capsys.readouterr()
    assert ended.value.code == code and not output
    return errors.splitlines()[-1]


@pytest.fixture(scope="module")
def trained(corrdis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    corrdis.fit(folder / "run", settings=own(write_data(folder / "data.npz", 400)) | SCORED)
    return folder


@pytest.fixture
def run(trained, tmp_path):
    write_data(trained / "data.npz", 400)
    return Path(shutil.copytree(trained / "run", tmp_path / "run"))


@pytest.mark.parametrize("flag", ["data.source", "seed_everything=1", "model.beta=2"])
def test_a_resume_as_another_run_loses_nothing(corrdis, run, tmp_path, capsys, flag):
    flag += "" if "=" in flag else f"={write_data(tmp_path / 'other.npz', 400, seed=5)}"
    before = files(run)
    line = ending(capsys, corrdis.again, "fit", run, f"--{flag}", "--accept_changes")
    assert flag.partition("=")[0] in line and "--init_from" in line
    assert files(run) == before


def test_another_run_goes_on_in_another_folder_and_says_what_changed(corrdis, run, tmp_path):
    before, flags = files(run), ["--model.beta", 2, "--model.learning_rate", 0.002]
    flags += ["--trainer.max_steps", 5, "--evaluation.at_end", "false"]
    corrdis.again("fit", run, *flags, "--trainer.default_root_dir", tmp_path / "fork")
    assert files(run) == before
    beta, rate = corrdis.saved(tmp_path / "fork")["corrdis"]["provenance"]["changes"]
    assert "model.beta" in beta and "model.learning_rate" in rate and "0.002" in rate


def test_changed_data_stop_each_command_until_the_user_accepts(corrdis, trained, run, capsys):
    before = files(run)
    write_data(trained / "data.npz", 401)
    for command in ("fit", "test"):
        line = ending(capsys, corrdis.again, command, run)
        assert "data.npz" in line and "--accept_changes" in line
    with pytest.warns(CorrdisWarning, match="data.npz"):
        load_run(corrdis.last(run))
    assert files(run) == before
    more = ["--trainer.max_steps", 5, "--evaluation.at_end", "false"]
    corrdis.again("fit", run, "--accept_changes", *more)
    (change,) = corrdis.saved(run)["corrdis"]["provenance"]["changes"]
    assert "data.npz" in change
    corrdis.again("validate", run)


def test_data_that_were_moved_or_written_again_are_no_change(corrdis, run, tmp_path):
    moved = write_data(tmp_path / "moved.npz", 400)
    more = ["--trainer.max_steps", 5, "--evaluation.at_end", "false"]
    corrdis.again("fit", run, "--data.source", moved, *more)
    provenance = corrdis.saved(run)["corrdis"]["provenance"]
    assert provenance["steps"] == 5 and "changes" not in provenance


def test_other_data_are_scored_whole_beside_the_runs_own_scores(corrdis, run, tmp_path, capsys):
    before, other = files(run), write_data(tmp_path / "other.npz", 150, seed=5)
    cli = CorrdisCLI(["test", "--ckpt_path", str(corrdis.last(run)), "--data.source", str(other)])
    evaluation = cli.config_init.evaluation.latest.evaluation
    assert sorted([*evaluation.train.rows, *evaluation.test.rows]) == list(range(150))
    protocol = corrdis.record(run / "other-scores/other")["protocol"]
    assert protocol["scored_on"] == "all rows" and files(run) == before
    assert protocol["trained_on"]["fingerprint"] == corrdis.record(run)["protocol"]["fingerprint"]
    assert "--out" in ending(capsys, corrdis.again, "predict", run, "--data.source", other)
    assert "held_out" in ending(capsys, corrdis.again, "test", run, "--data.held_out", 0.5)


def test_a_changed_formula_stops_a_test_and_a_new_comment_does_not(
    corrdis, tmp_path, monkeypatch, capsys
):
    text = Path(__file__).with_name("my_models.py").read_text()
    (source := tmp_path / "edited.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    corrdis.fit(tmp_path / "run", settings={"model": "edited.SparseVAE"})
    assert list(corrdis.saved(tmp_path / "run")["corrdis"]["provenance"]["code"]) == [
        "edited.SparseVAE"
    ]
    source.write_text(f"# A remark.\n{text}")
    corrdis.again("validate", tmp_path / "run")
    source.write_text(text.replace(".abs()", ".square()"))
    for command in ("fit", "test"):
        line = ending(capsys, corrdis.again, command, tmp_path / "run")
        assert "edited.SparseVAE" in line and "--accept_changes" in line
    with pytest.warns(CorrdisWarning, match="edited.SparseVAE"):
        load_model(corrdis.last(tmp_path / "run"))
    del sys.modules["edited"]


def test_a_released_run_keeps_the_rows_that_it_held_out(corrdis, run):
    released = corrdis.saved(run)
    del released["corrdis"]["config"]["data"]["init_args"]["split"]
    del released["corrdis"]["provenance"]["data"]["fingerprint"]
    torch.save(released, corrdis.last(run))
    population = load_run(corrdis.last(run)).population
    expected = json.loads((Path(__file__).parents[1] / "data/format-1/held_out.json").read_text())
    assert [rows.numbers.tolist() for rows in population.correlated] == expected
    assert not set(population.training.numbers) & {*expected[0], *expected[1]}


class Rows(ScoreCallback):
    def score(self, scoring):
        scoring.data.seen = [*getattr(scoring.data, "seen", ()), set(scoring.evaluation.test.rows)]


def spread(evaluation):
    return {"spread": float(evaluation.test.codes.std())}


def test_scores_in_training_spare_the_test_rows(corrdis, trained, tmp_path, capsys):
    settings = own(write_data(trained / "data.npz", 400)) | SCORED
    settings |= {"evaluation.every_n_steps": 3, "trainer.callbacks+": f"{__name__}.Rows"}
    settings |= {"evaluation.metrics": f"[{__name__}.spread]"}
    data = CorrdisCLI(["fit", *corrdis.flags(tmp_path, settings=settings)]).datamodule
    training, validation, test = (set(np.flatnonzero(data.population.split == n)) for n in range(3))
    assert data.seen == [validation, test]
    said = capsys.readouterr().err
    assert all(str(len(rows)) in said for rows in (training, validation, test))
    assert corrdis.record(tmp_path)["scores"]["spread"] > 0


def test_a_diverged_run_says_so_and_gets_no_verdict(corrdis, trained, tmp_path, capsys):
    settings = own(trained / "data.npz") | SCORED | {"model.learning_rate": 10}
    assert "diverged" in ending(capsys, corrdis.fit, tmp_path, code=3, settings=settings)
    assert "diverged" in ending(capsys, corrdis.again, "fit", tmp_path, code=3)
    released = corrdis.saved(tmp_path)
    del released["corrdis"]["provenance"]["diverged"]
    torch.save(released, corrdis.last(tmp_path))
    assert "diverged" in ending(capsys, corrdis.again, "test", tmp_path, code=3)
    record = corrdis.record(tmp_path)
    assert "diverged" in record["protocol"] and not record["verdicts"] and not record["scores"]


def test_a_loss_that_is_not_finite_marks_the_run_until_it_goes_on(corrdis, tmp_path, capsys):
    settings = {"model": "my_models.EventfulVAE", "checkpoint.every_n_steps": 1}
    assert "'mine'" in ending(capsys, corrdis.fit, tmp_path, code=3, settings=settings)
    assert "step 3" in corrdis.record(tmp_path)["protocol"]["diverged"]
    saved = corrdis.saved(tmp_path)
    assert saved["global_step"] == 2 and all(
        w.isfinite().all() for w in saved["state_dict"].values()
    )
    assert not holds_finished_run(tmp_path)
    corrdis.again("fit", tmp_path, "--trainer.max_steps", 2)
    assert not (tmp_path / "scores.json").exists()


@pytest.mark.parametrize(
    ("build", "rate", "steps", "sign"),
    [
        (Autoencoder, 1, 30, "weights have grown"),
        (VAE, 10, 2, "loss is"),
        (VAE, 0.01, 1, None),
        (lambda **given: VAE(likelihood="gaussian", noise_std=0.001, **given), 1e-3, 1, None),
    ],
)
def test_only_wrecked_weights_count_as_diverged(trained, build, rate, steps, sign):
    data = CorrelatedDataModule(str(trained / "data.npz"), resolution=8, batch_size=16)
    data.setup()
    torch.manual_seed(0)
    model = build(shape=data.shape)
    assert diagnose(model, data) is None
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for step in range(steps):
        optimizer.zero_grad()
        sum(model(data.batch(step)).values()).backward()
        optimizer.step()
    found = diagnose(model, data)
    assert sign in found if sign else found is None


def test_an_earlier_checkpoint_replaces_none_of_the_runs_results(corrdis, tmp_path):
    run, data = tmp_path / "run", own(write_data(tmp_path / "a.npz", 200))
    corrdis.fit(run, settings=data | SCORED | {"checkpoint.keep_every_n_steps": 1})
    before = {path.name: path.read_bytes() for path in [run / "scores.json", *run.glob("*/*.ckpt")]}
    early = ["--ckpt_path", str(run / "checkpoints/step-2.ckpt")]
    main(["test", *early])
    assert corrdis.record(run / "other-scores/step-2")["protocol"]["steps"] == 2
    assert (run / "scores.json").read_bytes() == before["scores.json"]
    main(["fit", *early, "--trainer.max_steps", "3", "--model.learning_rate", "1e-5"])
    assert corrdis.record(run)["protocol"]["steps"] == corrdis.saved(run)["global_step"] == 3
    kept = {path.name: path.read_bytes() for path in run.glob("replaced/run/**/*.*")}
    for name in "scores.json", "last.ckpt", "step-3.ckpt", "step-4.ckpt":
        assert kept[name] == before[name]


def test_two_runs_checkpoints_in_one_folder_keep_their_scores_apart(corrdis, tmp_path):
    data = own(write_data(tmp_path / "a.npz", 200)) | {"evaluation.independent": "false"}
    (shared := tmp_path / "downloads").mkdir()
    for seed in 0, 1:
        path = corrdis.fit(tmp_path / str(seed), settings=data | {"seed_everything": seed})
        shutil.copy(path, shared / f"seed{seed}.ckpt")
    for seed in 0, 1:
        main(["test", "--ckpt_path", str(shared / f"seed{seed}.ckpt")])
    folders = shared, *shared.glob("other-scores/*")
    assert [corrdis.record(folder)["protocol"]["seed"] for folder in folders] == [0, 1]


def test_a_tables_features_go_by_name_and_predict_spares_other_files(corrdis, tmp_path, capsys):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["u", "v", "w"])
    table.to_csv(tmp_path / "a.csv", index=False)
    table[["v", "u", "w"]].to_csv(other := tmp_path / "b.csv", index=False)
    model = load_model(corrdis.fit(tmp_path / "run", "vectors", own(tmp_path / "a.csv")))
    assert torch.equal(model.preprocess(table[["w", "v", "u"]]), model.preprocess(table.to_numpy()))
    with pytest.raises(CorrdisError, match="another order"):
        encode(model, other, tmp_path / "codes.npz")
    for command, flag, cause in ("test", "data.source", "order"), ("predict", "out", "--out"):
        with pytest.raises(SystemExit, match="2"):
            corrdis.again(command, tmp_path / "run", f"--{flag}", other)
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize(("dtype", "black", "white"), [("u2", 0, 4095), ("f4", -1, 1)])
def test_preprocess_keeps_the_black_and_white_of_training(corrdis, tmp_path, dtype, black, white):
    unit = np.random.default_rng(0).random((60, 8, 8))
    unit[0] = unit[0] / 30 + 0.6 * (black < 0)
    np.savez(tmp_path / "a.npz", images=(images := (black + unit * (white - black)).astype(dtype)))
    model = load_model(corrdis.fit(tmp_path / "run", settings=own(tmp_path / "a.npz")))
    np.testing.assert_allclose(model.preprocess(images[0])[0, 0], unit[0], atol=1 / 255)
