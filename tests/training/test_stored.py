"""What earlier releases stored still opens."""

import json
import pkgutil
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

from lightning_corrdis import models
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import migrated
from lightning_corrdis.io.provenance import changes
from lightning_corrdis.models import load_model
from lightning_corrdis.training import config
from lightning_corrdis.training.config_diff import differences
from lightning_corrdis.training.runs import load_run

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

FIRST, SECOND = (Path(__file__).parents[1] / "data" / name for name in ("format-1", "16aac60"))
UNSCORED = ("--trainer.max_steps", 5, "--evaluation.at_end", "false")


@pytest.mark.parametrize("name", ["vae", "cvae"])
def test_a_run_of_the_first_release_opens_and_resumes(corrdis, tmp_path, name):
    folder = Path(shutil.copytree(FIRST / name, tmp_path / name))
    model = load_model(corrdis.last(folder), trust=name == "vae")
    expected = torch.load(folder / "expected.pt")
    predict = model.represent if name == "vae" else model.guess
    torch.testing.assert_close(predict(expected["input"]), expected["output"])
    corrdis.again("fit", folder, *UNSCORED, "--trust", name == "vae")
    assert corrdis.saved(folder)["global_step"] == 5
    assert "changes" not in corrdis.saved(folder)["corrdis"]["provenance"]


@pytest.mark.parametrize("name", ["vae", "factor_vae", "cvae"])
def test_a_run_of_the_second_release_scores_and_resumes_as_it_did(
    corrdis, tmp_path, monkeypatch, name
):
    folder = Path(shutil.copytree(SECOND / name, tmp_path / name))
    monkeypatch.setenv("CORRDIS_CACHE", str(tmp_path))
    if name != "cvae":  # It has the user's own networks, so that release noted it in the cache.
        with pytest.raises(CorrdisError, match="--trust"):
            load_model(corrdis.last(folder))
        (tmp_path / "own-runs").mkdir()
        note = tmp_path / "own-runs" / (folder / "note_name.txt").read_text().strip()
        note.write_text("/where/it/was/trained\n")
    then = corrdis.record(folder)
    assert type(load_model(corrdis.last(folder))).__name__ == then["protocol"]["method"]
    assert not changes(then["protocol"])
    corrdis.again("test", folder)
    now = corrdis.record(folder)["scores"]
    for key in ("cvae/nll",) if name == "cvae" else ("validation/elbo", "mig"):
        assert now[key] == pytest.approx(then["scores"][key], rel=1e-3, abs=1e-3)
    corrdis.again("fit", folder, *UNSCORED)
    expected = torch.load(folder / "weights_at_step_5.pt")
    torch.testing.assert_close(corrdis.saved(folder)["state_dict"], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "path", sorted([*FIRST.glob("*/config.yaml"), *SECOND.glob("*/config.yaml")])
)
def test_a_stored_config_means_what_it_meant(path):
    stored, today = yaml.safe_load(path.read_text()), config.resolve(["--config", str(path)])
    assert differences(stored, today) == {}
    today["model"]["init_args"]["latents"], today["trainer"]["devices"] = 9, 2
    assert list(differences(stored, today)) == ["model.latents"]


def test_a_moved_class_is_found_in_a_config_a_flag_and_a_checkpoint(corrdis, tmp_path):
    encoder = {
        "class_path": "lightning_corrdis.networks.Encoder",
        "init_args": {"shape": [3, 8, 8]},
    }
    model = {"class_path": "lightning_corrdis.models.beta_vae.BetaVAE"}
    old = {"model": model | {"init_args": {"encoder": encoder}}}
    moved = "scores.Fairness figures.Figures figures.OutOfDistribution completions.Completions"
    named = [{"class_path": f"lightning_corrdis.callbacks.{name}"} for name in moved.split()]
    old["trainer"] = {"callbacks": named}
    (tmp_path / "old.yaml").write_text(yaml.safe_dump(old))
    path = corrdis.fit(tmp_path / "run", tmp_path / "old.yaml", {"model": model["class_path"]})
    checkpoint = torch.load(path)
    checkpoint["corrdis"]["config"]["model"]["init_args"]["encoder"] = encoder
    checkpoint["corrdis"]["config"]["trainer"] |= old["trainer"]
    torch.save(checkpoint, path)
    for opened in load_model(path), load_run(path).model:
        assert type(opened) is models.BetaVAE and type(opened.encoder).__name__ == "Encoder"
    corrdis.again("fit", tmp_path / "run", *UNSCORED)
    assert "lightning_corrdis.networks" not in sys.modules


def test_the_default_networks_keep_the_names_and_shapes_that_checkpoints_hold():
    stored = json.loads((FIRST / "weights.json").read_text())
    for call, shapes in stored.items():
        name, arguments = json.loads(call)
        weights = getattr(models, name)(**arguments).state_dict()
        assert {key: list(value.shape) for key, value in weights.items()} == shapes, call


@pytest.mark.parametrize(
    "old",
    ["layers.Upsample", "nn.layers.Standardise", "models.ada_gvae.AdaGVAE", "models.qlae.QLAE"],
)
def test_a_class_is_found_by_the_file_that_a_release_kept_it_in(old):
    now = pkgutil.resolve_name(migrated(f"lightning_corrdis.{old}"))
    assert now.__name__ == old.rpartition(".")[2]
