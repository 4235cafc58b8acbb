import pytest
import torch
from torch import nn
from torch.nn.functional import conv_transpose2d

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.networks import Decoder, Encoder, Upsample


@pytest.mark.parametrize("outputs", [1, 3, 8])
def test_upsample_equals_torchs_transposed_convolution(outputs):
    torch.manual_seed(0)
    layer = Upsample(5, outputs).double()
    images = torch.randn(2, 5, 3, 4, dtype=torch.float64, requires_grad=True)
    results = layer(images), conv_transpose2d(images, layer.weight, layer.bias, 2, 1)
    weights = torch.randn_like(results[1])
    ours, theirs = (torch.autograd.grad(r, (images, *layer.parameters()), weights) for r in results)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(ours, theirs)


def test_the_default_at_64_px_is_the_papers_network():
    def layers(network, kind):
        return [(m.out_channels, *m.kernel_size) for m in network.modules() if isinstance(m, kind)]

    assert layers(Encoder(), nn.Conv2d) == [(32, 4, 4), (32, 4, 4), (64, 2, 2), (64, 2, 2)]
    assert layers(Decoder(), nn.ConvTranspose2d) == [(64, 4, 4), (32, 4, 4), (32, 4, 4), (3, 4, 4)]
    assert not any(p.any() for name, p in Encoder().named_parameters() if name.endswith("bias"))


@pytest.mark.parametrize(
    "shape", [(1, 8, 8), (3, 28, 28), (1, 32, 32), (3, 128, 128), (3, 48, 64), (1, 8, 36), (7,)]
)
def test_other_sizes_come_back_in_their_shape(shape):
    means, _ = Encoder(shape, 5)(torch.rand(2, *shape)).chunk(2, -1)
    assert Decoder(shape, 5)(means).shape == (2, *shape)


def test_a_size_that_cannot_be_halved_twice_is_named():
    with pytest.raises(CorrdisError, match="30"):
        Encoder((3, 30, 32))
