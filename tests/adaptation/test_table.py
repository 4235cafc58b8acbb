"""Adapting a codes file: which rows teach, which are scored, and what is said of the result."""

import re
from dataclasses import replace

import numpy as np
import pytest

from lightning_corrdis.adaptation import adapt_codes, findings, summary
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import read_codes

PAIR = ("size", "angle")


def with_values(file, values, **changes):
    return replace(file, labels=replace(file.labels, values=values, **changes))


def emptied(file, rows, factors):
    values = file.labels.values.copy()
    values[rows, factors] = np.nan
    return with_values(file, values)


def scored_rows(result):
    return np.concatenate([result.before.train.rows, result.before.test.rows])


def text(result):
    return " ".join(summary(result).split())


@pytest.fixture(scope="module")
def result(made_up):
    with pytest.warns(match="noisy and biased"):
        return adapt_codes(made_up(), [60, 30])


def test_a_turned_pair_is_found_and_disentangled(result):
    scores = result.record.scores
    assert result.pair == PAIR
    assert scores["entanglement/pair"] > 0.4
    for budget in 30, 60:
        assert scores[f"adapted_{budget}/entanglement/pair"] < 0.01
        assert scores[f"adapted_{budget}/dci/disentanglement"] > 0.99
        assert scores[f"adapted_{budget}/accuracy/color"] == 1
    said = text(result)
    assert "With 60 labels the pair is no longer entangled" in said
    assert "most correlated on 30 rows" in said
    assert "color 1.00 1.00 1.00" in said
    assert "harms" not in said and "hold" not in said


def test_every_budget_is_scored_on_the_same_other_rows(result):
    few, many = (result.fits[budget].labelled.rows for budget in (30, 60))
    assert few.tolist() == many[:30].tolist()
    assert sorted([*many, *scored_rows(result)]) == list(range(450))
    for after in result.after.values():
        np.testing.assert_array_equal(after.test.rows, result.before.test.rows)


@pytest.mark.parametrize("kind", ["linear", "mlp", "gp"])
def test_no_other_rows_label_reaches_the_pair_the_latents_or_the_map(kind, made_up):
    file = made_up(120)
    clean = adapt_codes(file, 40, kind=kind)
    rows = clean.largest.labelled.rows
    # The other rows get another correlated pair, and a class that shifts every class index.
    values = np.random.default_rng(0).integers(3, size=(120, 3)).astype(float)
    values[:, 1] = values[:, 0]
    values[rows] = file.labels.values[rows] + 1
    classes = (("-7", "0", "1"), ("-7", "0", "1", "2"), ("-7", "0", "1", "2"))
    corrupted = adapt_codes(with_values(file, values, classes=classes), 40, kind=kind)
    assert corrupted.pair == clean.pair == PAIR
    np.testing.assert_array_equal(corrupted.adapted(40).codes, clean.adapted(40).codes)


def test_the_seed_chooses_the_labelled_rows(made_up):
    rows = [adapt_codes(made_up(60), 20, seed=seed).largest.labelled.rows for seed in (0, 0, 1)]
    assert rows[0].tolist() == rows[1].tolist() != rows[2].tolist()


def test_a_files_split_is_law(made_up):
    file = replace(made_up(), split=np.repeat([0, 1, 2], [250, 50, 150]))
    few, all_ = (adapt_codes(file, budget, PAIR) for budget in (50, 300))
    for result, last in (few, 250), (all_, 300):
        assert result.largest.labelled.rows.max() < last
        assert result.before.train.rows.max() < 250
        assert result.before.test.rows.tolist() == list(range(300, 450))
        assert "250 training, 50 validation and 150 test rows" in text(result)
        np.testing.assert_array_equal(result.adapted(result.largest.budget).split, file.split)
    # With no training row left, the map's rows train the trees, but give no evidence on it.
    assert all_.record.protocol["adaptation"]["adapted_300"]["verdicts"][0]["rows"] == 150
    with pytest.raises(CorrdisError, match=r"only 300 rows .* beside 150 test rows"):
        adapt_codes(file, 301, PAIR)


def test_a_repeat_of_a_labelled_row_is_not_scored(made_up):
    file, twice = made_up(100), np.tile(np.arange(100), 2)
    ids = tuple(map(str, twice))
    result = adapt_codes(
        replace(file, codes=file.codes[twice], labels=file.labels[twice], ids=ids), 30, PAIR
    )
    assert {*twice[scored_rows(result)]} == {*range(100)} - {*twice[result.largest.labelled.rows]}


