"""`corrdis adapt` on files."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_corrdis.adaptation import load_map
from lightning_corrdis.commands import main
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import read_codes, write_codes

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

SAVED = Path(__file__).parents[1] / "data" / "maps"


@pytest.fixture(autouse=True)
def folder(made_up, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_codes("codes.npz", made_up())
    return tmp_path


def run(line):
    main(["adapt", *line.split()])


def figures():
    return {path.stem for path in Path("out/figures").glob("*.png")}


def test_it_writes_scores_codes_a_map_and_figures(capsys):
    run("codes.npz --labels 60 --pair Angle size --out out")
    record, said = Record.read("out/scores.json"), capsys.readouterr().out
    made = record.protocol["adaptation"]["adapted_60"]
    before, after = record.verdicts[0], made["verdicts"][0]
    assert before["factors"] == after["factors"] == ["angle", "size"]
    assert (before["verdict"], after["verdict"]) == ("entangled", "separate")
    assert len(record.matrices["adapted_60/labelled_rows"]) == 60
    assert said.startswith(record.summary) and said.count("\n") <= 25
    evidence = {p + n for p in ("", "adapted_60_") for n in ("leak", "importance", "pair_latents")}
    assert figures() == {"adaptation", *evidence}

    adapted = read_codes("out/adapted_60.npz")
    truth = adapted.labels.values[:, [2, 1]]
    np.testing.assert_allclose(adapted.codes[:, made["latents"]], truth, atol=0.2)
    run("codes.npz --apply out/map_60.npz --out again.csv")
    np.testing.assert_array_equal(read_codes("again.csv").codes, adapted.codes)


def test_a_last_layer_is_shown_by_its_groups(embeddings, capsys):
    write_codes("birds.npz", embeddings(sizes=(200, 16, 200)))
    run("birds.npz --map reweight --verbose --out out")
    assert capsys.readouterr().out.count("bird 1, place 1") >= 2
    assert figures() == {"groups", "probe_leak", "adapted_216_probe_leak"}


def test_a_users_table_with_text_and_empty_labels(made_up, capsys):
    file = made_up(150)
    _, size, shape = file.labels.values.T
    table = pd.DataFrame(file.codes, columns=["mu_a", "mu_b", "mu_c", "mu_d"])
    labels = pd.DataFrame(
        {"Size": 10 * size, "Shape": np.array(["x", "y", "z"])[shape.astype(int)]}
    )
    table.join(labels[::3]).to_csv("mine.csv", sep=";")
    run("mine.csv --codes mu_* --out out")
    adapted = read_codes("out/adapted_50.csv", codes=["mu_*"], partial=True)
    predicted = adapted.codes[:, load_map("out/map_50.npz").latents]
    np.testing.assert_allclose(predicted[:, 0], 10 * size, atol=2)
    np.testing.assert_array_equal(predicted[:, 1], shape)
    assert adapted.ids[-1] == "149" and capsys.readouterr().out.count("\n") <= 25


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("codes.npz --labels 60 --out run", "scores.json"),
        ("codes.npz --labels 60 --out training", "training"),
        ("adapted_60.npz --labels 60 --out .", "--out"),
        ("codes.npz --labels 60 --out codes.npz/out", "codes.npz/out"),
        ("codes.npz --labels 3", "--labels"),
        ("codes.npz --labels many", "'many'"),
        ("absent.npz --labels 60", "absent.npz"),
        ("run --labels 60", "last.ckpt"),
        ("last.ckpt", "--labels"),
        ("last.ckpt --labels 60 --codes z*", "--codes"),
        ("codes.npz --apply codes.npz --out new.npz", "map_*.npz"),
        ("codes.npz --apply map.npz --out codes.npz", "--out"),
        ("codes.npz --apply map.npz --out run/scores.json", "--out"),
        ("codes.npz --apply map.npz --labels 60 --out new.npz", "--labels"),
        ("codes.npz --suggest 20 --out rows.csv", "--pair"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(line, named, folder, capsys):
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
    assert named in error and error.count("\n") == 1
    assert content() == before


def test_applying_a_map_needs_neither_torch_nor_scikit_learn():
    code = (
        "import sys; from lightning_corrdis.commands import main; main(sys.argv[1:]); "
        "assert not {'torch', 'sklearn'} & sys.modules.keys()"
    )
    line = ["adapt", "codes.npz", "--apply", SAVED / "format_1_gp.npz", "--out", "new.npz"]
    subprocess.run([sys.executable, "-c", code, *line], check=True, capture_output=True)
    expected = load_map(SAVED / "format_1_gp.npz")(read_codes("codes.npz").codes)
    np.testing.assert_allclose(read_codes("new.npz").codes, expected)
