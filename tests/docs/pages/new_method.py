from pathlib import Path

REPLACE = {"[0, 1, 2, 3, 4, 5, 6]": "[0, 1, 2]"}
STUDY_RUNS = 9


def check(terminal):
    assert "SparseVAE" in Path("runs/sparse/export/1-scores.tex").read_text()
    for name in ("methods.tex", "scores.tex", "differences.tex", "strength-sigma0.2.pdf"):
        assert Path(f"runs/sparse/export/1-{name}").exists()
