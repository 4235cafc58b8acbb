"""Networks that train against a model, in its one step and with its one optimiser."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, softplus


class Adversary(nn.Module):
    """Subclass it, write `forward`, and make it an attribute of a model.

    A regularizer then returns two terms: the model's from `frozen`, and the adversary's own from
    `detached`. So neither term moves the other's network.

    Args:
        learning_rate: That of its own parameter group, in which Adam's betas are (0.5, 0.9).
    """

    def __init__(self, learning_rate: float = 1e-4) -> None:
        super().__init__()
        self.learning_rate = learning_rate

    def frozen(self, *inputs: Tensor) -> Any:
        """Its output, through which a gradient reaches the inputs alone."""
        weights = {name: values.detach() for name, values in self.named_parameters()}
        return torch.func.functional_call(self, weights, inputs)

    def detached(self, *inputs: Tensor) -> Any:
        """Its output, through which a gradient reaches its own weights alone."""
        return self(*(values.detach() for values in inputs))


class Discriminator(Adversary):
    """Dense layers that tell true rows from shuffled ones.

    Args:
        inputs: The width of a row.
        width: The size of the hidden layers.
        depth: Their number.
        learning_rate: As in `Adversary`.
    """

    def __init__(
        self, inputs: int, width: int, depth: int = 6, learning_rate: float = 1e-4
    ) -> None:
        super().__init__(learning_rate)
        sizes = itertools.pairwise([inputs, *[width] * depth, 2])
        self.layers = nn.ModuleList(itertools.starmap(nn.Linear, sizes))
        for name, parameter in self.named_parameters():
            (nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_uniform_)(parameter)

    def forward(self, rows: Tensor) -> Tensor:
        """The log-odds (batch) that each row is a true one."""
        for depth, layer in enumerate(self.layers):
            rows = layer(leaky_relu(rows, 0.2) if depth else rows)
        return rows[:, 0] - rows[:, 1]

    def contest(self, true: Tensor, shuffled: Tensor) -> tuple[Tensor, Tensor]:
        """Its estimate of KL(true ‖ shuffled), for the model to lower, and its own loss."""
        of_true, of_shuffled = self.detached(torch.cat([true, shuffled])).chunk(2)
        loss = (softplus(-of_true).mean() + softplus(of_shuffled).mean()) / 2
        return self.frozen(true).mean(), loss
