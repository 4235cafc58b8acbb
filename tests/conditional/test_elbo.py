"""The ELBO and the likelihood, with each family as prior and as posterior."""

import pytest
import torch
from torch import nn
from torch.distributions import MultivariateNormal

from lightning_corrdis.datamodules.examples import hide
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models import CVAE
from lightning_corrdis.nn.batches import ConditionalBatch
from lightning_corrdis.nn.distributions import Family, sample_code

FAMILIES = ["gaussian", "mixture", "flow"]
combinations = pytest.mark.parametrize(
    ("posterior", "prior"),
    [("gaussian", "gaussian"), ("gaussian", "mixture"), ("mixture", "flow"), ("flow", "gaussian")],
)
W = torch.tensor([[0.8, 0.0], [0.4, -0.6], [0.2, 0.6]])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class LinearGenerator(nn.Module):
    """y = Wz + x + standard normal noise."""

    def forward(self, z, x):
        return torch.cat([z @ W.T + x, torch.zeros_like(x)], 1)


def disturbed(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return module


def linear_model(**chosen):
    generator = LinearGenerator()
    model = CVAE((3,), (3,), False, 2, (8,), "gaussian", generator=generator, **chosen)
    model.stage = 1
    return disturbed(model)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_familys_density_integrates_to_one_and_describes_its_draws(name):
    with torch.no_grad():
        code = disturbed(Family(name, 2, 4))(2 * torch.randn(1, 4))
        grid = torch.cartesian_prod(*[torch.linspace(-15, 15, 201)] * 2)
        mass = code.log_prob(grid[:, None]).exp() * 0.15**2
        z = sample_code(code, torch.randn(20_000, 1, 2))[:, 0]
    assert mass.sum().item() == pytest.approx(1, abs=0.01)
    for moment in (torch.tanh, torch.cos):
        torch.testing.assert_close(
            moment(z).mean(0), (mass * moment(grid)).sum(0), atol=0.02, rtol=0
        )


@combinations
def test_the_three_groupings_agree_in_expectation(posterior, prior):
    model, (x, y) = linear_model(posterior=posterior, prior=prior), torch.randn(2, 2, 3)
    with torch.no_grad():
        terms = model.elbo_terms(x, y, torch.randn(10_000, 2, 2))
    first = terms["reconstruction"] + terms["complexity"]
    for other in (("prior_term", "volume_correction"), ("energy", "negative_entropy")):
        torch.testing.assert_close(sum(terms[name] for name in other), first, atol=0.06, rtol=0)


@pytest.mark.parametrize("posterior", FAMILIES)
def test_importance_sampling_reaches_the_linear_gaussian_closed_form(posterior):
    model, (x, y) = linear_model(posterior=posterior), torch.randn(2, 3, 3)
    with torch.no_grad():
        mean, logvar = model.prior(x).gaussian
        spread = W @ logvar.exp().diag_embed() @ W.T + torch.eye(3)
        exact = MultivariateNormal(mean @ W.T + x, spread).log_prob(y)
        terms = model.elbo_terms(x, y, torch.randn(2000, 3, 2))
    torch.testing.assert_close(model.log_prob(x, y, 20_000), exact, atol=0.05, rtol=0)
    assert (-terms["reconstruction"] - terms["complexity"] < exact - 0.05).all()


def test_importance_sampling_works_in_bounded_pieces():
    model, (x, y) = linear_model(), torch.randn(2, 3, 3)
    wide, sizes = linear_model(components=500), []  # Memory is planned for that many components.
    wide.load_state_dict(model.state_dict())
    wide.networks["generator"].register_forward_pre_hook(lambda _, z: sizes.append(len(z[0])))
    torch.testing.assert_close(
        *(m.log_prob(x, y, 20_000) for m in (wide, model)), atol=0.06, rtol=0
    )
    assert max(sizes) < 2_000 and sum(sizes) == 60_000


@combinations
def test_the_loss_reaches_every_network_but_the_baseline(posterior, prior):
    model = disturbed(CVAE((3,), (2,), hidden=(8,), latents=3, posterior=posterior, prior=prior))
    model.stage = 1
    with torch.autocast("cpu", torch.bfloat16):
        terms = model(ConditionalBatch(torch.randn(16, 3), torch.rand(16, 2)))
    sum(terms.values()).backward()
    assert all(term.dtype == torch.float32 for term in terms.values())
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.networks.parameters())
    assert all(p.grad is None for p in model.baseline.parameters())


@pytest.mark.parametrize("stage", [0, 1])
def test_revealed_pixels_add_no_loss_and_no_gradient(stage):
    model, y = CVAE((1, 4, 4), (1, 4, 4), masked=True, hidden=(8,)), torch.rand(3, 1, 4, 4)
    model.stage, x, outputs = stage, hide(y, 2), []
    scored = model.networks["generator"] if stage else model.baseline
    scored.register_forward_hook(lambda *call: outputs.append(call[-1]))
    torch.manual_seed(0)
    terms = model(ConditionalBatch(x, y))
    (gradient,) = torch.autograd.grad(sum(terms.values()), outputs[0])
    assert torch.equal(gradient.view_as(y) != 0, x < 0)
    torch.manual_seed(0)
    assert model(ConditionalBatch(x, y.where(x < 0, torch.nan))) == terms


def test_prediction_never_reads_y():
    model, y = CVAE((1, 4, 4), (1, 4, 4), masked=True, hidden=(8,)), torch.rand(3, 1, 4, 4)
    model.networks["recognition"].forward = lambda *_: pytest.fail("the recognition network ran")
    other = y.clone()
    other[..., 2:] = 1 - y[..., 2:]
    draws = []
    for images in (y, other):
        torch.manual_seed(0)
        draws.append(model.sample(hide(images, 2), 4, means=True))
    assert torch.equal(*draws) and draws[0].shape == (4, 3, 1, 4, 4)
    assert torch.equal(draws[0][0, ..., :2], y[..., :2])


def test_a_wrong_shape_is_named():
    with pytest.raises(CorrdisError, match=r"\(3,\)"):
        linear_model().sample(torch.zeros(3))
