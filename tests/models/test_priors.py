import pytest
import torch
from torch.distributions import MultivariateNormal, kl_divergence

from lightning_corrdis import models
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.batches import Batch
from lightning_corrdis.nn.distributions import build_prior, divergence

SHAPE = (1, 8, 8)
LEARNED = ["gaussian", "mixture", "flow"]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_the_divergence_to_a_full_gaussian_is_exact_and_equals_its_sampled_form():
    posterior = models.Gaussian(torch.randn(1, 3), torch.randn(1, 3))
    prior = MultivariateNormal(torch.randn(3), scale_tril=torch.rand(3, 3).tril() + torch.eye(3))
    exact = kl_divergence(
        MultivariateNormal(posterior.mean, posterior.logvar.exp().diag_embed()), prior
    )
    z = posterior.sample(torch.randn(100_000, 3))
    torch.testing.assert_close(divergence(posterior, z, prior), exact)
    opaque = torch.distributions.Independent(prior, 0)
    torch.testing.assert_close(divergence(posterior, z, opaque).mean(), exact[0], rtol=0.02, atol=0)


@pytest.mark.parametrize("name", LEARNED)
def test_a_learned_prior_comes_to_hold_a_correlation(name):
    truth = MultivariateNormal(torch.zeros(2), torch.tensor([[1, 0.9], [0.9, 1]]))
    prior = build_prior(name, 2, 0)
    optimizer = torch.optim.Adam(prior.parameters(), 0.01 if name == "flow" else 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        (-prior(None).log_prob(truth.sample((256,))).mean()).backward()
        optimizer.step()
    z = truth.sample((5000,))
    # The best factorised prior is 0.83 nats from the truth.
    assert -0.02 < (truth.log_prob(z) - prior(None).log_prob(z)).mean() < 0.2


@pytest.mark.parametrize(
    ("cls", "name"),
    [(models.HFSVAE, "flow"), *((models.AdaGVAE, name) for name in [*LEARNED, "conditional"])],
)
def test_the_loss_trains_the_prior(cls, name):
    model = cls(shape=SHAPE, prior=name, context_size=3 * (name == "conditional"))
    leading = (6, 2) if model.paired else (6,)
    terms = model(
        Batch(torch.rand(*leading, *SHAPE), torch.rand(*leading, 3) if model.context_size else None)
    )
    terms["kl"].backward()
    assert any(p.grad.any() for p in model.learned_prior.parameters())


def test_only_the_prior_sees_the_observed_labels():
    model = models.VAE(SHAPE, prior="conditional", context_size=2)
    torch.nn.init.normal_(model.learned_prior.network[-1].weight)
    images, results = torch.rand(2, *SHAPE), []
    for labels in (torch.eye(2), torch.eye(2).flip(0)):
        torch.manual_seed(0)
        results.append(model(Batch(images, labels)))
    assert results[0]["reconstruction"] == results[1]["reconstruction"]
    assert results[0]["kl"] != results[1]["kl"]


@pytest.mark.parametrize(
    "cls", [models.BetaTCVAE, models.FactorVAE, models.DIPVAE, models.AnnealedVAE]
)
def test_a_loss_that_needs_the_standard_prior_refuses_another(cls):
    with pytest.raises(CorrdisError, match=f"{cls.__name__}.*flow"):
        cls(shape=SHAPE, prior="flow")
