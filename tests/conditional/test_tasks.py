"""A CVAE on each task, from its data to its scores."""

import gzip
import json

import h5py
import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

from lightning_corrdis.commands import main
from lightning_corrdis.datamodules import ConditionalDataModule
from lightning_corrdis.datamodules.examples import hide
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.models import CVAE, load_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pytorch_lightning")


def fit(folder, *flags, config="cvae"):
    flags = ["--trainer.default_root_dir", folder, "--trainer.logger", "false", *flags]
    main(["fit", "--config", config, "--trainer.precision", "32", *map(str, flags)])
    scores = json.loads((folder / "scores.json").read_text())
    return load_model(folder / "checkpoints/last.ckpt"), scores


def trained(data, steps, **arguments):
    torch.manual_seed(0)
    model = CVAE(**CVAE.arguments_for(data), **arguments)
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    trainer = Trainer(
        accelerator="cpu", max_steps=steps, enable_checkpointing=False, limit_val_batches=0, **quiet
    )
    trainer.fit(model, datamodule=data)
    return model


@pytest.fixture
def mnist(tmp_path):
    rng, arrays = np.random.default_rng(0), {}
    for part, count in (("train", 30), ("t10k", 7)):
        for kind, shape in (("images-idx3", (count, 28, 28)), ("labels-idx1", (count,))):
            values = arrays[part, len(shape)] = rng.integers(256 if shape[1:] else 10, size=shape)
            header = np.array([0x800 + len(shape), *shape], ">u4").tobytes()
            name = f"{part}-{kind}-ubyte"
            content = header + values.astype("u1").tobytes()
            if part == "train":
                name, content = f"{name}.gz", gzip.compress(content)
            (tmp_path / name).write_bytes(content)
    return arrays