def test_copies_are_found_without_ids_and_ids_may_start_again_in_each_part(made_up):
    file, rows = made_up(200), np.r_[:200, :20]
    file = replace(file, codes=file.codes[rows], labels=file.labels[rows])
    ids = tuple(map(str, np.r_[:100, :120]))
    file = replace(file, ids=ids, is_test=np.arange(220) >= 100)
    assert adapt_codes(file, 100, PAIR).before.test.rows.tolist() == list(range(100, 200))


def test_a_budget_that_leaves_too_few_rows_still_gives_codes(made_up):
    result = adapt_codes(made_up(100), 80, PAIR)
    assert result.record.scores == {}
    assert "80 labels leave 20 other rows, and scores need 100" in text(result)
    assert result.adapted(80).codes.shape == (100, 4)


def test_a_table_with_few_labels_is_adapted_in_every_row(made_up):
    file = made_up()
    result = adapt_codes(emptied(file, slice(60, None), slice(None)))
    adapted = result.adapted(60).codes[:, result.largest.map.latents]
    np.testing.assert_allclose(adapted, file.labels.values[:, 1:], atol=0.2)
    assert all("unsupervised/" in key for key in result.record.scores)
    assert "supervised scores" in result.record.protocol["skipped"]
    assert "Cannot compute the leak" in text(result)
    assert "hold" not in text(result)


def test_the_factors_that_have_labels_are_still_scored(made_up):
    no_pair = adapt_codes(emptied(made_up(), slice(60, None), slice(1, 3)), pair=PAIR)
    assert no_pair.record.factors == ["color"]
    assert no_pair.record.scores["adapted_60/accuracy/color"] == 1
    assert "Cannot compute the pair's scores" in text(no_pair)

    only_pair = adapt_codes(emptied(made_up(), slice(80, None), 0), 20, PAIR[::-1])
    assert only_pair.record.factors == list(PAIR)
    assert len(scored_rows(only_pair)) == 430
    assert only_pair.record.scores["adapted_20/entanglement/pair"] < 0.01
    assert "accuracy/color" in only_pair.record.protocol["skipped"]


@pytest.mark.parametrize("labelled", [450, 60])
def test_a_factor_that_the_codes_do_not_hold_is_named(labelled, made_up):
    file = made_up()
    file.codes[:, 1] = (file.codes[:, 1] + file.codes[:, 2]) / 2
    file.codes[:, 2] = 0
    found = findings(adapt_codes(emptied(file, slice(labelled, None), slice(None)), 60, PAIR))
    assert found[0].startswith("The codes may not hold angle")
    assert found[1].startswith("No map can add what is not there")
    # The owner of a codes file may have no encoder to train.
    assert not re.search(r"--map|train", " ".join(found))


def test_a_pair_that_stays_entangled_is_named(made_up):
    # One latent holds both factors, in an order that no line can undo.
    file = made_up()
    _, size, angle = file.labels.values.T.astype(int)
    file.codes[:, 1] = np.array([[4, 0, 7], [2, 8, 5], [1, 6, 3]])[size, angle]
    file.codes[:, 2:] = 0
    said = text(adapt_codes(file, 100, PAIR))
    assert "still entangled" in said and "Try --map unmix" in said


def test_a_factor_that_loses_its_latent_is_named(made_up):
    # z1 tells size and, faintly, color. The classifier keeps only the size.
    file = made_up()
    color, size, angle = file.labels.values.T
    file.codes[:, :3] = np.stack([0 * size, size + color / 5, angle], axis=1)
    said = text(adapt_codes(file, 100, PAIR, "mlp"))
    assert re.search(r"harms color \(1.00 to 0.[45]\d\): it overwrites z1,", said)


@pytest.mark.parametrize(
    ("labels", "pair", "labelled", "message"),
    [
        (5, PAIR, 100, "5 labelled rows are too few"),
        (101, PAIR, 100, "only 100 rows have labels of both 'size' and 'angle'"),
        (50, None, 40, "only 40 rows have every label"),
        (None, PAIR, 100, "every row is labelled"),
        (None, PAIR, 4, "4 rows have labels of both"),
        (60_000, PAIR, 100, "past the limit"),
        (20.5, PAIR, 100, "whole numbers"),
        (20, ("size", "weight"), 100, "unknown factor 'weight'"),
    ],
)
def test_mistakes_are_named(labels, pair, labelled, message, made_up):
    with pytest.raises(CorrdisError, match=message):
        adapt_codes(emptied(made_up(100), slice(labelled, None), slice(None)), labels, pair)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_ten_thousand_labels_leave_enough_of_a_reference_file_to_score(reference):
    result = adapt_codes(read_codes(reference / "codes_entangled.npz"), 10_000, kind="gp")
    assert result.pair == ("object_size", "azimuth")
    assert result.before.test.rows.min() >= 10_000
    assert result.record.scores["adapted_10000/entanglement/pair"] < 0.09
