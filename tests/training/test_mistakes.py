"""A mistake gets one line that names it, before anything is trained or written."""

import errno
import io
import pathlib
import sys

import pytest
import torch

from lightning_corrdis.commands import main
from lightning_corrdis.io.atomic import atomic


def refusal(capsys, *arguments):
    capsys.readouterr()
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    (line,) = capsys.readouterr().err.splitlines()
    assert ending.value.code == 2
    return line


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.pair": "[size,azimuth]"}, "floor_color"),
        ({"data.pair": "[azimuth,azimuth]"}, "azimuth"),
        ({"data.pair": "object_size,azimuth"}, "[a,b]"),
        ({"data.sigma": 0}, "sigma"),
        ({"data.sigma": "wide"}, "data.sigma"),
        ({"data.sigmma": 1}, "sigmma"),
        ({"data.kernel": "box"}, "band"),
        ({"data.source": "gone.npz"}, "gone.npz"),
        ({"data.source": __file__}, "test_mistakes.py"),
        ({"model": "BetaVEA"}, "BetaVAE"),
        ({"model": "nowhere.Mine"}, "nowhere.Mine"),
        ({"model": "AdaGVAE"}, "PairedDataModule"),
        ({"model": "CVAE"}, "--config cvae"),
        ({"model.prior": "flow"}, "flow"),
        ({"trainer.max_steps": 0}, "max_steps"),
        ({"trainer.devices": 3}, "--data.batch_size"),
        ({"config": "quikstart"}, "quickstart"),
    ],
)
def test_a_bad_setting(corrdis, tmp_path, capsys, settings, message):
    line = refusal(capsys, "fit", *corrdis.flags(tmp_path / "run", settings=settings))
    assert message in line and len(line) < 320
    assert not (tmp_path / "run").exists()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return pathlib.Path.touch, (self.path,)


@pytest.mark.parametrize("command", ["fit", "test"])
def test_a_bad_checkpoint(tmp_path, capsys, command):
    path = tmp_path / "last.ckpt"
    assert "there is no file" in refusal(capsys, command, "--ckpt_path", path)
    for content, message in (
        ({"state_dict": {}}, "not a checkpoint of lightning-corrdis"),
        ({"corrdis": {"format": 99}}, "has format 99: upgrade"),
        (Trap(tmp_path / "sprung"), "more than weights and plain values"),
    ):
        torch.save(content, path)
        assert message in refusal(capsys, command, "--ckpt_path", path)
    path.write_bytes(path.read_bytes()[:100])
    assert "damaged" in refusal(capsys, command, "--ckpt_path", path)
    assert not (tmp_path / "sprung").exists()


def test_a_second_run_never_overwrites_the_first(corrdis, tmp_path, capsys):
    path = corrdis.fit(tmp_path)
    before = path.read_bytes(), (tmp_path / "config.yaml").read_bytes()
    flags = corrdis.flags(tmp_path, settings={"seed_everything": 1})
    assert "--ckpt_path" in refusal(capsys, "fit", *flags)
    assert "do not fit" in refusal(capsys, "fit", "--ckpt_path", path, "--model.latents", 3)
    assert (path.read_bytes(), (tmp_path / "config.yaml").read_bytes()) == before


def test_a_run_never_replaces_the_users_own_config(corrdis, tmp_path, capsys):
    (mine := tmp_path / "config.yaml").write_text("model: BetaVAE")
    assert str(mine) in refusal(capsys, "fit", *corrdis.flags(tmp_path, mine))
    assert mine.read_text() == "model: BetaVAE"


def test_a_missing_xgboost_is_found_before_the_first_step(corrdis, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(SystemExit, match="2"):
        corrdis.fit(tmp_path, settings={"evaluation.at_end": "true"})
    assert "libomp" in capsys.readouterr().err and not corrdis.last(tmp_path).exists()


def test_an_accent_prints_on_an_ascii_terminal(monkeypatch):
    def speak(*_):
        print("Größe")

    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr("lightning_corrdis.commands.fit.main", speak)
    main(["fit"])
    terminal.flush()
    assert terminal.buffer.getvalue().strip() == rb"Gr\xf6\xdfe"


def test_a_write_error_names_its_file(tmp_path):
    with pytest.raises(OSError, match=r"scores\.json'"), atomic(tmp_path / "scores.json"):
        raise OSError(errno.ENOSPC, "No space left on device")
