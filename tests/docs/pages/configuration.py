from pathlib import Path

TINY = {"evaluation.at_end": False}


def check(terminal):
    assert "validation/elbo" in terminal.output
    assert Path("runs/mine/codes.npz").exists()
    assert Path("runs/stopped/checkpoints/best.ckpt").exists()
