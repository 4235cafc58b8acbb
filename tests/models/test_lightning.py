"""A model under a stock Trainer, with plain data loaders."""

from functools import partial

import pytest
import torch
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import nn
from torch.optim import SGD, lr_scheduler
from torch.overrides import TorchFunctionMode
from torch.utils.data import DataLoader, TensorDataset

from lightning_corrdis import models
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.models import CVAE, VAE, Autoencoder, BetaVAE, FactorVAE, load_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pytorch_lightning")
SHAPE = (1, 8, 8)
IMAGES = torch.rand(21, *SHAPE, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(21)


@pytest.fixture(autouse=True)
def _own_seed(monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    monkeypatch.setenv("PL_SEED_WORKERS", "0")
    torch.manual_seed(0)


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(c, ModelCheckpoint) for c in options.get("callbacks", ()))
    return Trainer(accelerator="cpu", enable_checkpointing=saves, **quiet | options)


def loader(*tensors, **options):
    return DataLoader(TensorDataset(*tensors or [IMAGES]), 10, **options)


def assert_same(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_the_seed_alone_decides_the_weights_whatever_the_batches_form_or_validation():
    def train(seed, *loaders):
        torch.manual_seed(0)
        model = BetaVAE(shape=SHAPE)
        seed_everything(seed, verbose=False)
        (fitted := trainer(max_epochs=3)).fit(model, *loaders)
        assert fitted.global_step == 9  # The last batch of each epoch has one row.
        return model

    plain = train(1, DataLoader(IMAGES.double().numpy(), 10, shuffle=True))
    assert_same(plain, train(1, loader(IMAGES, LABELS, shuffle=True), loader()))
    other = train(2, loader(shuffle=True))
    assert not torch.equal(plain.represent(IMAGES), other.represent(IMAGES))


@pytest.mark.parametrize("cls", [Autoencoder, VAE])
def test_validate_test_and_predict_agree_with_the_model(cls):
    model = cls(shape=SHAPE)
    codes = torch.cat(trainer().predict(model, loader(IMAGES, LABELS)))
    torch.testing.assert_close(codes, model(IMAGES))
    (validated,) = trainer().validate(model, loader(), verbose=False)
    (tested,) = trainer().test(model, loader(), verbose=False)
    if cls is VAE:
        key, expected = "kl", model.encode(IMAGES).kl().sum(-1).mean()
        assert validated["validation/loss"] == -validated["validation/elbo"]
    else:
        entropy = nn.functional.binary_cross_entropy(model.reconstruct(IMAGES), IMAGES)
        key, expected = "reconstruction", 64 * entropy
    assert validated[f"validation/{key}"] == pytest.approx(expected.item(), rel=1e-5)
    assert tested[f"test/{key}"] == pytest.approx(expected.item(), rel=1e-5)


def test_stock_callbacks_stop_and_save_and_the_checkpoint_loads_by_itself(tmp_path):
    best = ModelCheckpoint(tmp_path, monitor="validation/loss")
    stop = EarlyStopping("validation/loss", min_delta=1e9, patience=1)
    schedule = partial(lr_scheduler.StepLR, step_size=1)
    model = BetaVAE(2, shape=SHAPE, optimizer=SGD, lr_scheduler=schedule)
    trainer(max_epochs=9, callbacks=[best, stop]).fit(model, loader(), loader())
    assert model.provenance["steps"] == 6 and model.provenance["stopped_by_trainer"]
    loaded = load_model(best.best_model_path)
    assert (type(loaded), loaded.beta, loaded.provenance["optimizer"]) == (BetaVAE, 2, "SGD")
    assert f"step={loaded.provenance['steps']}" in best.best_model_path
    with pytest.raises(CorrdisError, match="SGD"):
        trainer(max_epochs=9).fit(loaded, loader(), ckpt_path=best.best_model_path)


@pytest.mark.parametrize("rate", [1e-3, 4e-3])
def test_a_schedule_survives_resuming_and_scales_with_a_changed_rate(tmp_path, rate):
    def fit(steps, learning_rate, **options):
        schedule = partial(lr_scheduler.LambdaLR, lr_lambda=lambda step: 0.5**step)
        model = FactorVAE(1, 4, 1e-5, shape=SHAPE, learning_rate=learning_rate, **own(schedule))
        (fitted := trainer(max_steps=steps)).fit(model, loader(), **options)
        return fitted

    def own(schedule):
        return {"optimizer": torch.optim.AdamW, "lr_scheduler": schedule}

    fit(3, 1e-3).save_checkpoint(tmp_path / "a.ckpt")
    groups = fit(5, rate, ckpt_path=tmp_path / "a.ckpt").optimizers[0].param_groups
    assert [group["lr"] for group in groups] == pytest.approx([rate / 32, 1e-5 / 32])


def test_reduce_on_plateau_steps_once_for_each_validation():
    def model():
        schedule = partial(lr_scheduler.ReduceLROnPlateau, patience=0, threshold=0.9, eps=0)
        return VAE(SHAPE, learning_rate=1e-3, lr_scheduler=schedule)

    fitted = trainer(max_steps=7, val_check_interval=2, check_val_every_n_epoch=None)
    fitted.fit(model(), loader(), loader())
    assert fitted.lr_scheduler_configs[0].scheduler.last_epoch == 3
    assert fitted.optimizers[0].param_groups[0]["lr"] == pytest.approx(1e-5)
    with pytest.raises(CorrdisError, match="val_check_interval"):
        trainer(max_steps=1).fit(model(), loader())


def test_without_strictness_one_method_starts_from_anothers_networks(tmp_path):
    (fitted := trainer(max_steps=1)).fit(first := BetaVAE(shape=SHAPE), loader())
    fitted.save_checkpoint(path := tmp_path / "a.ckpt")
    assert_same(first, BetaVAE.load_from_checkpoint(path, None, strict=False, weights_only=True))
    with pytest.warns(CorrdisWarning, match="discriminator"):
        second = FactorVAE.load_from_checkpoint(path, strict=False, discriminator_width=4)
    assert type(second) is FactorVAE
    assert_same(first.encoder, second.encoder)
    with pytest.raises(CorrdisError, match="BetaVAE"):
        load_model(path, prior="gaussian")


def test_a_regularizer_sees_the_labels_and_a_subclass_may_override_forward():
    seen = []

    class Supervised(VAE):
        def forward(self, batch, step=0):
            return super().forward(batch, step) | {"mean": batch.images.mean()}

        def regularizer(self, latents):
            seen.append(latents.labels)
            return {"kl": latents.kl}

    labels = torch.stack([LABELS, LABELS.where(LABELS > 3, torch.nan)], 1)
    trainer(max_epochs=1).fit(Supervised(SHAPE), loader(IMAGES, labels))
    torch.testing.assert_close(torch.cat(seen), labels, equal_nan=True)
    trainer(max_steps=1).fit(Supervised(SHAPE), loader())
    assert seen[-1] is None


def test_pairs_and_a_conditional_prior_train_from_tuples():
    paired = models.AdaGVAE(shape=SHAPE)
    trainer(max_steps=2).fit(paired, loader(IMAGES, IMAGES.flip(0)), loader(IMAGES, IMAGES))
    with pytest.raises(CorrdisError, match="AdaGVAE"):
        trainer(max_steps=1).fit(paired, loader())
    conditional = VAE(SHAPE, prior="conditional", context_size=3)
    trainer(max_steps=2).fit(conditional, loader(IMAGES, torch.eye(3)[LABELS % 3]))
    assert conditional.prior(torch.eye(3)).mean.any()
    with pytest.raises(CorrdisError, match="context_size"):
        trainer(max_steps=1).fit(conditional, loader(IMAGES, LABELS))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((IMAGES * 255).byte(), "0-255"),
        (IMAGES * 2 - 1, "gaussian"),
        (IMAGES.repeat(1, 1, 2, 2), "1, 8, 8"),
        (IMAGES[:, 0], "1, 8, 8"),
        ([{"image": image} for image in IMAGES], "dict"),
    ],
)
def test_bad_training_data_are_named(data, message):
    with pytest.raises(CorrdisError, match=message):
        trainer(max_steps=1).fit(VAE(SHAPE), DataLoader(data, 10))


