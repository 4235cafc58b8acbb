"""Stopping, by any means, loses nothing."""

import errno
import signal
from pathlib import Path

import pytest
import torch


def assert_same_state(first, second):
    assert first["global_step"] == second["global_step"]
    torch.testing.assert_close(first["state_dict"], second["state_dict"], rtol=0, atol=0)
    moments = (checkpoint["optimizer_states"][0]["state"] for checkpoint in (first, second))
    torch.testing.assert_close(*moments, rtol=0, atol=0)


def test_stopped_and_resumed_equals_unbroken(corrdis, case, tmp_path):
    config, settings = case
    corrdis.fit(tmp_path / "0", config, settings | {"checkpoint.keep_every_n_steps": 1})
    for step in (1, 3) if config == "cvae" else (1,):  # Once in each stage.
        (last := corrdis.last(folder := tmp_path / str(step))).parent.mkdir(parents=True)
        (tmp_path / f"0/checkpoints/step-{step}.ckpt").replace(last)
        corrdis.again("fit", folder, "--checkpoint.keep_every_n_steps", "null")
        assert_same_state(corrdis.saved(tmp_path / "0"), corrdis.saved(folder))


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_signal_saves_and_says_how_to_resume(corrdis, tmp_path, capsys, number):
    handler = signal.getsignal(number)
    with pytest.raises(SystemExit) as ending:
        corrdis.fit(
            tmp_path / "a", settings={"model": "my_models.EventfulVAE", "model.signal": number}
        )
    assert ending.value.code == 128 + number and signal.getsignal(number) == handler
    assert f"corrdis fit --ckpt_path {corrdis.last(tmp_path / 'a')}" in capsys.readouterr().err
    assert corrdis.saved(tmp_path / "a")["global_step"] == 3
    corrdis.again("fit", tmp_path / "a")
    corrdis.fit(tmp_path / "b", settings={"model": "my_models.EventfulVAE", "model.at": 0})
    assert_same_state(corrdis.saved(tmp_path / "a"), corrdis.saved(tmp_path / "b"))


def test_a_full_disk_leaves_the_last_checkpoint(corrdis, tmp_path, capsys, monkeypatch):
    before, write = corrdis.fit(tmp_path).read_bytes(), Path.write_bytes

    def write_half(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(SystemExit):
        corrdis.again("fit", tmp_path, "--trainer.max_steps", 5)
    assert "No space left on device" in capsys.readouterr().err
    assert [path.read_bytes() for path in (tmp_path / "checkpoints").iterdir()] == [before]