def test_samples_cover_two_modes_in_their_shares_where_the_baseline_gives_their_mean(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.choice([200.0, 800.0], 4000)
    upper = rng.random(4000) < x / 1000
    np.savez(tmp_path / "two.npz", x=x, y=1000 + np.where(upper, 50, -50) + rng.normal(0, 5, 4000))
    data = ConditionalDataModule(str(tmp_path / "two.npz"), "arrays", batch_size=256, seed=0)
    sizes = {"latents": 1, "hidden": (32, 32), "baseline_steps": 60, "importance_samples": 50}
    model = trained(data, 500, likelihood="gaussian", prior="mixture", learning_rate=0.01, **sizes)
    torch.manual_seed(0)
    y = model.sample([200, 800], 4000)[..., 0]
    np.testing.assert_allclose(((y - 1050).abs() < 20).float().mean(0), [0.2, 0.8], atol=0.08)
    np.testing.assert_allclose(((y - 950).abs() < 20).float().mean(0), [0.8, 0.2], atol=0.08)
    np.testing.assert_allclose(model.guess([200, 800])[:, 0], [970, 1030], atol=5)
    # The entropy of y given x, in its own units, is 0.50 for the mode and 3.03 for the noise.
    scores = {k: v.mean() for k, v in model.measure(data.load(data.test_numbers())).items()}
    assert 3.4 < scores["cvae/nll"] < 3.8 < 4.9 < scores["cvae/baseline_nll"]
    assert scores["cvae/nll"] < scores["cvae/negative_elbo"]


def test_training_stops_early_at_its_best_weights_and_is_then_finished(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.arange(40), y=np.random.default_rng(0).random(40))
    flags = ["--data.task", "arrays", "--data.source", tmp_path / "a.npz", "--model.hidden", "[8]"]
    flags += ["--model.validate_every", 2, "--model.patience", 2, "--model.learning_rate", 0.1]
    flags += ["--model.importance_samples", 4, "--checkpoint.keep_every_n_steps", 2]
    model, record = fit(run := tmp_path / "run", *flags)
    steps = record["protocol"]["steps"]
    assert record["protocol"]["stopped_early"] and steps < 100 and steps % 2 == 0
    assert (run / "figures/completions.png").exists()
    best = load_model(run / f"checkpoints/step-{steps - 4}.ckpt")
    torch.testing.assert_close(model.state_dict(), best.state_dict(), rtol=0, atol=0)
    for command in "fit", "test":
        (run / "scores.json").unlink()
        main([command, "--ckpt_path", str(run / "checkpoints/last.ckpt")])
        again = json.loads((run / "scores.json").read_text())
        assert (again["scores"], again["protocol"]["steps"]) == (record["scores"], steps)


def test_a_cvae_whose_baseline_alone_has_trained_gets_no_score():
    data = ConditionalDataModule()
    with pytest.warns(CorrdisWarning, match="baseline_steps"):
        assert [*trained(data, 2, hidden=(8,)).measure(data.batch(0))] == ["cvae/baseline_nll"]


def test_images_are_generated_from_named_factors():
    data = ConditionalDataModule(
        "dsprites_rendered", "generation", factors=["scale", "shape"], resolution=8
    )
    x = data.examples.condition(shape=2, scale=1)
    assert x.tolist() == [[0, 1, 0, 0, 0, 0, 0, 0, 1]]
    assert trained(data, 2, baseline_steps=1, hidden=(8,)).sample(x, 3).shape == (3, 1, 1, 8, 8)


def test_the_mnist_config_reads_idx_files_and_tests_on_their_test_set(tmp_path, mnist):
    (batch,) = ConditionalDataModule(str(tmp_path)).test_dataloader()
    found = (batch.y * 255).round().flatten(1).tolist()
    assert sorted(found) == sorted(mnist["t10k", 3].reshape(7, -1).tolist())
    flags = ["--data.source", tmp_path, "--model.baseline_steps", 1, "--trainer.max_steps", 2]
    flags += ["--model.importance_samples", 2, "--model.hidden", "[8]"]
    model, record = fit(tmp_path / "run", *flags, config="cvae_mnist")
    assert (model.latents, model.y_shape, record["protocol"]["test_rows"]) == (200, (1, 28, 28), 7)
    assert (tmp_path / "run/figures/completions.png").exists()


def test_the_quadrants_are_pyros():
    shown = [(hide(torch.ones(2, 2), count) > 0).int().tolist() for count in (1, 2, 3)]
    assert shown == [[[0, 0], [1, 0]], [[1, 0], [1, 0]], [[1, 1], [1, 0]]]


def test_the_splits_are_disjoint_and_ignore_the_seed():
    first, second = ([r.numbers for r in ConditionalDataModule(seed=s).splits] for s in (0, 1))
    assert sorted(np.concatenate(first)) == list(range(1797))
    assert all(map(np.array_equal, first, second))


def test_an_h5_file_marks_its_own_test_rows(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(x=np.arange(20), y=np.zeros((20, 2, 3)), is_test=np.arange(20) < 4)
    (batch,) = ConditionalDataModule(str(tmp_path / "a.h5"), "arrays").test_dataloader()
    assert sorted(batch.x[:, 0].tolist()) == [0, 1, 2, 3] and batch.y.shape == (4, 2, 3)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones(20)}, "'y'"),
        ({"x": np.ones(20), "y": np.ones(19)}, "19"),
        ({"x": np.ones(20), "y": np.r_[np.ones(19), np.nan]}, "19"),
        ({"x": np.ones(20), "y": np.array([{}] * 20)}, "pickle"),
        ({"x": np.ones(20), "y": np.array(["a"] * 20)}, "'y'"),
        ({"x": np.ones(2), "y": np.ones(2)}, "held_out"),
        ({"x": np.ones(20), "y": np.arange(20)}, "--model.likelihood"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(CorrdisError, match=message):
        trained(ConditionalDataModule(str(tmp_path / "a.npz"), "arrays"), 1, hidden=(8,))
