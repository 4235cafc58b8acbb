"""The rows that `--suggest` chooses, and the tables in which their labels come back."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_corrdis.adaptation import fit_map, suggest_rows
from lightning_corrdis.commands import main
from lightning_corrdis.io.tables import as_codes, read_codes, write_codes

PAIR = ("bird", "place")


def knowing(file, known):
    values = np.full_like(file.labels.values, np.nan)
    values[known] = file.labels.values[known]
    return replace(file, labels=replace(file.labels, values=values))


@pytest.mark.parametrize(
    ("known", "least"),
    [(np.s_[:0], 0.075), (np.s_[:, 0], 0.3), (np.s_[:100], 0.15)],
    ids=["no labels", "the class everywhere", "a first round"],
)
def test_suggested_rows_lie_off_the_correlation_more_than_a_twentieth_do(known, least, embeddings):
    file = embeddings(width=4, sizes=(490, 0, 100))
    rows = suggest_rows(knowing(file, known), 40, PAIR)
    bird, place = file.labels.values[rows].T
    assert np.mean(bird != place) > least
    assert len(set(rows)) == 40 and rows.max() < 490


def test_each_cluster_gets_a_row_before_any_gets_two_and_a_benchmarks_labels_are_ignored():
    rng = np.random.default_rng(0)
    cluster = np.repeat(range(4), [200, 100, 20, 5])
    codes = 9 * np.eye(4)[cluster] + rng.normal(0, 0.1, (325, 4))
    file = as_codes(codes, rng.integers(2, size=(325, 2)), factor_names=PAIR)
    rows = suggest_rows(file, 4, PAIR)
    assert sorted(cluster[rows]) == [0, 1, 2, 3]
    np.testing.assert_array_equal(suggest_rows(knowing(file, np.s_[:0]), 4, PAIR), rows)


def test_suggested_rows_serve_reweight_better_than_random_ones(embeddings):
    def worst_group(rows):
        predicted = fit_map(file.codes[rows], file.labels[rows], "reweight").predict(file.codes)
        right = pd.Series(predicted == file.labels.values[:, 0])[2000:]
        return right.groupby(file.labels.values[2000:] @ [2, 1]).mean().min()

    file = embeddings(sizes=(2000, 0, 800))
    suggested = suggest_rows(knowing(file, np.s_[:, 0]), 100, PAIR)
    assert worst_group(suggested) > max(worst_group(np.arange(100)), 0.75)


def test_two_rounds_are_filled_in_and_handed_back(made_up, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    file, shapes = made_up(), np.array(["Cube", "=ring", "heart"])
    write_codes("codes.npz", as_codes(file.codes, ids=[f"{row:04}" for row in range(300)]))

    def fill(name, **options):
        """As a spreadsheet would save it."""
        table = pd.read_csv(name).sort_values("row")
        assert [*table] == ["row", "id", "size", "shape"] and len(table) == 25
        _, size, shape = file.labels.values[table.row].T
        table = table.assign(size=size + 0.5, shape=shapes[shape.astype(int)])
        table.rename(columns=str.title).to_csv(name, index=False, **options)

    def run(line):
        main(["adapt", *line.split()])

    def refused(line):
        with pytest.raises(SystemExit):
            run(line)
        return capsys.readouterr().err

    run("codes.npz --pair size shape --suggest 25 --out one.csv")
    assert "one.csv" in refused("codes.npz --labels one.csv")
    fill("one.csv", sep=";", decimal=",")
    assert "--out" in refused("codes.npz --suggest 25 --out one.csv")
    run("codes.npz --pair size shape --continuous size --suggest 25 --labels one.csv --out two.csv")
    fill("two.csv")
    main(shlex.split(capsys.readouterr().out.rsplit("corrdis", 1)[1]))
    adapted = read_codes("runs/adapt-codes/adapted_50.npz")
    assert adapted.labels.continuous == (True, False)
    np.testing.assert_allclose(adapted.codes[:, 4], file.labels.values[:, 1] + 0.5, atol=0.3)

    ids = [f"{row % 299}.png" for row in range(300)]
    write_codes("other.npz", as_codes(file.codes, ids=ids))
    assert "'Id'" in refused("other.npz --labels one.csv")
    Path("mine.csv").write_text("id,a,b\n1.png,0,1\n0.png,1,0\n")
    assert "'0.png'" in refused("other.npz --labels mine.csv")
    table = pd.DataFrame(
        {"file": ids, "a": file.labels.values[:, 1], "b": file.labels.values[:, 2]}
    )
    table[40:0:-1].to_csv("mine.csv", index=False)
    run("other.npz --labels mine.csv --out own")
    labels = read_codes("own/adapted_40.npz").labels
    np.testing.assert_array_equal(labels.values[1:41], file.labels.values[1:41, 1:])
