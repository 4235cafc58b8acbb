"""Every model's loss maps over a stack of parameters, and gives what each model gives alone."""

import pytest
import torch
from torch.func import functional_call, stack_module_state, vmap

from lightning_corrdis import models
from lightning_corrdis.nn.batches import Batch, ConditionalBatch

SHAPE, STACK, ROWS = (3, 8, 8), 3, 6
SMALL = {"FactorVAE": {"discriminator_width": 16}}
CONDITIONAL = {"x_shape": (4,), "y_shape": (3,), "hidden": [8]}
AUTOENCODERS = {
    name: (cls, {"shape": SHAPE} | SMALL.get(name, {}))
    for name in models.__all__
    if isinstance(cls := getattr(models, name), type) and issubclass(cls, models.Autoencoder)
}


def past_baseline(**arguments):
    model = models.CVAE(**arguments)
    model.stage = 1
    return model


CASES = AUTOENCODERS | {
    "vectors": (models.BetaVAE, {"shape": (5,)}),
    "Gaussian likelihood": (models.BetaVAE, {"shape": SHAPE, "likelihood": "gaussian"}),
    "conditional prior": (models.VAE, {"shape": SHAPE, "prior": "conditional", "context_size": 2}),
    **{
        f"{prior} prior": (models.BetaVAE, {"shape": SHAPE, "prior": prior})
        for prior in ("gaussian", "mixture", "flow")
    },
    "CVAE's baseline": (models.CVAE, CONDITIONAL),
    "CVAE": (past_baseline, CONDITIONAL),
    "CVAE's families": (past_baseline, CONDITIONAL | {"posterior": "mixture", "prior": "flow"}),
}


def batch_for(model):
    if isinstance(model, models.CVAE):
        return ConditionalBatch(torch.rand(ROWS, 4), torch.rand(ROWS, 3).round())
    context = torch.rand(ROWS, 2) if getattr(model, "context_size", 0) else None
    return Batch(torch.rand(ROWS, *[2] * model.paired, *model.shape), context)


@pytest.mark.parametrize(("cls", "arguments"), CASES.values(), ids=CASES)
def test_a_stacked_model_has_the_losses_and_gradients_of_a_separate_one(cls, arguments):
    torch.manual_seed(0)
    separate = [cls(**arguments) for _ in range(STACK)]
    batches, step = [batch_for(model) for model in separate], torch.tensor(5)
    weights, buffers = stack_module_state(separate)
    parts = [torch.stack(each) for each in zip(*batches, strict=True) if each[0] is not None]

    def loss(weights, buffers, *parts):
        return functional_call(separate[0], (weights, buffers), (type(batches[0])(*parts), step))

    torch.manual_seed(1)
    stacked = vmap(loss, randomness="same")(weights, buffers, *parts)
    sum(stacked.values()).sum().backward()
    for index, (model, batch) in enumerate(zip(separate, batches, strict=True)):
        torch.manual_seed(1)
        terms = model(batch, step)
        sum(terms.values()).backward()
        close = {"rtol": 1e-3, "atol": 1e-2}
        torch.testing.assert_close({k: v[index] for k, v in stacked.items()}, terms, **close)
        ours = {k: v.grad[index] for k, v in weights.items() if v.grad is not None}
        theirs = {k: v.grad for k, v in model.named_parameters() if v.grad is not None}
        torch.testing.assert_close(ours, theirs, **close)
