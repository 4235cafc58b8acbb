"""`corrdis fit` and `corrdis test`, as a user runs them."""

import json
import math
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml
from pytorch_lightning import Trainer

from lightning_corrdis import callbacks
from lightning_corrdis.commands import main
from lightning_corrdis.datamodules import CorrelatedDataModule
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.record import plain
from lightning_corrdis.models import VAE, BetaVAE, load_model
from lightning_corrdis.training import config, trainers

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

ALWAYS = [
    "dci/disentanglement",
    "dci/completeness",
    "dci/informativeness",
    "mig",
    "accuracy/a",
    "mcc",
    "entanglement/pair",
    "entanglement/median_other",
    "entanglement_mi/pair",
    "unfairness/pair",
    "unfairness/mean",
    "unsupervised/total_correlation",
    "unsupervised/mutual_information",
]
IN_TEST = [
    "sap",
    "modularity",
    "explicitness",
    "irs",
    "beta_vae",
    "factor_vae",
    "pair/mig",
    "pair/beta_vae",
]


ELSEWHERE = {"quickstart", "weak", "hfs", "qlae", "cvae", "vectors"}
ELSEWHERE |= {f"paper_{letter}" for letter in "bcde"}
"""Other tests train these, or they differ from one that is trained only in their data."""


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in ELSEWHERE))
        for name in sorted(set(config.bundled()) - {"cvae_mnist"})
    ],
)
def test_every_bundled_config_trains(corrdis, tmp_path, name):
    stated = yaml.safe_load(config.bundled()[name].read_text())
    settings = {"trainer.max_steps": 1, "trainer.devices": 1, "trainer.strategy": "auto"}
    if name != "cvae":
        settings |= {"data.source": "shapes3d_rendered", "data.pair": "[object_size,azimuth]"}
    model = load_model(corrdis.fit(tmp_path, name, settings))
    expected = stated.get("model", {"class_path": "VAE"})
    assert expected["class_path"].endswith(type(model).__name__)
    assert expected.get("init_args", {}).items() <= plain(dict(model.hparams)).items()


@pytest.mark.parametrize("name", [name for name in config.bundled() if name.startswith("paper")])
def test_the_papers_configs_hold_its_settings_and_need_no_download_to_check(name):
    resolved = config.as_config(settings := config.parse(["--config", name]))
    config.build(settings)
    data, model = resolved["data"]["init_args"], resolved["model"]["init_args"]
    assert (data["resolution"], data["batch_size"], data["kernel"]) == (64, 64, "band")
    assert (model["latents"], model["learning_rate"]) == (10, 1e-4)
    assert resolved["trainer"]["max_steps"] == 300_000


@pytest.fixture(
    params=["blank", pytest.param("drawn", marks=[pytest.mark.draws, pytest.mark.slow])]
)
def _figures():
    """Whether the figures are only built, or rendered too."""


@pytest.mark.usefixtures("_figures")
def test_fit_scores_and_draws_and_test_adds_every_metric_after_a_move(
    corrdis, small_grid, tmp_path, capsys
):
    settings = small_grid | {"evaluation.figures": "true", "data.kernel": "band", "data.sigma": 0.2}
    corrdis.fit(tmp_path / "a", settings=settings | {"trainer.max_steps": 30})
    printed = capsys.readouterr()
    assert "a and b" in printed.out and len((printed.out + printed.err).splitlines()) <= 25
    fitted = corrdis.record(tmp_path / "a")
    assert {*ALWAYS, *(f"independent/{key}" for key in ALWAYS)} <= set(fitted["scores"])
    assert {"importance", "mutual_information", "entanglement", "unfairness"} <= set(
        fitted["matrices"]
    )
    stated = {"kernel": "band", "sigma": 0.2, "steps": 30, "precision": "32-true", "seed": 0}
    assert stated.items() <= fitted["protocol"].items()
    assert ["a", "b"] in [verdict["factors"] for verdict in fitted["verdicts"]]
    drawn = {path.stem for path in (tmp_path / "a/figures").glob("*.png")}
    assert {"joint", "reconstructions", "traversals", "importance", "dendrogram"} <= drawn

    (tmp_path / "a").rename(tmp_path / "moved")
    corrdis.again("test", tmp_path / "moved", "--evaluation.figures", "false")
    printed = capsys.readouterr()
    assert len((printed.out + printed.err).splitlines()) <= 25
    assert f"--ckpt_path {corrdis.last(tmp_path / 'moved')} --verbose" in printed.out
    tested = corrdis.record(tmp_path / "moved")
    assert set(IN_TEST) <= set(tested["scores"]) and not (tmp_path / "a").exists()
    assert {key: tested["scores"][key] for key in fitted["scores"]} == fitted["scores"]
    assert stated.items() <= tested["protocol"].items()


