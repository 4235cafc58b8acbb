"""From what the user gives to an `Encoder`: a pretrained model, a checkpoint, or their own code."""

import inspect
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from packaging.version import Version
from torch import Tensor, nn

from lightning_corrdis.arrays import Array
from lightning_corrdis.encoding.hugging_face import from_hugging_face
from lightning_corrdis.encoding.loop import Encoder, as_image, one_line
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint
from lightning_corrdis.io.pixels import Framing, prepare_pictures
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.opening import open_source

Sides = tuple[int, int]
_OLDEST_TIMM = "1.0.26"
"""Earlier releases unpickle some files of weights, which can run code."""
_INSTALL_TIMM = 'in the folder of lightning-corrdis, run pip install ".[timm]"'
_THREADS = 8
_KINDS = (
    "give a run's checkpoints/last.ckpt, timm:NAME, hf:NAME, or the import path of a module or of "
    "a function that builds it, as in my_file.encoder"
)


def load_encoder(
    given: Any,
    size: Sides | None,
    framing: Framing | None,
    trust: bool,
    layer: int | None = None,
    text: bool = False,
) -> Encoder:
    """The encoder of a name, a path or an object. `encode` says which there are."""
    name = getattr(given, "__qualname__", type(given).__name__)
    if isinstance(given, str) and given.startswith("hf:"):
        if size or framing:
            raise CorrdisError(f"{given} prepares its input: leave out --resolution and --framing")
        return from_hugging_face(given.removeprefix("hf:"), layer, text)
    if text or layer is not None:
        raise CorrdisError("--text and --layer are for a model of Hugging Face: give hf:NAME")
    if isinstance(given, str | os.PathLike):
        if (name := os.fspath(given)).startswith("timm:"):
            return _from_timm(name.removeprefix("timm:"), size, framing)
        given = _named(name, trust)
    if _is_factory(given):
        with one_line(f"cannot build {name}", "name a function without arguments that returns it"):
            given = given()
    # Our models are told by their attributes, so that others need not wait for Lightning.
    ours = hasattr(given, "provenance") and hasattr(given, "training_step")
    return (_from_model if ours else _from_code)(name, given, size, framing)


def _named(name: str, trust: bool) -> Any:
    path = Path(name).expanduser()
    if path.suffix.lower() == ".ckpt":
        from lightning_corrdis.models import load_model

        return load_model(path, trust=trust)
    if path.exists() or not {".", ":"} & {*name}:
        raise CorrdisError(f"{name} does not say which network to run: {_KINDS}")
    with one_line(f"cannot import {name}", _KINDS):
        return resolve_name(name)


def _is_factory(given: Any) -> bool:
    """Whether it is a class, or a function that needs no argument."""
    if isinstance(given, type) or not callable(given) or isinstance(given, nn.Module):
        return isinstance(given, type)
    try:
        (signature := inspect.signature(given)).bind()
    except (TypeError, ValueError):
        return False
    # Torch's decorators and compiled functions take anything, and say no more than that.
    return all(found.kind != found.VAR_POSITIONAL for found in signature.parameters.values())


def _from_model(name: str, model: Any, size: Sides | None, framing: Framing | None) -> Encoder:
    """The codes that are scored, of input that is prepared just as in training."""
    if not hasattr(model, "represent"):
        raise CorrdisError(f"a {type(model).__name__} has no code of factors: give a VAE")
    shape, sides = model.shape, model.shape[1:] or None
    framed = model.provenance.get("data", {}).get("framing", "stretch")
    if size not in (None, sides) or framing not in (None, framed):
        raise CorrdisError(f"{name} keeps its training size: leave out --resolution and --framing")

    def open_as_trained(data: Any, **reading: Any) -> Source:
        reading.setdefault("legacy_columns", not sides and _has_legacy_columns(name))
        source = open_source(data, sides, framing=framed, **reading)
        model.check_features(source.feature_names)
        if source.shape != shape and not (sides and source.in_unit_range):
            raise CorrdisError(
                f"{name} takes rows of shape {shape}, but those of {source.name} have "
                f"{source.shape}: give data like those that it was trained on"
            )
        return source

    def transform(images: Tensor) -> Tensor:
        if images.shape[1:] == shape:
            return images
        return prepare_pictures(images, shape, framed, "channels_first", (0, 1))

    how = f"{_resized(sides, framed) if sides else 'standardised'}, as in training"
    made_by = {"encoder": name, "preprocessing": how, "model": type(model).__name__}
    return Encoder(model.represent, transform, made_by, open_as_trained)


