"""Networks so small that their checkpoints can be kept. The stored runs hold this code's hash."""

from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(64, 4)

    def forward(self, images):
        return self.linear(images.flatten(1))


class Decoder(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(2, 64), nn.Unflatten(1, (1, 8, 8)))
