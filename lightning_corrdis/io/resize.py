"""These names are in `io.pixels`."""

from lightning_corrdis.io.pixels import Framing, Size, cropped, resize, resize_weights, sides

__all__ = ["Framing", "Size", "cropped", "resize", "resize_weights", "sides"]
