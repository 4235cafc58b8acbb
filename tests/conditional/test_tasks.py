import gzip
import json

import h5py
import numpy as np
import pytest
import torch

from lightning_corrdis.commands import main
from lightning_corrdis.datamodules import ConditionalDataModule
from lightning_corrdis.datamodules.examples import hide
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models import load_model


def fit(folder, *flags, config="cvae"):
    quiet = ["--trainer.logger", "false", "--trainer.precision", "32"]
    main(
        [
            "fit",
            "--config",
            config,
            "--trainer.default_root_dir",
            *map(str, [folder, *quiet, *flags]),
        ]
    )
    scores = json.loads((folder / "scores.json").read_text())
    return load_model(folder / "checkpoints/last.ckpt"), scores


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
    model, record = fit(
        tmp_path / "run",
        *("--data.task", "arrays", "--data.source", tmp_path / "two.npz"),
        *("--model.likelihood", "gaussian", "--model.latents", 1, "--model.hidden", "[32,32]"),
        *("--model.baseline_steps", 200, "--model.learning_rate", 0.005),
        *("--model.prior", "mixture"),
        *("--trainer.max_steps", 1500, "--model.importance_samples", 100),
    )
    torch.manual_seed(0)
    y = model.sample([200, 800], 4000)[..., 0]
    np.testing.assert_allclose(((y - 1050).abs() < 20).float().mean(0), [0.2, 0.8], atol=0.08)
    np.testing.assert_allclose(((y - 950).abs() < 20).float().mean(0), [0.8, 0.2], atol=0.08)
    np.testing.assert_allclose(model.guess([200, 800])[:, 0], [970, 1030], atol=5)
    # The entropy of y given x, in its own units, is 0.50 for the mode and 3.03 for the noise.
    scores = record["scores"]
    assert 3.4 < scores["cvae/nll"] < 3.8 < 4.9 < scores["cvae/baseline_nll"]
    assert scores["cvae/nll"] < scores["cvae/negative_elbo"]
    assert (tmp_path / "run/figures/completions.png").exists()


def test_training_stops_early_at_its_best_weights_and_is_then_finished(tmp_path, capsys):
    flags = ["--model.validate_every", 5, "--model.patience", 2, "--model.hidden", "[16]"]
    flags += ["--model.learning_rate", 0.1, "--model.importance_samples", 4]
    model, record = fit(tmp_path, *flags, "--checkpoint.keep_every_n_steps", 5)
    steps = record["protocol"]["steps"]
    assert record["protocol"]["stopped_early"] and steps < 1000 and steps % 5 == 0
    best = load_model(tmp_path / f"checkpoints/step-{steps - 10}.ckpt")
    torch.testing.assert_close(model.state_dict(), best.state_dict(), rtol=0, atol=0)
    main(["fit", "--ckpt_path", str(tmp_path / "checkpoints/last.ckpt")])
    assert "It stopped early" in capsys.readouterr().out
    (tmp_path / "scores.json").unlink()
    main(["fit", "--ckpt_path", str(tmp_path / "checkpoints/last.ckpt")])
    assert json.loads((tmp_path / "scores.json").read_text()) == record
    main(["test", "--ckpt_path", str(tmp_path / "checkpoints/last.ckpt")])
    assert json.loads((tmp_path / "scores.json").read_text())["scores"] == record["scores"]


def test_an_untrained_cvae_gets_no_score(tmp_path, capsys):
    _, record = fit(tmp_path, "--trainer.max_steps", 2)
    assert list(record["scores"]) == ["cvae/baseline_nll"]


def test_images_are_generated_from_named_factors(tmp_path):
    arguments = {"source": "dsprites_rendered", "task": "generation", "resolution": 8}
    flags = [word for key, value in arguments.items() for word in (f"--data.{key}", value)]
    flags += [
        "--data.factors",
        "[scale,shape]",
        "--model.baseline_steps",
        1,
        "--model.hidden",
        "[8]",
    ]
    model, _ = fit(tmp_path, *flags, "--trainer.max_steps", 2, "--evaluation.test_rows", 20)
    data = ConditionalDataModule(**arguments, factors=["scale", "shape"])
    x = data.examples.condition(shape=2, scale=1)
    assert x.tolist() == [[0, 1, 0, 0, 0, 0, 0, 0, 1]]
    assert model.sample(x, 3).shape == (3, 1, 1, 8, 8)


def test_the_mnist_config_reads_idx_files_and_tests_on_their_test_set(tmp_path, mnist):
    (batch,) = ConditionalDataModule(str(tmp_path)).test_dataloader()
    found = (batch.y * 255).round().flatten(1).tolist()
    assert sorted(found) == sorted(mnist["t10k", 3].reshape(7, -1).tolist())
    flags = ["--data.source", tmp_path, "--model.baseline_steps", 1, "--trainer.max_steps", 2]
    flags += ["--model.importance_samples", 2, "--evaluation.figures", "false"]
    model, record = fit(tmp_path / "run", *flags, config="cvae_mnist")
    assert (model.latents, model.y_shape, record["protocol"]["test_rows"]) == (200, (1, 28, 28), 7)


def test_a_cut_or_missing_idx_file_is_named(tmp_path, mnist):
    path = tmp_path / "t10k-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(CorrdisError, match="t10k-images-idx3-ubyte is damaged"):
        ConditionalDataModule(str(tmp_path))
    path.unlink()
    with pytest.raises(CorrdisError, match="lacks t10k-images-idx3-ubyte"):
        ConditionalDataModule(str(tmp_path))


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
        ({"x": np.ones(20)}, "no array 'y'"),
        ({"x": np.ones(20), "y": np.ones(19)}, "'x' has 20 rows"),
        ({"x": np.ones(20), "y": np.r_[np.ones(19), np.nan]}, "row 19 of 'y' is not finite"),
        ({"x": np.ones(20), "y": np.array([{}] * 20)}, "pickled"),
        ({"x": np.ones(20), "y": np.array(["a"] * 20)}, "holds no numbers"),
        ({"x": np.ones(2), "y": np.ones(2)}, "add rows"),
        ({"x": np.ones(20), "y": np.arange(20)}, "add --model.likelihood gaussian"),
    ],
)
def test_bad_arrays_are_named(tmp_path, capsys, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(SystemExit):
        fit(tmp_path / "run", "--data.task", "arrays", "--data.source", tmp_path / "a.npz")
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
