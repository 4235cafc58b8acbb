import numpy as np
import pytest
from PIL import Image

from lightning_corrdis.sources import open_source


@pytest.fixture
def pictures():
    """Twelve RGB images (12, 8, 8, 3) of noise."""
    return np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8)


@pytest.fixture
def folder(tmp_path, pictures):
    """The pictures as img0.png to img11.png."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for i, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"img{i}.png")
    return folder


@pytest.fixture
def opened(tmp_path):
    """Open a source, with a cache of its own."""
    return lambda path, side=8, **flags: open_source(path, side, cache=tmp_path / "cache", **flags)


@pytest.fixture
def pixels():
    """All of a source's images as integers (rows, side, side, channels) from 0 to 255."""

    def pixels(source):
        source.prepare()
        images = source.images(np.arange(len(source)))
        assert images.shape[1:] == source.shape
        return (images * 255).round().permute(0, 2, 3, 1).numpy().astype(int)

    return pixels