def _has_legacy_columns(name: str) -> bool:
    """Whether a checkpoint chose a table's features as release 0.2 did."""
    is_file = name.lower().endswith(".ckpt")
    config = read_checkpoint(Path(name).expanduser())[KEY].get("config") if is_file else None
    return bool(config and config["data"].get("init_args", {}).get("legacy_columns", True))


def _from_code(name: str, given: Any, size: Sides | None, framing: Framing | None) -> Encoder:
    """A module or a function, with its own transform of PIL images if it has one."""
    is_pair = isinstance(given, tuple) and len(given) == 2
    network, own = given if is_pair else (given, getattr(given, "transform", None))
    if not callable(network):
        raise CorrdisError(f"{name} gives a {type(network).__name__}, not an encoder: {_KINDS}")
    if own and (size or framing):
        raise CorrdisError(f"{name} has a transform: leave out --resolution and --framing")
    channels, wanted = _input_shape(name, getattr(network, "__self__", network))
    if not (size := size or wanted) and framing:
        raise CorrdisError("--framing needs a size to bring the pictures to: give --resolution")

    def prepare(original: Array) -> Tensor:
        if own:
            with one_line(f"the transform of {name} failed on a PIL image", "mend it"):
                return torch.as_tensor(own(as_image(original, channels or 3)))
        if original.ndim == 1:
            return torch.tensor(original, dtype=torch.float32)
        if original.dtype != "uint8" and size in (None, original.shape[:2]):
            return torch.tensor(original, dtype=torch.float32).permute(2, 0, 1)
        shape = (channels or original.shape[-1], *(size or original.shape[:2]))
        image = as_image(original, shape[0])
        return prepare_pictures(image, shape, framing or "stretch", levels=(0, 255))[0]

    def transform(originals: list[Array]) -> Tensor:
        inputs = list(map(prepare, originals))
        with one_line("the pictures differ in size", "give --resolution, or a transform to resize"):
            return torch.stack(inputs).contiguous()

    how = "the encoder's own transform" if own else _resized(size, framing) if size else "none"
    return Encoder(network, transform, {"encoder": name, "preprocessing": how})


def _input_shape(name: str, network: Any) -> tuple[int | None, Sides | None]:
    """The channels and the size of `input_shape`; or else the first convolution's channels."""
    match getattr(network, "input_shape", None):
        case (1 | 3 as channels, int(height), int(width)) if min(height, width) > 0:
            return channels, (height, width)
        case None | (_,) | int():
            layers = network.modules() if isinstance(network, nn.Module) else ()
            first = next((m.in_channels for m in layers if isinstance(m, nn.Conv2d)), None)
            return first if first in (1, 3) else None, None
        case other:
            raise CorrdisError(f"{name} has the input_shape {other}: give (1 or 3, height, width)")


def _resized(size: Sides, framing: Framing | None) -> str:
    return f"{'cropped' if framing == 'crop' else 'stretched'} to {size[0]} x {size[1]} px"


def _from_timm(name: str, size: Sides | None, framing: Framing | None) -> Encoder:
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


def _timm_model(timm: Any, name: str, size: Sides | None) -> Any:
    """It is loaded with its classifier, since only then does timm insist on every weight."""
    found, path = name, Path(name).expanduser()
    if name and path.is_dir():
        found = f"local-dir:{path}"
    elif name.count("/") == 1 and ":" not in name and not path.parent.is_dir():
        found = f"hf-hub:{name}"
    elif not (name.startswith(("hf-hub:", "local-dir:")) or timm.is_model(name)):
        raise CorrdisError(f"{name!r} is no folder and no model of timm: try resnet18.a1_in1k")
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
