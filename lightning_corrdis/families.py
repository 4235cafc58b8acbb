"""Families of distributions over a code, whose parameters a network gives."""

import zuko
from torch import nn


def zero_output(module: nn.Module) -> None:
    """Zero a network's last layer, which makes one of zuko's transforms the identity."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | zuko.nn.Linear)]
    for parameter in (layers[-1] if layers else module).parameters():
        nn.init.zeros_(parameter)
