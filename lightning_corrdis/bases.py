"""Lightning's base classes, for a `Trainer` from `pytorch_lightning` or from `lightning`.

The two packages hold the same code, but each takes only subclasses of its own classes. Callbacks
and datamodules work under both. A model does not, and derives from both so that it can say so.
"""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Callback", "LightningDataModule", "LightningModule"]


def _of_both(name: str) -> type:
    bases = [getattr(import_module("pytorch_lightning"), name)]
    with suppress(ImportError):
        bases.append(getattr(import_module("lightning.pytorch"), name))
    return type(name, tuple(bases), {"__module__": __name__}) if bases[1:] else bases[0]


if TYPE_CHECKING:
    from pytorch_lightning import Callback, LightningDataModule, LightningModule
else:
    Callback, LightningDataModule, LightningModule = map(_of_both, __all__)
