import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image

from lightning_corrdis.encoding import encode
from lightning_corrdis.errors import CorrdisError


@pytest.fixture
def timm():
    return pytest.importorskip("timm")


@pytest.fixture
def pictures(photos):
    """The twelve pictures, with some detail that a wrong crop or resize would change."""
    rng = np.random.default_rng(0)
    for row in range(12):
        Image.fromarray(rng.integers(256, size=(30, 24 + 2 * row, 3), dtype=np.uint8)).save(
            f"photos/{row}.png"
        )
    return [Image.open(f"photos/{row}.png").convert("RGB") for row in range(12)]


def saved(timm, architecture, classes=1000):
    """Save a model of random weights in the folder `model`."""
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=classes)
    save_for_hf(model, "model", safe_serialization=True)


def as_timm_documents(timm, name, pictures, **options):
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | options)
    with torch.no_grad():
        return model(torch.stack([transform(picture) for picture in pictures]))


@pytest.mark.parametrize(("architecture", "classes"), [("test_resnet", 1000), ("test_vit", 0)])
def test_a_folder_gives_the_features_that_timm_documents(timm, pictures, architecture, classes):
    saved(timm, architecture, classes)
    file = encode("timm:model", "photos", "codes.npz", batch_size=5)
    expected = as_timm_documents(timm, "local-dir:model", pictures)
    assert_allclose(np.load(file)["codes"], expected, atol=1e-4)
    assert {"input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode"} < {
        *file.made_by["timm"]
    }


def test_the_size_and_the_framing_can_be_chosen(timm, pictures):
    saved(timm, "test_resnet")
    file = encode("timm:model", "photos", "codes.npz", resolution=(32, 48), framing="stretch")
    whole = {"input_size": (3, 32, 48), "crop_pct": 1.0, "crop_mode": "squash"}
    expected = as_timm_documents(timm, "local-dir:model", pictures, **whole)
    assert_allclose(np.load(file)["codes"], expected, atol=1e-4)
    saved(timm, "test_vit")
    assert encode("timm:model", "photos", "codes.npz", resolution=32).shape == (12, 64)


@pytest.mark.parametrize("model_args", [{}, {"num_classes": 0}])
def test_no_layer_stays_random(timm, photos, model_args):
    from safetensors.torch import load_file, save_file

    saved(timm, "test_resnet")
    weights = load_file("model/model.safetensors")
    save_file({k: v for k, v in weights.items() if "layer2" not in k}, "model/model.safetensors")
    config = Path("model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_args": model_args}))
    with pytest.raises(CorrdisError, match=r"layer2|num_classes"):
        encode("timm:model", "photos", "codes.npz")


def test_pickled_objects_are_refused(timm, photos):
    saved(timm, "test_resnet")
    Path("model/model.safetensors").unlink()
    torch.save({"weights": SimpleNamespace()}, "model/pytorch_model.bin")
    with pytest.raises(CorrdisError, match=r"cannot load timm:model .*(?i:weights.only)"):
        encode("timm:model", "photos", "codes.npz")


@pytest.mark.parametrize("name", ["", "resnet17", "./absent/resnet18"])
def test_an_unknown_name_is_refused_without_a_download(timm, photos, name):
    with pytest.raises(CorrdisError, match=f"{name!r}"):
        encode(f"timm:{name}", "photos", "codes.npz")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise ModuleNotFoundError(name='timm')", "pip install"),
        ("raise RuntimeError('operator torchvision::nms does not exist')", "torchvision::nms"),
        ("__version__ = '1.0.9'", r"1\.0\.26"),
    ],
)
def test_a_missing_broken_or_old_timm_is_named(photos, monkeypatch, code, cause):
    Path("timm.py").write_text(code)
    monkeypatch.setitem(sys.modules, "timm", None)  # So that it is put back afterwards.
    del sys.modules["timm"]
    with pytest.raises(CorrdisError, match=cause):
        encode("timm:resnet18.a1_in1k", "photos", "codes.npz")


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "timm/resnet18.a1_in1k"])
def test_a_model_from_the_hub(timm, pictures, name):
    expected = as_timm_documents(timm, "resnet18.a1_in1k", pictures)
    found = np.load(encode(f"timm:{name}", "photos", "codes.npz"))["codes"]
    assert_allclose(found, expected, atol=1e-4)
