import shutil
from pathlib import Path

REPLACE = {
    "--pick leak\n": "--pick leak --scores leak\n",
    "BetaVAE\n```": "BetaVAE --scores leak\n```",
}


def prepare(terminal):
    shutil.unpack_archive(Path(__file__).parents[2] / "study/records/sparse.zip", "runs/sparse")
    terminal.trained_run("runs/a")


def check(terminal):
    assert "Differences from BetaVAE (16)" in terminal.output
    assert "Run of BetaTCVAE (8)" in Path("runs/a/report.html").read_text()