def test_vectors_are_learned_in_their_own_units(tmp_path):
    scale = torch.tensor([1000.0, 0.01, 5.0])
    rows = torch.randn(200, 1) * scale + torch.tensor([5000.0, 0.0, -3.0])
    fitted = trainer(max_steps=60)
    fitted.fit(VAE((3,), latents=2, learning_rate=2e-3), DataLoader(rows, 50, shuffle=True))
    fitted.save_checkpoint(tmp_path / "a.ckpt")
    model = load_model(tmp_path / "a.ckpt")
    torch.testing.assert_close(model.x_scale.mean, rows.mean(0))
    assert ((model.reconstruct(model.preprocess(rows.numpy())) - rows).std(0) < scale / 4).all()


def test_normalised_images_train_under_the_gaussian_likelihood(tmp_path, recwarn):
    normalised = loader(IMAGES - 3)
    model = VAE(SHAPE, likelihood="gaussian", learning_rate=1e-3)
    (fitted := trainer(max_steps=9)).fit(model, normalised, normalised)
    fitted.save_checkpoint(tmp_path / "a.ckpt")
    model = load_model(tmp_path / "a.ckpt")
    assert model.reconstruct(IMAGES - 3).mean() < 0
    assert CorrdisWarning not in [warning.category for warning in recwarn]
    with pytest.raises(CorrdisError, match="0-255"):
        model(IMAGES * 255)
    with pytest.raises(CorrdisError):
        model.preprocess(IMAGES)


