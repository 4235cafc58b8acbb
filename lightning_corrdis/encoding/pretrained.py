"""Encoders that another library builds from a name, with the preprocessing that was published."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version
from torch import Tensor

from lightning_corrdis.arrays import Array
from lightning_corrdis.encoding.encoder import Encoder, as_image, one_line
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.resize import Framing

_OLDEST_TIMM = "1.0.26"
"""Earlier releases unpickle some files of weights, which can run code."""
_INSTALL_TIMM = 'in the folder of lightning-corrdis, run pip install ".[timm]"'
_EXAMPLE = "timm:resnet18.a1_in1k"
_THREADS = 8


def pretrained(name: str, size: tuple[int, int] | None, framing: Framing | None) -> Encoder | None:
    """The encoder that `LIBRARY:NAME` stands for, or `None` if it names no such library."""
    match name.split(":", 1):
        case "timm", model:
            return _from_timm(model, size, framing)
    return None


def _from_timm(name: str, size: tuple[int, int] | None, framing: Framing | None) -> Encoder:
    """The pooled features that a timm model gives to its classifier."""
    with one_line("cannot import timm", _INSTALL_TIMM):
        import timm
    if Version(timm.__version__) < Version(_OLDEST_TIMM):
        raise CorrdisError(f"timm is {timm.__version__}, not yet {_OLDEST_TIMM}: {_INSTALL_TIMM}")
    model = _timm_model(timm, name, size)
    config = timm.data.resolve_model_data_config(model)
    channels, *sides = config["input_size"]
    config["input_size"] = (channels, *(size or sides))
    if framing:
        config |= {"crop_mode": "center" if framing == "crop" else "squash", "crop_pct": 1.0}
    prepare = timm.data.create_transform(**config)

    def transform(originals: list[Array]) -> Tensor:
        with ThreadPoolExecutor(_THREADS) as pool:
            pictures = list(pool.map(prepare, (as_image(one, channels) for one in originals)))
        return torch.stack(pictures).contiguous(memory_format=torch.channels_last)

    (height, width), share, published = size or sides, config["crop_pct"], model.pretrained_cfg
    how = {"squash": "stretched", "border": "padded"}.get(config["crop_mode"], "cropped")
    kept = f", keeping the central {share:.1%} of each side" if share < 1 else ""
    made_by = {
        "encoder": f"timm:{name}",
        "preprocessing": f"{how} to {height} x {width} px{kept}, and normalised, by timm",
        "model": ".".join(filter(None, (published["architecture"], published.get("tag")))),
        "timm": {"version": timm.__version__, **config},
    }
    return Encoder(model, transform, made_by)


def _timm_model(timm: Any, name: str, size: tuple[int, int] | None) -> Any:
    """It is loaded with its classifier, since only then does timm insist on every weight."""
    found, path = name, Path(name).expanduser()
    if name and path.is_dir():
        found = f"local-dir:{path}"
    elif name.count("/") == 1 and ":" not in name and not path.parent.is_dir():
        found = f"hf-hub:{name}"
    elif not (name.startswith(("hf-hub:", "local-dir:")) or timm.is_model(name)):
        raise CorrdisError(f"timm has no model {name!r}, nor is it a folder: try {_EXAMPLE}")
    remedy = "give a model that the Hugging Face Hub serves, or a config.json and its weights"
    with one_line(f"cannot load timm:{name}", remedy):
        model = timm.create_model(found, pretrained=True)
        if size and model.pretrained_cfg.get("fixed_input_size"):
            model = timm.create_model(found, pretrained=True, img_size=size)
    if model.num_classes != model.pretrained_cfg["num_classes"]:
        raise CorrdisError(
            f"timm:{name} has two values of num_classes in its config.json, so missing weights "
            "would stay random without a word: make them equal"
        )
    model.reset_classifier(0)
    return model.float()
