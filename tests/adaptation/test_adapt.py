"""Adapting codes: which rows teach, which are scored, and what is said of the result."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from lightning_corrdis.adaptation import adapt
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.record import Record

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

PAIR = ("size", "angle")
RELEASED = Path(__file__).parents[1] / "data" / "maps" / "16aac60" / "scores.json"


def with_values(file, values, **changes):
    return replace(file, labels=replace(file.labels, values=values, **changes))


def emptied(file, where):
    values = file.labels.values.copy()
    values[where] = np.nan
    return with_values(file, values)


def scored_rows(result):
    return result.before.train.joined(result.before.test).rows


def made(result):
    return result.record.protocol["adaptation"][result.largest.name]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["linear", "unmix", "reweight"])
def test_the_last_releases_scores_hold(kind, reference):
    pair, expected = ("object_size", "azimuth"), json.loads(RELEASED.read_text())[kind]
    path = reference / "codes_entangled.npz"
    scores = adapt(path, pair, kind=kind, labels=100, exact_labels=True).record.scores
    # That release looked for no leak in part of the rows, so its leaks are the least.
    leaks = {key: expected.pop(key) for key in [*expected] if "leak/" in key}
    assert all(scores[key] > size - 1e-4 for key, size in leaks.items() if "probe" not in key)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-4, rel=2e-4)


def test_a_turned_pair_is_found_and_parted_with_each_budget_on_the_same_rows(made_up, tmp_path):
    result = adapt(made_up(), labels=[60, 30])
    scores = result.record.scores
    # Each latent is size ± angle, so either factor moves it as far as the other does.
    assert result.pair == PAIR and scores["leak/pair"] == pytest.approx(1, abs=0.1)
    for budget in 30, 60:
        assert scores[f"adapted_{budget}/leak/pair_high"] < 0.1
        assert scores[f"adapted_{budget}/entanglement/pair"] < 0.01
        assert scores[f"adapted_{budget}/accuracy/color"] == 1
    few, many = (result.fits[budget].labelled.rows for budget in (30, 60))
    assert few.tolist() == many[:30].tolist()
    assert sorted([*many, *scored_rows(result)]) == list(range(300))

    text = str(result)
    assert "ENTANGLED" in text.splitlines()[0] and "SEPARATE" in text.splitlines()[0]
    assert "--pair" in text and "HARM" not in text and "--map" not in text
    result.record.write(tmp_path / "scores.json")
    assert Record.read(tmp_path / "scores.json").summary == text
    assert "adapted_30/mig" in result.record.text(verbose=True)


def test_no_other_rows_label_reaches_the_pair_or_the_map_and_the_seed_draws_the_rows(made_up):
    file = replace(made_up(120), split=np.repeat([0, 2], [80, 40]))
    clean = adapt(file, labels=40)
    rows = clean.largest.labelled.rows
    # The other rows get another correlated pair, and a class that shifts every class index.
    values = np.random.default_rng(0).integers(3, size=(120, 3)).astype(float)
    values[:, 1] = values[:, 0]
    values[rows] = file.labels.values[rows] + 1
    classes = (("-7", "0", "1"), ("-7", "0", "1", "2"), ("-7", "0", "1", "2"))
    corrupted = adapt(with_values(file, values, classes=classes), labels=40)
    assert corrupted.pair == clean.pair == PAIR
    np.testing.assert_array_equal(corrupted.adapted(40).codes, clean.adapted(40).codes)
    assert {*adapt(file, labels=40, seed=1).largest.labelled.rows} != {*rows}


def test_a_files_split_is_law_and_the_maps_rows_give_no_evidence(made_up):
    file = replace(made_up(), split=np.repeat([0, 1, 2], [150, 30, 120]))
    result = adapt(file, PAIR)
    assert sorted(result.largest.labelled.rows) == list(range(180))
    assert result.before.train.rows.tolist() == list(range(150))
    assert result.before.test.rows.tolist() == list(range(180, 300))
    assert made(result)["verdicts"][0]["rows"] == 120
    np.testing.assert_array_equal(result.adapted(180).split, file.split)
    with pytest.raises(CorrdisError, match="180"):
        adapt(file, PAIR, labels=181)


def test_copies_and_ids_of_labelled_rows_are_not_scored(made_up):
    file, rows = made_up(220), np.r_[:220, :20]
    ids = np.r_[:100, :140]  # They start again in the test rows, which end in copies.
    ids[99] = ids[0]
    file = replace(file, codes=file.codes[rows], labels=file.labels[rows], ids=tuple(map(str, ids)))
    file = replace(file, split=np.repeat([0, 2], [100, 140]))
    result = adapt(file, PAIR, labels=90, rows=range(90))
    assert scored_rows(result).tolist() == [*range(99), *range(100, 220)]


def test_few_labels_adapt_every_row_and_score_the_factors_that_they_can(made_up):
    file = made_up()
    result = adapt(emptied(file, np.s_[60:]))
    adapted = result.adapted(60).codes[:, result.largest.map.latents]
    np.testing.assert_allclose(adapted, file.labels.values[:, 1:], atol=0.2)
    assert result.record.scores == {} and "'color'" in str(result)

    no_pair = adapt(emptied(file, np.s_[60:, 1:]), PAIR).record
    assert no_pair.factors == ["color"] and no_pair.scores["adapted_60/accuracy/color"] == 1
    only_pair = adapt(emptied(file, np.s_[80:, 0]), PAIR[::-1], labels=20).record
    assert only_pair.factors == list(PAIR) and only_pair.scores["adapted_20/leak/pair"] < 0.1


@pytest.mark.parametrize("labelled", [300, 100])
def test_a_factor_that_the_codes_do_not_hold_is_named(labelled, made_up):
    file = made_up()
    file.codes[:, 1:3] = file.codes[:, 1:3] @ [[0.5, 0], [0.5, 0]]
    result = adapt(emptied(file, np.s_[labelled:]), PAIR, labels=100)
    assert "hold angle" in str(result) and "--map" not in str(result)


def test_a_harm_to_a_third_factor_is_named(made_up):
    # z1 tells size and, faintly, color. The classifier keeps only the size.
    file = made_up()
    color, size, angle = file.labels.values.T
    file.codes[:, :3] = np.c_[0 * size, size + color / 5, angle]
    text = str(adapt(file, PAIR, kind="mlp", labels=60))
    harm = next(line for line in text.splitlines() if line.startswith("HARM"))
    assert "color" in harm and "1.00" in harm and "--map unmix" in text


def test_clean_old_latents_do_not_hide_what_the_map_wrote(made_up):
    file = made_up()
    file.codes[:, 1:3] = file.labels.values[:, 1:] + file.codes[:, 3:] / 50
    # The map's 60 rows, and only they, have their two labels swapped.
    values = file.labels.values.copy()
    values[:60, 1:] = values[:60, :0:-1]
    result = adapt(with_values(file, values), PAIR, kind="unmix", labels=60, rows=range(60))
    assert result.record.scores["adapted_60/map_leak/pair"] > 1
    assert made(result)["map_verdict"]["verdict"] == "entangled" and "ENTANGLED" in str(result)


def test_reweight_mends_the_worst_group_as_well_as_plain_scikit_learn(embeddings):
    def worst_group(predicted):
        bird, place = file.labels.values[file.is_test].T
        return min(np.mean(predicted[(bird == b) & (place == p)] == b) for b, p in np.ndindex(2, 2))

    file = embeddings()
    file.labels.values[file.split == 0, 1] = np.nan
    result, validation = adapt(file, kind="reweight"), file.split == 1
    scores, test = result.record.scores, file.codes[file.is_test]
    assert sorted(result.largest.labelled.rows) == list(range(600, 840))
    assert scores["adapted_240/probe_leak/bird"] < 0.2 < 0.5 < scores["probe_leak/bird"]
    worst = worst_group(result.largest.map.predict(test))
    assert worst == pytest.approx(scores["adapted_240/worst_group/bird"])
    assert f"{worst:.2f}" in str(result).splitlines()[0] and "HARM" not in str(result)
    plain = LogisticRegression().fit(file.codes[validation], file.labels.values[validation, 0])
    assert worst > max(worst_group(plain.predict(test)) - 0.02, scores["worst_group/bird"] + 0.2)


def test_a_last_layer_that_does_worse_than_the_plain_probe_is_called_a_harm(embeddings):
    file = embeddings(agreeing=(0.5, 0.5, 0.5), sizes=(400, 14, 400))
    said = str(adapt(file, kind="reweight", labels=14))
    assert "HARM" in said and "The mean over groups: a LOSS" in said
    said = str(adapt(file, kind="reweight"))
    assert "HARM" not in said and "The worst group: no change" in said


def test_a_last_layer_is_scored_where_no_plain_probe_can_be_fitted(embeddings):
    result = adapt(emptied(embeddings(sizes=(100, 16, 100)), np.s_[:100, 0]), kind="reweight")
    assert "worst_group/bird" not in result.record.scores
    assert f"{result.record.scores['adapted_16/worst_group/bird']:.2f}" in str(result)


def test_erase_spares_the_target_and_never_sees_the_test_rows(embeddings):
    file = embeddings(width=8, sizes=(1000, 0, 400))
    result = adapt(file, kind="erase")
    scores = result.record.scores
    assert scores["worst_group/bird"] < 0.75 < 0.85 < scores["adapted_1000/worst_group/bird"]
    assert scores["adapted_1000/accuracy/place"] < 0.65 and "HARM" not in str(result)
    blind = adapt(emptied(file, np.s_[1000:]), kind="erase").largest.map
    np.testing.assert_array_equal(blind(file.codes), result.largest.map(file.codes))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"labels": 5}, "--labels"),
        ({"labels": 20.5}, "--labels"),
        ({"labels": 60_000}, "--labels"),
        ({"labels": 101, "pair": PAIR}, "'size', 'angle'"),
        ({"pair": ("size", "weight")}, "'weight'"),
        ({"kind": "erase"}, "--pair"),
        ({"rows": [100]}, "99"),
        ({"seed": -1}, "seed"),
        # Validation rows that stand in for test rows never teach.
        ({"kind": "reweight", "pair": PAIR, "split": ["train"] * 9 + ["val"] * 91}, " 9 "),
    ],
)
def test_mistakes_are_named(options, named, made_up):
    with pytest.raises(CorrdisError, match=named):
        adapt(made_up(100), **options)
