"""Tiny models of random weights, saved in folders, against transformers' own calls."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image

from lightning_corrdis.commands import main
from lightning_corrdis.encoding import encode
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import read_codes

transformers = pytest.importorskip("transformers")
SMALL = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXTS = ["good", "a bad bad film", "good, a film", "bad"]


@pytest.fixture
def bert(tmp_path, monkeypatch):
    """Saves the folder `bert` and a table, and gives each text's hidden states, run alone."""
    monkeypatch.chdir(tmp_path)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "good", "bad", "film"]
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(words), intermediate_size=8, **SMALL)
    (model := transformers.BertModel(config).eval()).save_pretrained("bert")
    Path("bert/vocab.txt").write_text("\n".join(words))
    tokenizer = transformers.AutoTokenizer.from_pretrained("bert")
    pd.DataFrame({"Review": TEXTS, "mood": ["pos", "neg"] * 2}).to_csv("reviews.csv", index=False)
    with torch.no_grad():
        runs = [
            model(**tokenizer(t, return_tensors="pt"), output_hidden_states=True) for t in TEXTS
        ]
    return [torch.cat(run.hidden_states) for run in runs]


@pytest.mark.parametrize(("flags", "layer"), [([], -1), (["--layer", "1"], 1)])
def test_a_text_is_the_mean_of_its_tokens_without_the_padding(bert, flags, layer):
    main(["encode", "hf:bert", "reviews.csv", "--text", "review", "--out", "codes.npz", *flags])
    file = read_codes("codes.npz", partial=True)
    assert_allclose(file.codes, torch.stack([own[layer].mean(0) for own in bert]), atol=1e-5)
    assert file.labels.names == ("mood",)


def test_a_sentence_model_is_pooled_as_it_says(bert):
    steps = [{"type": f"models.{name}", "path": name} for name in ("Pooling", "Normalize")]
    Path("bert/modules.json").write_text(json.dumps(steps))
    Path("bert/Pooling").mkdir()
    Path("bert/Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    firsts = torch.stack([own[-1, 0] for own in bert])
    file = encode("hf:bert", "reviews.csv", "codes.npz", text="Review")
    assert_allclose(np.load(file)["codes"], firsts / firsts.norm(dim=1, keepdim=True), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "Review", "layer": 3}, "no layer 3: give 0 to 2"),
        ({"text": "body"}, "no column 'body'"),
        ({}, "name its column with --text"),
    ],
)
def test_a_mistake_is_named(bert, options, message):
    with pytest.raises(CorrdisError, match=message):
        encode("hf:bert", "reviews.csv", "codes.npz", **options)


def test_a_models_own_code_is_not_run(bert):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.C", "AutoModel": "mine.M"}}
    Path("bert/config.json").write_text(json.dumps(config))
    Path("bert/mine.py").write_text("open('ran', 'w')")
    with pytest.raises(CorrdisError, match="cannot load hf:bert"):
        encode("hf:bert", "reviews.csv", "codes.npz", text="Review")
    assert not Path("ran").exists()


def test_pictures_get_the_models_preprocessing_and_pooling(photos):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(image_size=8, patch_size=4, **SMALL)
    (model := transformers.Dinov2Model(config).eval()).save_pretrained("dino")
    processor = transformers.BitImageProcessor(size={"shortest_edge": 10}, crop_size=8)
    processor.save_pretrained("dino")
    pictures = [Image.open(f"photos/{row}.png") for row in range(12)]
    with torch.no_grad():
        expected = model(**processor(pictures, return_tensors="pt")).pooler_output
    assert_allclose(np.load(encode("hf:dino", "photos", "c.npz"))["codes"], expected, atol=1e-4)
    embedded = model.embeddings(processor(pictures, return_tensors="pt").pixel_values).mean(1)
    first = np.load(encode("hf:dino", "photos", "first.npz", layer=0))["codes"]
    assert_allclose(first, embedded.detach(), atol=1e-4)
