"""Someone else's checkpoint runs no code unasked, and writes only into its own folder."""

import importlib
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
import torch

from lightning_corrdis.adaptation import encoder
from lightning_corrdis.commands import main
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models import load_model
from lightning_corrdis.training.runs import load_run

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

GUEST = """
from pytorch_lightning import Callback
from lightning_corrdis.models import BetaTCVAE
class Model(BetaTCVAE): ...
"""
SCRIPT = """
from pytorch_lightning import Callback
class Hook(Callback): ...
def build(): ...
"""


def spec(path, /, **arguments):
    return {"class_path": path, "init_args": arguments}


def stock(name, /, **arguments):
    return spec(f"pytorch_lightning.{name}", **arguments)


@pytest.fixture(scope="module")
def original(corrdis, tmp_path_factory):
    return corrdis.fit(tmp_path_factory.mktemp("original"))


@pytest.fixture
def received(corrdis, original, tmp_path, monkeypatch):
    """Makes a run with other stored settings. It came with guest.py; script.py is the user's."""
    run = tmp_path / "run"
    shutil.copytree(original.parents[1], run)
    (run / "guest.py").write_text(GUEST)
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    for folder in (tmp_path, run):
        monkeypatch.syspath_prepend(folder)

    def store(settings):
        checkpoint = torch.load(original)
        entry = checkpoint["corrdis"]
        for key, value in settings.items():
            *parents, last = key.split("/")
            place = entry["config"]
            for parent in parents:
                place = place[parent]
            place[last] = value
        entry["model"]["class_path"] = entry["config"]["model"]["class_path"]
        torch.save(checkpoint, corrdis.last(run))
        return corrdis.last(run)

    yield store
    for name in ("guest", "script"):
        sys.modules.pop(name, None)


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit, match="2"):
        main(list(map(str, arguments)))
    assert not {"guest", "script"} & set(sys.modules)
    return capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    "settings",
    [
        {"model/class_path": "guest.Model"},
        {"model/class_path": "script.Hook"},
        {"model/init_args/encoder": spec("torch.nn.Sequential", args=[spec("guest.Model")])},
        {"model/init_args/encoder": "{class_path: guest.Model}"},
        {"model/init_args/encoder": "encoder.yaml"},
        {"data/init_args/source": "script:build"},
        {"data/init_args/source": "lightning_corrdis.commands.main"},
        {"evaluation/metrics": ["script.build"]},
        {"lr_scheduler": spec("torch.optim.lr_scheduler.LambdaLR", lr_lambda="os.getcwd")},
        {
            "model/init_args/encoder": {
                "class_path": "torch.nn.Identity",
                "dict_kwargs": {"a": "os.abort"},
            }
        },
        {"optimizer": spec("lightning_corrdis.io.atomic.Path")},
    ],
)
def test_foreign_code_is_refused_before_it_is_imported(received, tmp_path, settings):
    (tmp_path / "encoder.yaml").write_text("class_path: guest.Model")
    with pytest.raises(CorrdisError, match="--trust"):
        load_run(received(settings))
    assert not {"guest", "script"} & set(sys.modules)


def test_every_command_asks_and_goes_on_once_told(received, capsys):
    path = received({"model/class_path": "guest.Model"})
    for command in ("fit", "validate", "test", "predict"):
        assert "--trust" in refusal(capsys, command, "--ckpt_path", path)
    assert "--trust" in refusal(capsys, "fit", "--init_from", path)
    with pytest.raises(CorrdisError, match="trust=True"):
        load_model(path)
    assert type(load_model(path, trust=True)).__module__ == "guest"
    for flags in ["--trust"], ["--model", "guest.Model"]:
        del sys.modules["guest"]
        main(["validate", *flags, "--ckpt_path", str(path)])


def test_encode_asks_and_goes_on_once_told(received, tmp_path, capsys):
    path, out = received({"model/class_path": "guest.Model"}), tmp_path / "codes.npz"
    command = ["encode", str(path), "shapes3d_rendered", "--rows", "8", "--out", str(out)]
    assert "--trust" in refusal(capsys, *command)
    main([*command, "--trust"])
    assert len(np.load(out)["codes"]) == 8


