"""What every VAE promises, a user's subclass included."""

import pytest
import torch
from torch import nn

from lightning_corrdis import models
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.batches import Batch

SHAPE = (3, 8, 8)
CLASSES = [
    cls for cls in vars(models).values() if isinstance(cls, type) and issubclass(cls, models.VAE)
]


@pytest.fixture(params=CLASSES, ids=lambda cls: cls.__name__)
def model(request):
    torch.manual_seed(0)
    small = {"discriminator_width": 16} if request.param is models.FactorVAE else {}
    return request.param(shape=SHAPE, **small)


@pytest.fixture
def batch(model):
    return Batch(torch.rand(6, *[2] * model.paired, *SHAPE))


def terms_of(forward, batch):
    torch.manual_seed(1)
    return forward(batch, torch.tensor(5))


def test_forward_is_pure_and_reaches_every_parameter(model, batch):
    before = {name: value.clone() for name, value in model.state_dict().items()}
    terms = terms_of(model, batch)
    assert terms == terms_of(model, batch)
    assert {"reconstruction", "kl"} <= set(terms)
    sum(terms.values()).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_forward_compiles_without_a_graph_break(model, batch):
    torch.compiler.reset()
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    torch.testing.assert_close(terms_of(compiled, batch), terms_of(model, batch))


def test_in_bf16_the_losses_stay_fp32_and_close(model, batch):
    with torch.autocast("cpu", torch.bfloat16):
        terms = terms_of(model, batch)
    sum(terms.values()).backward()
    torch.testing.assert_close(terms, terms_of(model, batch), rtol=0.05, atol=0.05)
    assert all(p.grad.dtype == torch.float32 for p in model.parameters())


@pytest.mark.parametrize("logvar", [-1e4, 1e4])
def test_losses_stay_finite_at_extreme_log_variances(model, batch, logvar):
    nn.init.constant_(model.encoder.layers[-1].bias[model.latents :], logvar)
    loss = sum(terms_of(model, batch).values())
    loss.backward()
    assert loss.isfinite() and all(p.grad.isfinite().all() for p in model.parameters())


def test_a_users_networks_may_return_a_tuple_or_one_tensor():
    class Halves(nn.Linear):
        def forward(self, images):
            return super().forward(images.flatten(1)).chunk(2, -1)

    decoder = nn.Sequential(nn.Linear(3, 35), nn.Unflatten(1, (1, 5, 7)))
    images = torch.rand(4, 1, 5, 7)
    halves = Halves(35, 6)
    whole = nn.Sequential(nn.Flatten(), nn.Linear(35, 6))
    whole[1].load_state_dict(halves.state_dict())
    first, second = (models.VAE(latents=3, encoder=e, decoder=decoder) for e in (halves, whole))
    assert terms_of(first, Batch(images)) == terms_of(second, Batch(images))
    with pytest.raises(CorrdisError, match="return 10 means and 10 log-variances"):
        models.VAE(encoder=whole, decoder=decoder)(Batch(images))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.BetaVAE(-1), "beta is -1"),
        (lambda: models.VAE(latents=0), "latents is 0"),
        (lambda: models.VAE(learning_rate=0), "learning_rate is 0"),
        (lambda: models.VAE((3, 30, 30)), "multiple of 4"),
        (lambda: models.HFSVAE(latents=1), "pairs of latents"),
    ],
)
def test_a_bad_argument_is_named(build, message):
    with pytest.raises(CorrdisError, match=message):
        build()
