"""The remedies for a shortcut, and the model that they hand back."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from lightning_corrdis import adapt
from lightning_corrdis.adaptation import load_map, save_map
from lightning_corrdis.commands import main
from lightning_corrdis.encoding import encode
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import write_codes
from lightning_corrdis.metrics import last_layer
from lightning_corrdis.study.report.remedies import outcomes

PAIR = ["bird", "place"]
BEST = norm.cdf(1.5)
"""The accuracy in every group of a classifier that reads the bird's own direction."""


def worst_group(right, file):
    groups = (file.labels.values @ [2, 1])[file.is_test]
    return min(right[file.is_test][groups == group].mean() for group in range(4))


@pytest.mark.parametrize("kind", [None, "group_weights", "dfr", "group_dro", "jtt", "afr"])
def test_each_last_layer_lifts_the_worst_group(kind, embeddings):
    file = given = embeddings(width=64)
    if kind in last_layer.WITHOUT_GROUPS:
        values = np.where((file.split == 0)[:, None] & [False, True], np.nan, file.labels.values)
        given = replace(file, labels=replace(file.labels, values=values))
    result = adapt(given, PAIR, kind=kind)
    assert (result.largest.map.kind, [*result.fits]) == (kind or "reweight", [840])
    worst = worst_group(result.estimator.predict(file.codes) == file.labels.values[:, 0], file)
    scores = result.record.scores
    assert scores["adapted_840/worst_group/bird"] == pytest.approx(worst)
    least = scores["worst_group/bird"] + 0.05 if kind in ("jtt", "afr") else BEST - 0.1
    assert worst > least and "a gain" in str(result)


def test_without_a_shortcut_the_remedy_is_no_change(embeddings):
    even = embeddings(width=4, agreeing=(0.5, 0.5, 0.5))
    assert "The worst group: no change" in str(adapt(even, PAIR, kind="group_weights"))


def test_a_missing_label_does_not_cost_a_file_its_test_rows(embeddings):
    file = replace(embeddings(width=4), split=None)
    file.labels.values[0, 1] = np.nan
    result = adapt(file, PAIR, kind="group_weights")
    assert len(result.largest.labelled.codes) == pytest.approx(1640 * 2 / 3, abs=2)
    assert result.record.scores[f"{result.largest.name}/worst_group/bird"] > 0.8


