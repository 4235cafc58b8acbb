import shutil
from pathlib import Path

REPLACE = {"report runs/smoke": "report runs/smoke --scores mig"}
STUDY_RUNS = 1


def prepare(terminal):
    shutil.unpack_archive(Path(__file__).parents[2] / "study/records/sparse.zip", "runs/sparse")


def check(terminal):
    assert Path("runs/smoke/export/1-scores.tex").exists()
    assert "BetaVAE (16)" in Path("runs/sparse/export/1-differences.md").read_text()
