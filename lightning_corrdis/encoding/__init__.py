"""Turn pictures into a codes file, with one of our models, one of timm's, or your own encoder."""

from lightning_corrdis.encoding.export import EncodedFile, encode
from lightning_corrdis.encoding.two_backgrounds import RandomFeatures

__all__ = ["EncodedFile", "RandomFeatures", "encode"]
