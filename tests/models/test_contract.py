"""What the loss of every model promises, a user's subclass included."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.func import functional_call, stack_module_state, vmap

from lightning_corrdis import models
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.batches import Batch, ConditionalBatch

SHAPE, ROWS = (3, 8, 8), 6
SMALL = {"FactorVAE": {"discriminator_width": 16}}


def cvae(stage, **families):
    model = models.CVAE((4,), (3,), latents=2, hidden=[8], **families)
    model.stage = stage
    return model


AUTOENCODERS = {
    name: partial(cls, shape=SHAPE, **SMALL.get(name, {}))
    for name in models.__all__
    if isinstance(cls := getattr(models, name), type) and issubclass(cls, models.Autoencoder)
}
METHODS = AUTOENCODERS | {"CVAE's baseline": partial(cvae, 0), "CVAE": partial(cvae, 1)}
COVERED_BY_SUBCLASSES = ("Autoencoder", "VAE", "BetaVAE", "AdaGVAE")
VARIANTS = METHODS | {
    "vectors": partial(models.BetaVAE, shape=(5,)),
    "Gaussian likelihood": partial(models.BetaVAE, shape=SHAPE, likelihood="gaussian"),
    "CVAE's families": partial(cvae, 1, posterior="mixture", prior="flow"),
    **{
        f"{prior} prior": partial(models.VAE, (5,), 3, prior=prior, context_size=2)
        for prior in ("gaussian", "mixture", "flow", "conditional")
    },
}


def each(cases):
    return pytest.mark.parametrize("build", cases.values(), ids=cases)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def batch_for(model):
    if isinstance(model, models.CVAE):
        return ConditionalBatch(torch.rand(ROWS, 4), torch.rand(ROWS, 3).round())
    context = torch.rand(ROWS, 2) if getattr(model, "prior_name", "") == "conditional" else None
    labels = torch.randint(2, (ROWS, 2)).float() if model.needs_labels else None
    return Batch(torch.rand(ROWS, *[2] * model.paired, *model.shape), context, labels)


def terms_of(forward, batch):
    torch.manual_seed(1)
    return forward(batch, torch.tensor(5))


@each(AUTOENCODERS)
def test_forward_is_pure_and_reaches_every_parameter_also_in_bf16(build):
    model = build()
    batch, before = batch_for(model), {k: v.clone() for k, v in model.state_dict().items()}
    terms = terms_of(model, batch)
    assert terms == terms_of(model, batch)
    with torch.autocast("cpu", torch.bfloat16):
        reduced = terms_of(model, batch)
    torch.testing.assert_close(reduced, terms, rtol=0.05, atol=0.05)  # It compares types too.
    sum(reduced.values()).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@each({name: METHODS[name] for name in METHODS if name not in COVERED_BY_SUBCLASSES})
def test_forward_compiles_without_a_graph_break(build):
    torch.compiler.reset()
    model = build()
    batch, compiled = (
        batch_for(model),
        torch.compile(model, backend="eager", fullgraph=torch.__version__ >= "2.13"),
    )
    torch.testing.assert_close(terms_of(compiled, batch), terms_of(model, batch))


@each(VARIANTS)
def test_a_stacked_model_has_the_losses_and_gradients_of_a_separate_one(build):
    separate = [build(), build()]
    batches, step = [batch_for(model) for model in separate], torch.tensor(5)
    weights, buffers = stack_module_state(separate)
    fields = zip(batches[0]._fields, zip(*batches, strict=True), strict=True)
    parts = {name: torch.stack(part) for name, part in fields if part[0] is not None}

    def loss(weights, buffers, parts):
        return functional_call(separate[0], (weights, buffers), (type(batches[0])(**parts), step))

    torch.manual_seed(1)
    stacked = vmap(loss, randomness="same")(weights, buffers, parts)
    sum(stacked.values()).sum().backward()
    for index, (model, batch) in enumerate(zip(separate, batches, strict=True)):
        terms = terms_of(model, batch)
        sum(terms.values()).backward()
        close = {"rtol": 1e-3, "atol": 1e-2}
        torch.testing.assert_close({k: v[index] for k, v in stacked.items()}, terms, **close)
        ours = {k: v.grad[index] for k, v in weights.items() if v.grad is not None}
        theirs = {k: v.grad for k, v in model.named_parameters() if v.grad is not None}
        torch.testing.assert_close(ours, theirs, **close)


@each({name: build for name, build in AUTOENCODERS.items() if issubclass(build.func, models.VAE)})
def test_losses_stay_finite_at_extreme_log_variances(build):
    model = build()
    for logvar in -1e4, 1e4:
        nn.init.constant_(model.encoder.layers[-1].bias[model.latents :], logvar)
        loss = sum(terms_of(model, batch_for(model)).values())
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
    with pytest.raises(CorrdisError, match=r"\(4, 6\).* 20 "):
        models.VAE(encoder=whole, decoder=decoder)(Batch(images))


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        (models.BetaVAE, "beta", -1),
        (models.BetaVAE, "beta", float("nan")),
        (models.VAE, "latents", 0),
        (models.VAE, "learning_rate", 0),
        (models.VAE, "likelihood", "laplace"),
        (models.VAE, "prior", "uniform"),
        (models.VAE, "label_weight", -1),
        (models.HFSVAE, "latents", 1),
        (models.QLAE, "levels", 1),
        (models.CVAE, "hidden", ()),
        (models.CVAE, "patience", 0),
        (models.CVAE, "prior", "standard"),
        (models.CVAE, "posterior", "standard"),
        (models.DIPVAE, "variant", "iii"),
    ],
)
def test_a_bad_argument_is_named(cls, name, value):
    with pytest.raises(CorrdisError, match=name):
        cls(**{name: value})