def test_load_encoder_asks_and_goes_on_once_told(received, monkeypatch):
    monkeypatch.setattr(encoder, "load_map", lambda path: mock.Mock())
    path = received({"model/class_path": "guest.Model"})
    with pytest.raises(CorrdisError, match="trust=True"):
        encoder.load_encoder(path, "map.npz")
    loaded = encoder.load_encoder(path, "map.npz", trust=True)
    assert type(loaded.represent.__self__).__module__ == "guest"


def test_a_subclass_opens_once_the_user_has_imported_it(received, tmp_path):
    (tmp_path / "script.py").write_text(GUEST)
    path = received({"model/class_path": "script.Model"})
    with pytest.raises(CorrdisError, match="--trust"):
        load_run(path)
    importlib.import_module("script")
    assert type(load_run(path).model).__module__ == "script"


def test_the_config_of_the_users_own_run_lends_no_trust(corrdis, received, tmp_path):
    path = corrdis.fit(tmp_path / "mine")
    checkpoint = torch.load(path)
    checkpoint["corrdis"]["model"]["class_path"] = "guest.Model"
    torch.save(checkpoint, path)
    with pytest.raises(CorrdisError, match="--trust"):
        load_model(path)
    assert "guest" not in sys.modules


def test_the_users_own_run_does_not_take_code_that_comes_back_with_it(corrdis, received, tmp_path):
    path = corrdis.fit(tmp_path / "mine", settings={"model": "guest.Model"})
    del sys.modules["guest"]
    with pytest.raises(CorrdisError, match="--trust"):
        load_run(shutil.copy(path, corrdis.last(tmp_path / "run")))
    assert "guest" not in sys.modules and load_run(path).model


def test_a_foreign_callback_is_left_out_unless_it_would_train(received, capsys):
    path = received({"trainer/callbacks": [spec("script.Hook")]})
    main(["validate", "--ckpt_path", str(path)])
    assert "script.Hook" in capsys.readouterr().err
    assert "script.Hook" in refusal(capsys, "fit", "--ckpt_path", path)
    main(["fit", "--ckpt_path", str(path), "--trainer.callbacks", "null"])
    assert "script" not in sys.modules
    path = received({"trainer/callbacks+": "Timer"})
    assert "damaged" in refusal(capsys, "fit", "--ckpt_path", path)


def test_stock_classes_write_only_into_the_runs_folder(received, tmp_path, capsys):
    outside = str(tmp_path / "outside")
    saver = stock("callbacks.ModelCheckpoint", dirpath=outside, filename="../../kept")
    loggers = [
        stock("loggers.CSVLogger", save_dir=outside, name="../../outside"),
        stock("loggers.WandbLogger", offline=True),
    ]
    settings = {"trainer/callbacks": [saver], "trainer/logger": loggers}
    settings |= {
        "trainer/profiler": stock("profilers.SimpleProfiler", dirpath=outside, filename="p")
    }
    settings |= {"trainer/default_root_dir": outside, "data/init_args/cache": outside}
    path = received(settings | {"wandb/entity": "them", "trainer/log_every_n_steps": 1})
    main(["fit", "--ckpt_path", str(path), "--trainer.max_steps", "5"])
    assert {path.name for path in tmp_path.iterdir()} == {"run", "script.py"}
    assert not list(tmp_path.rglob("metrics.csv")) and not list(tmp_path.rglob("wandb"))
    kept = torch.load(path)["corrdis"]["config"]
    assert outside not in str(kept) and kept["wandb"]["entity"] is None
    assert "--trust" in capsys.readouterr().err


def test_the_users_own_run_keeps_its_callback_and_its_folders(corrdis, received, tmp_path, capsys):
    logger = {"trainer.logger": "CSVLogger", "trainer.logger.save_dir": tmp_path / "logs"}
    settings = logger | {"trainer.callbacks+": "script.Hook", "trainer.log_every_n_steps": 1}
    corrdis.fit(tmp_path / "mine", settings=settings)
    del sys.modules["script"]
    corrdis.again("fit", tmp_path / "mine", "--trainer.max_steps", 5)
    assert "script" in sys.modules and "--trust" not in capsys.readouterr().err
    assert len(list(tmp_path.glob("logs/**/metrics.csv"))) == 2
