"""A pretrained network of the timm library, with the preprocessing that it was published with."""

import textwrap
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version
from torch import Tensor

from lightning_corrdis.arrays import Array
from lightning_corrdis.encoding.embedder import RowEmbedder, as_image
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.resize import Framing
from lightning_corrdis.sources.base import Source

PREFIX = "timm:"

_OLDEST = "1.0.26"
"""Earlier releases unpickle some files of weights, which can run code."""
_INSTALL = 'in the folder of lightning-corrdis, run pip install ".[timm]"'
_CROP_MODES = {"stretch": "squash", "crop": "center"}


class TimmEmbedder(RowEmbedder):
    """The pooled features that a timm model gives to its classifier.

    Args:
        name: `timm:` and then a model's name, a repository on the Hugging Face Hub, or a folder.
        size: (height, width), if not the model's own.
        framing: Stretch each picture, or crop its largest centre, rather than timm's own crop.
    """

    def __init__(self, name: str, size: tuple[int, int] | None, framing: Framing | None) -> None:
        timm = _import_timm()
        self.name, self._version = name, timm.__version__
        self.module = model = _load(timm, name, size)
        config = timm.data.resolve_model_data_config(model)
        if size:
            config["input_size"] = (config["input_size"][0], *size)
        if framing:
            config |= {"crop_mode": _CROP_MODES[framing], "crop_pct": 1.0}
        self._config, self._model = config, model
        # Pictures stay uint8 until they are on the device, where a whole batch is normalised.
        self._transform = timm.data.create_transform(**config, normalize=False)

    def prepare(self, original: Array) -> Tensor:
        picture = self._transform(as_image(original, self._config["input_size"][0], self.name))
        return picture.permute(1, 2, 0)

    def embed(self, batch: Tensor) -> Tensor:
        mean, std = (torch.tensor(self._config[k], device=batch.device) for k in ("mean", "std"))
        # This leaves the channels last in memory, which is faster for convolutions.
        return self._model(batch.float().div_(255).sub_(mean).div_(std).permute(0, 3, 1, 2))

    def describe(self, source: Source) -> dict[str, Any]:
        config, published = self._config, self._model.pretrained_cfg
        (_, height, width), share = config["input_size"], config["crop_pct"]
        how = {"squash": "stretched", "border": "padded"}.get(config["crop_mode"], "cropped")
        kept = f", keeping the central {share:.1%} of each side" if share < 1 else ""
        return {
            "preprocessing": f"{how} to {height} x {width} px{kept}, and normalised, by timm",
            "model": ".".join(filter(None, (published["architecture"], published.get("tag")))),
            "timm": {"version": self._version, **config},
        }


def _import_timm() -> Any:
    try:
        import timm
    except Exception as error:  # A torchvision for another build of torch raises RuntimeError.
        if isinstance(error, ModuleNotFoundError) and error.name == "timm":
            raise CorrdisError(f"timm is not installed: {_INSTALL}") from error
        raise CorrdisError(
            f"timm cannot be imported ({_brief(error)}): install the torchvision that belongs to "
            f"torch {torch.__version__}, or install both anew"
        ) from error
    if Version(timm.__version__) < Version(_OLDEST):
        raise CorrdisError(f"timm is {timm.__version__}, but {_OLDEST} is needed: {_INSTALL}")
    return timm


def _load(timm: Any, name: str, size: tuple[int, int] | None) -> Any:
    """The model without its classifier.

    It is loaded with the classifier, since only then does timm insist on finding every weight.
    """
    model_name = _model_name(timm, name.removeprefix(PREFIX))
    try:
        model = timm.create_model(model_name, pretrained=True)
        if size and model.pretrained_cfg.get("fixed_input_size"):
            model = timm.create_model(model_name, pretrained=True, img_size=size)
    except Exception as error:  # From the network, the files, or the weights' names and shapes.
        remedy = "check the name, and that the Hugging Face Hub can be reached"
        if model_name.startswith("local-dir:"):
            remedy = "give a folder with timm's config.json, and a model.safetensors that fits it"
        raise CorrdisError(f"cannot load {name} ({_brief(error)}): {remedy}") from error
    if model.num_classes != model.pretrained_cfg["num_classes"]:
        raise CorrdisError(
            f"{name} has two values of num_classes in its config.json, so missing weights would "
            "stay random without a word: make them equal"
        )
    model.reset_classifier(0)
    return model.float()


def _model_name(timm: Any, name: str) -> str:
    """The name as timm takes it."""
    if name.startswith(("hf-hub:", "local-dir:")):
        return name
    if name and (folder := Path(name).expanduser()).is_dir():
        return f"local-dir:{folder}"
    if name.count("/") == 1 and name[0].isalnum() and not Path(name).parent.is_dir():
        return f"hf-hub:{name}"
    if not timm.is_model(name):
        raise CorrdisError(
            f"timm has no model {name!r}, and there is no such folder: give a name such as "
            "timm:resnet18.a1_in1k, or timm:hf-hub:OWNER/REPOSITORY, or a model's folder"
        )
    return name


def _brief(error: Exception) -> str:
    return textwrap.shorten(str(error), 240, placeholder=" ...") or type(error).__name__
