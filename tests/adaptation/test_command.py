"""`corrdis adapt` on files."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lightning_corrdis.adaptation import load_map
from lightning_corrdis.commands import main
from lightning_corrdis.io.record import read_scores
from lightning_corrdis.io.tables import read_codes, write_codes

SAVED = Path(__file__).parents[1] / "data" / "maps"


@pytest.fixture
def folder(made_up, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_codes("codes.npz", made_up())
    return tmp_path


def run(line):
    main(["adapt", *line.split()])


@pytest.mark.draws
def test_it_writes_scores_codes_a_map_and_figures(folder, capsys):
    run("codes.npz --labels 60 --pair Angle size --out out")
    content = read_scores("out/scores.json")
    scores, protocol = content["scores"], content["protocol"]["adaptation"]
    assert scores["entanglement/pair"] > 0.4 > 0.01 > scores["adapted_60/entanglement/pair"]
    # Each latent is size ± angle, so either factor moves it as far as the other does.
    assert scores["leak/pair"] == pytest.approx(1, abs=0.1)
    assert scores["adapted_60/leak/pair_high"] < 0.1
    before, after = content["verdicts"][0], protocol["adapted_60"]["verdicts"][0]
    assert before["factors"] == after["factors"] == ["angle", "size"]
    assert (before["verdict"], after["verdict"]) == ("entangled", "separate")
    assert (protocol["maps"], protocol["labels"]) == (["linear"], [60])
    assert len(content["matrices"]["adapted_60/labelled_rows"]) == 60
    assert "no longer entangled" in capsys.readouterr().out
    assert {path.stem for path in Path("out/figures").glob("*.png")} == {
        "adaptation",
        "importance",
        "leak",
        "adapted_60_leak",
        "pair_latents",
        "adapted_60_importance",
        "adapted_60_pair_latents",
    }

    adapted = read_codes("out/adapted_60.npz")
    angle_and_size = adapted.codes[:, protocol["adapted_60"]["latents"]]
    np.testing.assert_allclose(angle_and_size, adapted.labels.values[:, [2, 1]], atol=0.2)
    run("codes.npz --apply out/map_60.npz --out again.csv")
    np.testing.assert_array_equal(read_codes("again.csv").codes, adapted.codes)


def test_a_users_table_with_text_and_empty_labels(folder, made_up, capsys):
    file, shapes = made_up(150), ["cube", "heart", "ring"]
    with Path("mine.csv").open("w", newline="") as stream:
        writer = csv.writer(stream, delimiter=";")
        writer.writerow(["file", "mu_a", "mu_b", "mu_c", "mu_d", "Size", "Shape"])
        for row, (code, (_, size, shape)) in enumerate(
            zip(file.codes, file.labels.values, strict=True)
        ):
            labels = [10 * size, shapes[int(shape)]] if row % 3 == 0 else ["", ""]
            writer.writerow([f"{row}.png", *code, *labels])
    run("mine.csv --codes mu_* --out out")
    said = " ".join(capsys.readouterr().out.split())
    assert "Shape has no order, so the mlp classifier predicts it" in said
    assert "Cannot compute the leak" in said

    adapted = read_codes("out/adapted_50.csv", codes=["mu_*"], partial=True)
    size, shape = adapted.codes[:, load_map("out/map_50.npz").latents].T
    assert adapted.ids[-1] == "149.png"
    np.testing.assert_allclose(size, 10 * file.labels.values[:, 1], atol=2)
    np.testing.assert_array_equal(shape, file.labels.values[:, 2])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("codes.npz --labels 60 --out run", "holds a scores.json that corrdis adapt did not write"),
        ("codes.npz --labels 60 --out training", "holds a training run"),
        ("adapted_60.npz --labels 60 --out .", "adapted_60.npz could be replaced"),
        ("codes.npz --labels 60 --out codes.npz/out", "cannot write into"),
        ("codes.npz --labels 3 --out out", "too few"),
        ("codes.npz --labels many --out out", "is no whole number"),
        ("codes.npz --labels 60 --seed -1 --out out", "the seed is -1"),
        ("codes.npz --labels 60", "--out"),
        ("absent.npz --labels 60 --out out", "cannot read"),
        ("run --labels 60 --out out", "is a folder"),
        ("last.ckpt --out out", "needs a number of labels"),
        ("last.ckpt --labels 60 --codes z* --out out", "--codes is for a codes file"),
        ("codes.npz --apply codes.npz --out new.npz", "no saved map"),
        ("codes.npz --apply map.npz --out codes.npz", "would replace codes.npz"),
        ("codes.npz --apply map.npz --labels 60 --out new.npz", "--labels has no effect"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(line, message, folder, capsys):
    Path("training/checkpoints").mkdir(parents=True)
    Path("training/config.yaml").touch()
    Path("run").mkdir()
    Path("run/scores.json").write_text('{"format": 1, "protocol": {"adaptation": {}}}')

    def content():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before = content()
    with pytest.raises(SystemExit, match="2"):
        run(line)
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert content() == before


def test_applying_a_map_needs_neither_torch_nor_scikit_learn(folder):
    code = (
        "import sys; from lightning_corrdis.commands import main; main(sys.argv[1:]); "
        "assert not {'torch', 'sklearn'} & sys.modules.keys()"
    )
    line = ["adapt", "codes.npz", "--apply", SAVED / "format_1_gp.npz", "--out", "new.npz"]
    subprocess.run([sys.executable, "-c", code, *line], check=True, capture_output=True)
    expected = load_map(SAVED / "format_1_gp.npz")(read_codes("codes.npz").codes)
    np.testing.assert_allclose(read_codes("new.npz").codes, expected)