def test_scoring_at_intervals_leaves_training_as_it_is(corrdis, small_grid, tmp_path):
    settings = small_grid | {"evaluation.at_end": "false", "evaluation.independent": "false"}
    corrdis.fit(tmp_path / "a", settings=settings)
    corrdis.fit(tmp_path / "b", settings=settings | {"evaluation.every_n_steps": 3})
    assert corrdis.record(tmp_path / "b")["protocol"]["steps"] == 3
    first, second = (corrdis.saved(tmp_path / name)["state_dict"] for name in "ab")
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_a_subclass_in_the_current_folder_trains_and_loads(corrdis, tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("my_models.py"), tmp_path / "my_file.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    settings = {"model": "my_file.SparseVAE", "model.weight": 3}
    model = VAE.load_from_checkpoint(corrdis.fit(tmp_path / "run", settings=settings))
    assert (type(model).__name__, model.weight, model.protocol["strength"]) == ("SparseVAE", 3, 3)


def test_a_users_encoder_is_rebuilt_from_the_config(corrdis, tmp_path):
    path = corrdis.fit(tmp_path, settings={"model.encoder": "my_models.FlatEncoder"})
    assert type(load_model(path).encoder).__name__ == "FlatEncoder"


def test_a_plain_trainer_takes_the_parts(small_grid, tmp_path):
    data = CorrelatedDataModule(small_grid["data.source"], ["a", "b"], 0.5, resolution=8)
    encoder = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 20))
    model = BetaVAE(2, shape=data.shape, encoder=encoder)
    options = {"default_root_dir": tmp_path, "logger": False, "enable_progress_bar": False}
    chosen = [callbacks.Entanglement(), callbacks.Leak()]
    trainer = Trainer(max_steps=2, accelerator="cpu", callbacks=chosen, **options)
    trainer.fit(model, datamodule=data)
    assert 0 <= trainer.callback_metrics["entanglement/pair"] <= 1
    assert json.loads((tmp_path / "scores.json").read_text())["verdicts"]
    trainer.save_checkpoint(tmp_path / "own.ckpt")
    with pytest.raises(CorrdisError, match=r"load_model\(path, encoder=\.\.\.\)"):
        load_model(tmp_path / "own.ckpt")
    assert load_model(tmp_path / "own.ckpt", encoder=encoder).beta == 2


def test_each_run_gets_a_new_folder(corrdis, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        main(["fit", *corrdis.flags("null", settings={"trainer.max_steps": 1})])
    assert len(list(tmp_path.glob("runs/*/checkpoints/last.ckpt"))) == 2


def test_numbers_are_read_as_typed_in_flags_and_files(tmp_path):
    (tmp_path / "mine.yaml").write_text("model: {learning_rate: 1e-4}\ndata: {sigma: inf}")
    flags = ["--model.learning_rate", "1e-4", "--data.sigma", "inf"]
    for given in (flags, ["--config", str(tmp_path / "mine.yaml")]):
        resolved = config.resolve(["--config", "quickstart", *given, "--trainer.max_steps", "3e5"])
        assert resolved["model"]["init_args"]["learning_rate"] == 0.0001
        assert resolved["data"]["init_args"]["sigma"] == math.inf
        assert resolved["trainer"]["max_steps"] == 300_000


def test_a_class_keeps_its_own_defaults():
    resolved = config.resolve(["--model", "CVAE", "--data", "ConditionalDataModule"])
    assert resolved["model"]["init_args"]["latents"] == 16
    assert resolved["data"]["init_args"]["source"] == "digits"


@pytest.mark.parametrize(
    ("abilities", "precision"),
    [({"avx512_f": True}, "32-true"), ({"amx_bf16": True}, "bf16-mixed")],
)
def test_precision_follows_what_the_cpu_does_natively(monkeypatch, abilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: abilities, raising=False)
    assert trainers.native_precision("cpu") == precision


def test_bf16_trains_fp32_weights_and_is_recorded(corrdis, tmp_path):
    model = load_model(corrdis.fit(tmp_path, settings={"trainer.precision": "bf16-mixed"}))
    assert model.provenance["precision"] == "bf16-mixed" and model.dtype == torch.float32


@pytest.mark.parametrize("name", ["VAE", "lightning_corrdis.VAE", "lightning_corrdis.models.VAE"])
def test_a_config_names_a_class_by_its_package_however_it_was_given(name):
    resolved = config.resolve(["--model", name])
    assert resolved["model"]["class_path"] == "lightning_corrdis.models.VAE"
    assert resolved["data"]["class_path"] == "lightning_corrdis.datamodules.CorrelatedDataModule"


def test_the_help_opens_with_the_common_flags_and_lists_them_all(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--help"])
    text = capsys.readouterr().out
    opening = "\n".join(text.splitlines()[:40])
    assert all(flag in opening for flag in ("--data.sigma", "--ckpt_path", "--verbose"))
    assert "--trainer.sync_batchnorm" in text and "--trainer.sync_batchnorm" not in opening
