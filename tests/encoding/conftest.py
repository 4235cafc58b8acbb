import sys

import numpy as np
import pytest
from PIL import Image

OWN = """
import torch
from torch import nn


def means(batch):
    return batch.mean((2, 3))


class Means(nn.Module):
    input_shape = (3, 8, 8)

    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout(0.9)

    def forward(self, batch):
        assert batch.view(len(batch), -1).shape[1] == 3 * 8 * 8
        return self.dropout(batch.mean((2, 3), keepdim=True))


instance = Means()
decorated = torch.no_grad()(means)


def factory(device="cpu"):
    return Means()


def sizes():
    return (lambda batch: batch), (lambda image: torch.tensor([image.height, image.width]))
"""


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """The colours of twelve plain pictures of several sizes, in the folder `photos`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "photos").mkdir()
    (tmp_path / "mine.py").write_text(OWN)
    colours = np.random.default_rng(0).integers(256, size=(12, 3))
    lines = ["file,bird,place,split"]
    for row, colour in enumerate(colours.tolist()):
        Image.new("RGB", (20 + row, 16), tuple(colour)).save(f"photos/{row}.png")
        place = "" if row == 4 else ("land", "water")[row // 2 % 2]
        lines.append(f"{row}.png,{('gull', 'wren')[row % 2]},{place},{row % 3}")
    (tmp_path / "photos/labels.csv").write_text("\n".join(lines))
    yield colours / 255
    sys.modules.pop("mine", None)