def test_a_checkpoint_knows_the_shape_that_a_users_networks_trained_on(tmp_path):
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    own = {"encoder": encoder, "decoder": nn.Sequential(nn.Linear(10, 64), nn.Unflatten(1, SHAPE))}
    (fitted := trainer(max_steps=1)).fit(Autoencoder(**own), loader())
    fitted.save_checkpoint(tmp_path / "a.ckpt")
    model = load_model(tmp_path / "a.ckpt", **own)
    assert model.preprocess(torch.rand(20, 30, 3)).shape == (1, *SHAPE)
    with pytest.raises(CorrdisError, match="1, 8, 8"):
        model(torch.rand(2, 8, 8, 1))


def test_a_cvae_trains_validates_and_predicts_on_plain_loaders():
    x = torch.randn(21, 2)
    y = 100 + x.sum(1)
    model = CVAE((2,), (1,), hidden=(8,), likelihood="gaussian", baseline_steps=2)
    with pytest.raises(CorrdisError, match="validation_loader"):
        trainer(max_steps=1).fit(model, loader(x, y))
    with pytest.raises(CorrdisError, match="likelihood"):
        trainer(max_steps=1).fit(CVAE((2,), (1,)), loader(x, y.sigmoid()), loader(x, y))
    (fitted := trainer(max_epochs=2)).fit(model, loader(x, y), loader(x, y))
    scores = fitted.callback_metrics
    parts = scores["validation/reconstruction"] + scores["validation/complexity"]
    torch.testing.assert_close(scores["validation/loss"], parts)
    assert abs(torch.cat(trainer().predict(model, loader(x))).mean() - 100) < 2


class Reads(TorchFunctionMode):
    """Counts the reads of a tensor's values, for each of which a GPU would have to wait."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in ("item", "tolist", "numpy", "__bool__", "__float__")
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("cls", "arguments"),
    [
        (VAE, {"shape": SHAPE, "likelihood": "gaussian"}),
        (CVAE, {"x_shape": SHAPE, "y_shape": SHAPE, "hidden": (8,), "baseline_steps": 2}),
    ],
)
def test_only_the_first_training_step_reads_from_the_device(cls, arguments):
    counts = []

    class Watched(cls):
        def training_step(self, batch, batch_idx):
            with Reads() as reads:
                loss = super().training_step(batch, batch_idx)
            counts.append(reads.count)
            return loss

    trainer(max_steps=4).fit(Watched(**arguments), loader(IMAGES, IMAGES), loader(IMAGES, IMAGES))
    assert counts[0] and counts[1:] == [0, 0, 0]


class Wrapper(nn.Sequential):
    def forward(self, *arguments):
        return self[0](*arguments)


class Wrapped(SingleDeviceStrategy):
    """Lightning then redirects `forward` to the step as under DDP, but needs no processes."""

    def setup(self, trainer):
        super().setup(trainer)
        self.model = Wrapper(self.model)


def test_a_wrapped_model_compiles_one_graph_and_learns_the_same():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    def trained(compile):
        torch.manual_seed(0)
        model = VAE(SHAPE, compile=compile)
        trainer(strategy=Wrapped(), max_steps=2).fit(model, loader())
        return model.state_dict()

    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=backend):
        torch.testing.assert_close(trained(compile=True), trained(compile=False))
    assert len(graphs) == 1 or torch.__version__ < "2.13"  # An older one breaks the graph.