def test_group_weights_equal_a_fit_to_repeated_rows():
    rng = np.random.default_rng(0)
    groups = np.repeat(range(4), [120, 20, 40, 60])
    inputs = np.c_[groups // 2, groups % 2] + rng.normal(size=(240, 2))
    layer = last_layer.group_weights(
        last_layer.Rows(inputs, groups // 2, groups, groups < 0, 2), 1e6
    )
    rows = np.repeat(range(240), 120 // np.bincount(groups)[groups])
    plain = LogisticRegression(C=1e6).fit(inputs[rows], groups[rows] // 2)
    assert_allclose(layer[:, 0], [*plain.coef_[0], *plain.intercept_], atol=0.01)


def test_group_dro_lowers_the_worst_groups_loss_below_that_of_equal_weights():
    rng = np.random.default_rng(0)
    groups = np.repeat(range(4), 300)
    inputs = (np.array([-2, -0.3, 2, 2])[groups] + rng.normal(size=1200))[:, None]
    rows = last_layer.Rows(inputs, groups // 2, groups, groups < 0, 2)
    equal, robust = (
        np.bincount(groups, rows.losses(recipe(rows, 1.0))).max() / 300
        for recipe in (last_layer.group_weights, last_layer.group_dro)
    )
    assert robust < 0.85 * equal


@pytest.mark.parametrize(
    "names",
    [[-1, 1], [10, 2], ["wren", "gull"], [False, True], ["a", "c", "b"], ["02", "01"]],
    ids=str,
)
def test_the_classifier_gives_the_users_labels_in_a_pipeline_and_in_torch(names, tmp_path):
    rng = np.random.default_rng(0)
    truth, place = rng.integers(len(names), size=300), rng.integers(2, size=300)
    codes = np.c_[np.eye(len(names))[truth], place] + rng.normal(0, 0.1, (300, len(names) + 1))
    y = np.array(names)[truth]
    result = adapt(codes, factors={"y": y, "place": place}, pair=["y", "place"], kind="dfr")
    pipeline = make_pipeline(FunctionTransformer(np.negative), result.estimator)
    assert clone(pipeline).fit(-codes, y).score(-codes, y) == 1
    save_map(tmp_path / "map.npz", result.largest.map)
    said = load_map(tmp_path / "map.npz").predict(codes)
    assert (said == y).all() and said.dtype == y.dtype
    chances = pipeline.predict_proba(-codes)
    assert (pipeline.classes_[chances.argmax(1)] == y).all()
    assert_allclose(
        result.module()(torch.tensor(codes).float()).softmax(1).data, chances, atol=1e-4
    )


@pytest.mark.parametrize("kind", ["linear", "unmix", "erase"])
def test_any_other_map_transforms_and_passes_its_gradient(kind, made_up):
    file = made_up()
    file = replace(file, labels=replace(file.labels, exact=True))
    result = adapt(file, ["size", "angle"], kind=kind, labels=100)
    columns = pd.DataFrame(file.codes, columns=file.code_names).iloc[:, ::-1]
    assert_allclose(result.estimator.transform(columns), result.largest.map(file.codes))
    module, codes = result.module().double(), torch.tensor(file.codes[:2], requires_grad=True)
    assert_allclose(module(codes).data, result.largest.map(file.codes[:2]), atol=1e-5)
    assert torch.autograd.gradcheck(module, codes, eps=1e-4, atol=1e-3)


def test_after_erase_a_fresh_probe_says_what_is_left(embeddings):
    """The erased direction is estimated, so few labels leave more of a loud attribute."""
    file = embeddings(width=16, sizes=(600, 2000, 800))
    few, many = (
        adapt(file, PAIR, kind="erase", labels=count).record.scores[
            f"adapted_{count}/fresh_probe/place"
        ]
        for count in (20, 2000)
    )
    assert many == pytest.approx(0.5, abs=0.07) and few > many + 0.15


def test_a_map_refuses_another_encoder_of_the_same_width(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    factors = rng.integers(2, size=(200, 2))
    vectors = (factors + rng.normal(0, 0.2, (200, 2))).astype("f4")
    np.savez("rows.npz", images=vectors, factors=factors, factor_names=PAIR)
    for name, seed in ("first", 0), ("again", 0), ("second", 1):
        torch.manual_seed(seed)
        encode(torch.nn.Linear(2, 3), "rows.npz", f"{name}.npz")
    save_map("map.npz", adapt("first.npz", PAIR, kind="group_weights").largest.map)
    main(["adapt", "again.npz", "--apply", "map.npz", "--out", "same.npz"])
    assert_allclose(
        np.load("same.npz")["codes"], load_map("map.npz")(np.load("first.npz")["codes"])
    )
    with pytest.raises(SystemExit):
        main(["adapt", "second.npz", "--apply", "map.npz", "--out", "other.npz"])
    assert "fitted to the encoder" in capsys.readouterr().err


def test_a_report_has_a_row_for_each_remedy_with_its_values_after(embeddings, tmp_path, capsys):
    worst = {}
    for seed in range(2):
        write_codes(
            file := tmp_path / f"codes_seed{seed}.npz", embeddings(seed, 64, (300, 80, 300))
        )
        for kind in ("group_weights", "group_dro"):
            record = adapt(file, PAIR, kind=kind, seed=seed).record
            (folder := tmp_path / f"runs/{kind}-{seed}").mkdir(parents=True)
            record.write(folder / "scores.json")
            worst["No remedy", seed] = record.scores["worst_group/bird"]
            worst[kind, seed] = record.scores["adapted_380/worst_group/bird"]
    main(["report", str(tmp_path / "runs")])
    (table,) = (tmp_path / "runs").glob("export/*remedies.tex")
    rows = [line for line in table.read_text().splitlines() if "codes" in line and "&" in line]
    titles = {"No remedy": "No remedy", "group_weights": "Group weights", "group_dro": "Sagawa"}
    for row, (kind, title) in zip(rows, titles.items(), strict=True):
        assert title in row and f"{worst[kind, 0]:.2f}, {worst[kind, 1]:.2f}" in row


@pytest.mark.parametrize(
    ("audits", "rows"),
    [
        ([("layer0", 0), ("layer0", 1), ("layer1", 0), ("layer1", 1)], [2, 2]),
        ([("layer0", 0), ("layer1", 0)], [1, 1]),
        ([("enc_0", 0), ("enc_0", 1), ("enc_0", 2)], [3]),
        ([("run1/codes", 7), ("run2/codes", 8)], [2]),
        ([("seed1/codes", 0), ("seed2/codes", 0)], [2]),
    ],
)
def test_only_seeds_share_a_row(audits, rows):
    made = {"command": "audit", "pair": PAIR}
    records = [Record(made | {"source": source, "seed": seed}) for source, seed in audits]
    for record in records:
        record.shortcuts = [{"target": "bird", "attribute": "place"}]
    found = outcomes(pd.DataFrame({"record": records, "missing": None, "method": None}))
    assert found.groupby("codes").size().tolist() == rows
