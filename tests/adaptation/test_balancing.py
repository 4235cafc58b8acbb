"""`reweight` and `erase`, on embeddings whose directions are known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lightning_corrdis.adaptation import adapt, adapt_codes, fit_map, load_map, suggest_rows
from lightning_corrdis.commands import main
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.record import read_scores
from lightning_corrdis.io.tables import as_codes, read_codes, write_codes

PAIR = ("bird", "place")


def run(line):
    main(["adapt", *line.split()])


@pytest.fixture(autouse=True)
def _no_trees(monkeypatch):
    monkeypatch.setattr("lightning_corrdis.evaluation.core.AFFORDABLE", 0.05)


def worst_group(predicted, file):
    bird, place = file.labels.values[file.is_test].T
    return min(np.mean(predicted[(bird == b) & (place == p)] == b) for b, p in np.ndindex(2, 2))


def with_values(file, values):
    return replace(file, labels=replace(file.labels, values=values))


def test_the_usual_protocol_from_the_command_to_new_rows(embeddings, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    file = embeddings()
    file.labels.values[file.split == 0, 1] = np.nan
    write_codes("codes.npz", file)
    run("codes.npz --pair bird place --map reweight --out out")
    content, said = read_scores("out/scores.json"), capsys.readouterr().out
    scores = content["scores"]
    assert content["matrices"]["adapted_240/labelled_rows"].count(600) == 1
    assert scores["adapted_240/worst_group/bird"] > scores["worst_group/bird"] + 0.2
    assert scores["adapted_240/probe_leak/bird"] < 0.2 < 0.5 < scores["probe_leak/bird"]
    assert said.splitlines()[4].startswith("worst group") and "on pairs" not in said
    assert Path("out/figures/groups.png").exists()

    run("codes.npz --apply out/map_240.npz --out new.csv")
    new = read_codes("new.csv")
    np.testing.assert_array_equal(new.codes[:, :-1], file.codes)
    np.testing.assert_array_equal(new.split, file.split)
    predicted = load_map("out/map_240.npz").predict(file.codes[file.is_test])
    np.testing.assert_array_equal(predicted, new.codes[file.is_test, -1] > 0)
    assert worst_group(predicted, file) == pytest.approx(scores["adapted_240/worst_group/bird"])


def test_reweight_is_as_good_as_plain_scikit_learn(embeddings):
    gains = []
    for seed in range(3):
        file = embeddings(seed, agreeing=(0.95, 0.7, 0.5))
        rows, test = np.flatnonzero(file.split == 1), file.codes[file.is_test]
        groups = file.labels.values[rows] @ [2, 1]
        least = np.unique(groups, return_counts=True)[1].min()
        even = np.concatenate([rows[groups == group][:least] for group in range(4)])
        plain = make_pipeline(StandardScaler(), LogisticRegression())
        plain.fit(file.codes[even], file.labels.values[even, 0])
        ours = fit_map(file.codes[rows], file.labels[rows], "reweight")
        gains.append(worst_group(ours.predict(test), file) - worst_group(plain.predict(test), file))
    assert np.median(gains) > -0.02


@pytest.mark.parametrize("kind", ["reweight", "erase"])
@pytest.mark.usefixtures("_short_search")
def test_test_rows_tune_nothing_where_there_are_no_validation_rows(kind, embeddings):
    file = embeddings(width=4, sizes=(200, 0, 100), agreeing=(0.8, 0.5, 0.5))
    codes, values = file.codes.copy(), file.labels.values.copy()
    codes[200:], values[200:] = 3 * codes[200:] + 1, 1 - values[200:]
    other = replace(with_values(file, values), codes=codes)
    one, two = (adapt_codes(each, pair=PAIR, kind=kind) for each in (file, other))
    assert list(one.fits) == [200]
    assert "adapted_200/worst_group/bird" in one.record.scores
    np.testing.assert_array_equal(one.largest.map(file.codes), two.largest.map(file.codes))


def test_erase_is_the_published_formula_on_balanced_rows():
    rng = np.random.default_rng(0)
    values = np.indices((2, 3, 40)).reshape(3, -1).T[:, :2]
    places = np.eye(3)[values[:, 1]]
    codes = np.c_[values[:, 0], places, rng.normal(size=(240, 6))] @ rng.normal(size=(10, 6))
    sizes, directions = np.linalg.eigh(np.cov(codes.T))
    whiten, centred = directions / np.sqrt(sizes) @ directions.T, codes - codes.mean(0)
    basis = np.linalg.svd(whiten @ centred.T @ places)[0][:, :2]
    expected = codes - centred @ (np.linalg.inv(whiten) @ basis @ basis.T @ whiten).T
    # Copies of one group's rows unbalance the table, and the weights undo that.
    rows = np.r_[:240, :40, :40]
    named = {"bird": values[rows, 0], "place": np.array(list("abc"))[values[rows, 1]]}
    eraser = fit_map(codes[rows], as_codes(codes[rows], named).labels, "erase")
    np.testing.assert_allclose(eraser(codes), expected, atol=1e-6)


def test_erase_on_correlated_rows_spares_the_target(embeddings):
    file = embeddings(width=8, sizes=(1500, 0, 800))
    bird, place = file.labels.values.T
    result = adapt(
        file.codes, factors={"bird": bird, "place": place}, split=file.split, kind="erase"
    )
    scores = result.record.scores
    assert scores["worst_group/bird"] < 0.7 < 0.85 < scores["adapted_1500/worst_group/bird"]
    assert scores["adapted_1500/accuracy/place"] < 0.65
    assert "place is erased along 1 direction" in str(result) and "harms" not in str(result)


@pytest.mark.usefixtures("_short_search")
def test_reweight_takes_many_classes_and_quantities():
    rng = np.random.default_rng(0)
    kind, age = rng.integers(3, size=300), rng.uniform(20, 60, 300)
    codes = np.c_[np.eye(3)[kind], age / 10] + rng.normal(0, 0.1, (300, 4))
    names = np.array(["ant", "bee", "cow"])[kind]
    classifier = fit_map(codes, as_codes(codes, {"kind": names, "age": age}).labels, "reweight")
    np.testing.assert_array_equal(np.array(classifier.classes)[classifier.predict(codes)], names)
    ridge = fit_map(codes, as_codes(codes, {"age": age, "kind": names}).labels, "reweight")
    assert np.std(ridge.predict(codes) - age) < 1.2


@pytest.mark.parametrize("kind", ["unmix", "reweight", "erase"])
def test_factors_that_always_agree_are_refused(kind, embeddings):
    with pytest.raises(CorrdisError, match=r"determines the other.*--suggest"):
        adapt_codes(embeddings(agreeing=(1, 1, 0.5)), 100, PAIR, kind)


def test_validation_rows_that_stand_in_for_test_rows_never_teach(embeddings):
    file = embeddings(sizes=(100, 100, 0))
    file.labels.values[:100, 1] = np.nan
    with pytest.raises(CorrdisError, match="100 validation rows, which stand in for test rows"):
        adapt_codes(file, pair=PAIR, kind="reweight")


@pytest.mark.parametrize("width", [8, 96])
def test_erase_removes_every_direction_of_numbered_classes(width):
    rng = np.random.default_rng(0)
    y, hospital = rng.integers(2, size=1200), rng.integers(4, size=1200)
    codes = rng.normal(size=(1200, width))
    codes[:, :5] += np.c_[4 * y, 5 * np.eye(4)[hospital]]
    labels = as_codes(codes, {"y": y, "hospital": hospital}).labels
    erased = fit_map(codes[:600], labels[:600], "erase")(codes)
    for truth, low, high in (hospital, 0, 0.4), (y, 0.95, 1):
        probe = LogisticRegression().fit(erased[600:900], truth[600:900])
        assert low <= probe.score(erased[900:], truth[900:]) <= high


def test_erase_takes_one_direction_where_ordered_classes_lie_on_a_line():
    rng = np.random.default_rng(0)
    y, size = rng.integers(2, size=600), rng.integers(8, size=600)
    codes = np.pad(np.c_[4 * y, size], [(0, 0), (0, 8)]) + rng.normal(size=(600, 10))
    assert len(fit_map(codes, as_codes(codes, {"y": y, "size": size}).labels, "erase").effects) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_group_of_one_row_still_gives_a_layer(embeddings, seed):
    file = embeddings(seed)
    group = file.labels.values @ [2, 1]
    rows = np.concatenate([np.flatnonzero(group == g)[:n] for g, n in enumerate([48, 1, 5, 46])])
    assert fit_map(file.codes[rows], file.labels[rows], "reweight").weights.all()


@pytest.mark.usefixtures("_short_search")
def test_suggested_rows_serve_reweight_better_than_random_ones(embeddings):
    file = embeddings(sizes=(2000, 0, 800))
    values = file.labels.values * [1, np.nan]
    hidden = replace(file, labels=replace(file.labels, values=values))
    suggested, drawn = (
        worst_group(
            fit_map(file.codes[rows], file.labels[rows], "reweight").predict(file.codes[2000:]),
            file,
        )
        for rows in (suggest_rows(hidden, 100, PAIR), np.arange(100))
    )
    assert suggested > max(drawn, 0.75)
