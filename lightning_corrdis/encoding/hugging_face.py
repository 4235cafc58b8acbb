"""A model from the Hugging Face Hub or a folder, with its own preprocessing and pooling."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from lightning_corrdis.encoding.loop import Encoder, as_image, one_line
from lightning_corrdis.errors import CorrdisError

_SAFELY = {"trust_remote_code": False}
_POOLINGS = {"mean_tokens": "mean", "cls_token": "first", "max_tokens": "max", "lasttoken": "last"}
_MOST_TOKENS = 512


class _Pooled(nn.Module):
    """One vector for each input: the model's pooled output, or a layer's over its places."""

    def __init__(self, model: Any, layer: int | None, pooling: str, unit: bool = False) -> None:
        super().__init__()
        self.model, self.layer, self.pooling, self.unit = model, layer, pooling, unit

    def forward(self, batch: Tensor) -> Tensor:
        """Pixels, or the tokens' ids and their mask along the second axis."""
        inputs = {"pixel_values": batch}
        if not batch.is_floating_point():
            inputs = {"input_ids": batch[:, 0], "attention_mask": batch[:, 1]}
        output = self.model(**inputs, output_hidden_states=self.layer is not None)
        if self.pooling == "own":
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        if self.layer is not None:
            if not -(count := len(output.hidden_states)) < self.layer < count:
                raise CorrdisError(f"there is no layer {self.layer}: give 0 to {count - 1}")
            states = output.hidden_states[self.layer]
        states = states.flatten(2).mT if states.ndim == 4 else states
        mask = inputs.get("attention_mask", torch.ones_like(states[..., 0]))[..., None].to(states)
        if self.pooling in ("first", "last"):
            at = (mask if self.pooling == "first" else mask.cumsum(1)).argmax(1, keepdim=True)
            pooled = states.take_along_dim(at, 1)[:, 0]
        elif self.pooling == "max":
            pooled = states.masked_fill(mask == 0, -torch.inf).amax(1)
        else:
            pooled = (states * mask).sum(1) / mask.sum(1)
        return normalize(pooled) if self.unit else pooled


def from_hugging_face(name: str, layer: int | None, text: bool) -> Encoder:
    """The encoder of pictures or of texts. Only safetensors are read, and no remote code is run."""
    with one_line("cannot import transformers", 'in the clone, run pip install ".[hf]"'):
        import transformers
    found = str(Path(name).expanduser()) if name.startswith("~") else name
    remedy = "give a model with safetensors, of a kind that transformers itself has"
    with one_line(f"cannot load hf:{name}", remedy):
        options: dict[str, Any] = {"use_safetensors": True, "output_loading_info": True}
        model, loading = transformers.AutoModel.from_pretrained(found, **options | _SAFELY)
    if lacking := [key for key in loading["missing_keys"] if "pooler" not in key]:
        raise CorrdisError(f"hf:{name} lacks weights, such as {lacking[0]}, which would be random")
    if loading["missing_keys"]:
        model.pooler = None
    model = getattr(model, "text_model" if text else "vision_model", model).float()
    model = model.get_encoder() if getattr(model.config, "is_encoder_decoder", False) else model
    if (model.main_input_name == "input_ids") != text:
        remedy = "leave out --text" if text else "give a table, and name its column with --text"
        raise CorrdisError(f"hf:{name} does not take {'text' if text else 'pictures'}: {remedy}")
    with one_line(f"cannot load the preprocessing of hf:{name}", "give a whole model"):
        if text:
            network, transform, how = _for_text(transformers, found, model, layer)
        else:
            has_pooler = layer is None and not loading["missing_keys"]
            network, transform, how = _for_pictures(transformers, found, model, layer, has_pooler)
    made_by = {"encoder": f"hf:{name}", "layer": layer, "transformers": transformers.__version__}
    return Encoder(network, transform, made_by | {"preprocessing": how})


def _for_pictures(
    transformers: Any, name: str, model: Any, layer: int | None, has_pooler: bool
) -> tuple[nn.Module, Any, str]:
    processor = transformers.AutoImageProcessor.from_pretrained(name, **_SAFELY)
    names = [key.rpartition(".")[2] for key in model.state_dict()]
    has_token = {"cls_token", "class_embedding"} & {*names}
    # Before the first layer, the class token has not seen the picture.
    pooling = "own" if has_pooler else "first" if has_token and layer != 0 else "mean"

    def transform(originals: list[Any]) -> Tensor:
        return processor([as_image(one, 3) for one in originals], return_tensors="pt").pixel_values

    how = f"the model's {type(processor).__name__}, and {_pooled(pooling)}"
    return _Pooled(model, layer, pooling), transform, how


def _for_text(
    transformers: Any, name: str, model: Any, layer: int | None
) -> tuple[nn.Module, Any, str]:
    """A model of sentence-transformers says how it pools. Any other gets the mean of its tokens."""

    def stored(file: str) -> Any:
        path = transformers.utils.cached_file(
            name, file, _raise_exceptions_for_missing_entries=False
        )
        return json.loads(Path(path).read_bytes()) if path else {}

    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **_SAFELY)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    steps = {step["type"].rpartition(".")[2]: step["path"] for step in stored("modules.json")}
    modes, most = ["mean_tokens"], min(tokenizer.model_max_length, _MOST_TOKENS)
    if "Pooling" in steps:
        config = stored(f"{steps['Pooling']}/config.json")
        modes = [k[13:] for k, used in config.items() if used and k.startswith("pooling_mode_")]
        most = stored("sentence_bert_config.json").get("max_seq_length") or most
    pooling = _POOLINGS.get(modes[0]) if len(modes) == 1 else None
    if not pooling or steps.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise CorrdisError(
            f"hf:{name} pools in a way that is not known here: encode with sentence-transformers, "
            "and give audit its codes"
        )

    pooling = "mean" if layer == 0 else pooling

    def transform(texts: list[str]) -> Tensor:
        tokens = tokenizer(
            texts, padding=True, truncation=True, max_length=most, return_tensors="pt"
        )
        return torch.stack([tokens.input_ids, tokens.attention_mask], 1)

    unit = "Normalize" in steps
    how = (
        f"the model's tokenizer, up to {most} tokens, and {_pooled(pooling)}"
        + ", normalised" * unit
    )
    return _Pooled(model, layer, pooling, unit), transform, how


def _pooled(pooling: str) -> str:
    said = {"own": "its own pooling", "first": "the first token", "last": "the last token"}
    return said.get(pooling, f"the {pooling} over all places")
