"""Training with a few labels: which rows, which latents, the teacher, and the whole."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from lightning_corrdis import models
from lightning_corrdis.datamodules import CorrelatedDataModule, PairedDataModule
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models.few_labels import Teacher, choose_latents

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pytorch_lightning")
PAIR = ["object_size", "azimuth"]


def scene(labelled, seed=0, cls=CorrelatedDataModule):
    return cls(pair=PAIR, resolution=8, batch_size=8, labelled=labelled, seed=seed)


def fit(model, data, steps, **options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "limit_val_batches": 0}
    trainer = Trainer(
        accelerator="cpu", max_steps=steps, logger=False, enable_checkpointing=False, **quiet
    )
    trainer.fit(model, datamodule=data, **options)
    return trainer


def correlated(rows, r, rng):
    return rng.multivariate_normal([0, 0], [[1, r], [r, 1]], rows)


def as_tensor(values):
    return torch.tensor(values, dtype=torch.float32)


@pytest.fixture(scope="module")
def partly_labelled(tmp_path_factory):
    """Vectors that mix two correlated factors and a third, of which half lack a label."""
    rng = np.random.default_rng(0)
    factors = np.c_[correlated(900, 0.8, rng), rng.normal(size=900)]
    mixing = rng.normal(size=(3, 8))
    labels = factors[:, :2].copy()
    labels[::4, 0] = labels[1::4, 1] = np.nan
    path, split = tmp_path_factory.mktemp("own") / "own.npz", np.arange(900) // 300
    np.savez(path, images=factors @ mixing, factors=labels, factor_names=["a", "b"], split=split)
    return lambda count: CorrelatedDataModule(str(path), ["a", "b"], None, labelled=count), mixing


def test_labels_follow_the_training_distribution_and_more_only_add_rows():
    data = scene(2_000)
    rows = data.labelled_rows
    assert len(set(rows.numbers)) == 2_000
    assert np.corrcoef(rows.targets.T)[0, 1] == pytest.approx(0.808, abs=0.03)
    truth = data.source.factors(rows.numbers)[:, [3, 5]]
    np.testing.assert_allclose(rows.mean + rows.scale * rows.targets, truth, atol=1e-5)
    assert scene(10).labelled_rows.numbers.tolist() == rows.numbers[:10].tolist()
    assert scene(10, seed=1).labelled_rows.numbers.tolist() != rows.numbers[:10].tolist()
    assert data.protocol["labelled"] == 2_000 and "labelled" not in scene(None).protocol


def test_a_batch_is_the_unlabelled_one_with_labelled_rows_beside_it():
    data = scene(10)
    data.setup()
    batch, rows = data.batch(3), data.labelled_rows
    assert batch.labels is None
    assert torch.equal(batch.images, data.load(data.rows(3)).images)
    known = data.source.images(rows.numbers)
    which = torch.cdist(batch.labelled_images.flatten(1), known.flatten(1)).argmin(1)
    assert torch.equal(batch.labelled_images, known[which])
    assert torch.equal(batch.labelled_targets, torch.from_numpy(rows.targets)[which])
    halves = [data.batch(3, rank, 2) for rank in (0, 1)]
    assert torch.equal(batch.labelled_images, torch.cat([half.labelled_images for half in halves]))


def test_only_training_rows_with_both_labels_are_used(partly_labelled):
    data, _ = partly_labelled
    assert set(data(150).labelled_rows.numbers) == {row for row in range(300) if row % 4 > 1}
    with pytest.raises(CorrdisError, match=r"--data\.labelled 150"):
        data(151).labelled_rows  # noqa: B018


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: scene(0), "labelled"),
        (lambda: CorrelatedDataModule(labelled=100), r"data\.pair"),
        (lambda: models.VAE((3, 8, 8), latents=1).check_data(scene(10)), "latents"),
    ],
)
def test_a_mistake_is_named(build, message):
    with pytest.raises(CorrdisError, match=message):
        build()


def test_a_latent_that_follows_the_factor_is_chosen_then_an_unused_one():
    first, second, other = np.random.default_rng(0).normal(size=(3, 400))
    rows = SimpleNamespace(names="ab", targets=np.c_[first, second], mean=[5, 6], scale=[2, 3])
    ties = choose_latents(as_tensor(np.c_[other, 0 * other, -first, 2 * other]), rows, 1)
    assert ties["a"] == {"latent": 2, "mean": 5, "scale": -2}
    assert ties["b"]["latent"] == 1


def test_the_teacher_is_scikit_learns_kernel_ridge_unmixed():
    rng = np.random.default_rng(0)
    y = correlated(16, 0.7, rng)
    y -= y.mean(0)
    x, new = (
        np.sin(y @ rng.normal(size=(2, 4))) + 0.1 * rng.normal(size=(16, 4)),
        rng.random((5, 4)),
    )
    teacher = Teacher([as_tensor(x)], as_tensor(y))
    left_out, guesses = np.empty((16, 2)), np.empty((5, 2))
    for f, gamma in enumerate(teacher.sharpness[:, 0].tolist()):
        fits = [KernelRidge(10.0**-power, kernel="rbf", gamma=gamma) for power in range(5)]
        tried = [cross_val_predict(each, x, y[:, f], cv=LeaveOneOut()) for each in fits]
        best = np.argmin([np.square(each - y[:, f]).sum() for each in tried])
        left_out[:, f], guesses[:, f] = tried[best], fits[best].fit(x, y[:, f]).predict(new)
    *mixing, offset = np.linalg.lstsq(np.c_[y, np.ones(16)], left_out)[0]
    expected = (guesses - offset) @ np.linalg.inv(mixing)
    np.testing.assert_allclose(teacher(as_tensor(new)), expected, atol=1e-3)


def test_the_teacher_does_not_predict_a_factor_through_its_partner():
    rng = np.random.default_rng(0)
    y, independent = correlated(500, 0.8, rng), correlated(2_000, 0, rng)
    x, new = (as_tensor(f + [0.5, 0.05] * rng.normal(size=f.shape)) for f in (y, independent))
    guesses = Teacher([x], as_tensor(y))(new).numpy()
    # The best regression of the noisy factor has slopes of 0.59 and 0.33.
    np.testing.assert_allclose(np.linalg.lstsq(independent, guesses)[0], np.eye(2), atol=0.15)


def test_a_teacher_of_noise_knows_that_it_is_useless():
    noise = as_tensor(np.random.default_rng(0).normal(size=(100, 6)))
    assert (Teacher([noise[:, :4]], noise[:, 4:]).r2 < 0.5).all()


def test_the_tied_latents_follow_their_factors_off_the_correlation(partly_labelled):
    data, mixing = partly_labelled
    torch.manual_seed(0)
    model = models.BetaVAE(shape=(8,), latents=4, learning_rate=3e-3)
    fit(model, data(30), 120)
    factors = np.random.default_rng(1).normal(size=(500, 3))
    codes = model.represent(factors @ mixing).detach().numpy()
    for truth, tie in zip(factors.T, model.provenance["supervised"].values(), strict=False):
        assert np.mean((tie["mean"] + tie["scale"] * codes[:, tie["latent"]] - truth) ** 2) < 0.15


@pytest.mark.parametrize("cls", [models.AdaGVAE, models.QLAE])
def test_a_run_resumes_exactly_and_its_loss_compiles(cls, tmp_path):
    def train(steps, **options):
        torch.manual_seed(0)
        model = cls(shape=(3, 8, 8), learning_rate=0.01)
        data = scene(20, cls=PairedDataModule if cls.paired else CorrelatedDataModule)
        return model, data, fit(model, data, steps, **options)

    train(2)[2].save_checkpoint(tmp_path / "half.ckpt")
    (whole, data, _), (resumed, *_) = train(4), train(4, ckpt_path=tmp_path / "half.ckpt")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert models.load_model(tmp_path / "half.ckpt").supervised == whole.supervised
    assert list(whole.supervised) == PAIR
    if cls is models.QLAE:
        compiled = torch.compile(whole, backend="eager", fullgraph=torch.__version__ >= "2.13")
        torch.testing.assert_close(compiled(data.batch(0)), whole(data.batch(0)))
        assert {"labels", "teacher"} <= set(whole(data.batch(0)))
