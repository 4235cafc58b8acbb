"""Each map against an independent answer, and as a file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from lightning_corrdis.adaptation import MAPS, fit_map, load_map, save_map
from lightning_corrdis.adaptation.regression import GaussianProcess
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import as_codes
from lightning_corrdis.metrics.last_layer import RECIPES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SAVED = Path(__file__).parents[1] / "data" / "maps"
MLP = {"hidden_layer_sizes": 100, "learning_rate_init": 0.01, "max_iter": 500, "random_state": 0}
KERNEL = ConstantKernel(1, (1e-2, 1e3)) * RBF([2**0.5] * 2, (1e-2, 1e3)) + WhiteKernel(0.1)


def fitted_to(codes, factors, kind, **options):
    labels = as_codes(
        codes, factors, continuous=options.pop("continuous", ()), exact_labels=True
    ).labels
    return fit_map(codes, labels, kind, **options)


def written(fitted, codes):
    return fitted(codes)[:, [column for own in fitted.written for column in own]]


@pytest.mark.parametrize(
    ("kind", "edges", "model"),
    [
        ("linear", None, LinearRegression()),
        ("gp", None, GaussianProcessRegressor(KERNEL)),
        ("mlp", None, MLPRegressor(**MLP)),
        ("mlp", [-0.5, 0.5], MLPClassifier(**MLP)),
    ],
)
def test_the_papers_maps_equal_scikit_learn(kind, edges, model):
    codes, new, noise = np.random.default_rng(0).normal(size=(3, 40, 2))
    truth = np.sin(codes) + codes[:, ::-1] / 4 + noise / 10
    codes, truth = ((x - x.mean(0)) / x.std(0) for x in (codes, truth))
    truth = truth if edges is None else 10 * np.digitize(truth, edges) + 5
    fitted = fitted_to(codes, truth, kind)
    expected = model.fit(codes, truth[:, 0]).predict(new)
    np.testing.assert_allclose(fitted(new)[:, 0], expected, atol=1e-3)


def test_a_gaussian_process_leaves_rows_out_and_learns_from_more_rows_than_it_keeps():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-2, 2, (3_000, 2))
    clean = 2 * np.sin(inputs[:, 0]) + inputs[:, 1]
    truth, kernel = clean + rng.normal(0, 0.3, len(clean)), (np.full(2, 2.0), 0.02, 0)
    left_out = GaussianProcess.smoothed(inputs[:20], truth[:20], *kernel)[1]
    without = GaussianProcess.smoothed(inputs[1:20], truth[1:20], *kernel)[0]
    np.testing.assert_allclose(left_out[:1], without(inputs[:1]), atol=1e-5)
    sparse = GaussianProcess.smoothed(inputs, truth, *kernel, points=40)[0]
    assert len(sparse.points) == 40 and np.std(sparse(inputs) - clean) < 0.04


def test_only_gp_finds_a_pair_that_is_spread_over_four_latents():
    codes = np.random.default_rng(0).normal(size=(200, 4))
    values = np.c_[codes[:, 0] + codes[:, 1], codes[:, 2] + codes[:, 3] ** 2 / 2]
    linear, gp = (
        np.std(written(fitted_to(codes[:80], values[:80], kind), codes) - values, axis=0)
        for kind in ("linear", "gp")
    )
    assert gp.max() < 0.1 < 0.5 < linear.min()


def test_unmix_removes_the_leak_that_regression_leaves_also_from_rows_chosen_by_their_codes():
    def noisy(rows, r):
        """z0 holds a + b well, z1 holds a - b badly, and z2 something else."""
        rng = np.random.default_rng(0)
        a, b = (values := rng.multivariate_normal([0, 0], [[1, r], [r, 1]], rows)).T
        return np.c_[a + b, a - b, 0 * a] + rng.normal(size=(rows, 3)) * [0.1, 0.5, 1], values

    def leak(kind, rows):
        """By least squares on independent factors, which is not how the package measures it."""
        others = np.delete(codes, rows, axis=0)
        outputs = written(fitted_to(codes[rows], values[rows], kind, unlabelled=others), new)
        slopes = np.linalg.lstsq(independent, outputs - outputs.mean(0))[0]
        return max(abs(slopes[1, 0] / slopes[0, 0]), abs(slopes[0, 1] / slopes[1, 1]))

    (codes, values), (new, independent) = noisy(3_000, 0.8), noisy(5_000, 0)
    # The best prediction shrinks a - b by 0.4 / (0.4 + 0.25), which is a leak of 0.24.
    assert leak("linear", np.arange(1_000)) == pytest.approx(0.24, abs=0.05)
    assert leak("unmix", np.arange(150)) < 0.12
    assert leak("unmix", np.flatnonzero(np.abs(codes[:, 1]) > 0.8)[:150]) < 0.12


def test_maps_predict_the_factors_own_numbers_and_classify_text(made_up):
    file = made_up(60)
    _, size, shape = file.labels.values.T
    factors = {"size": 0.5 + size / 2, "shape": np.array(["x", "y", "z"])[shape.astype(int)]}
    linear = fitted_to(file.codes, factors, "linear")
    np.testing.assert_allclose(written(linear, file.codes), np.c_[factors["size"], shape], atol=0.1)
    np.testing.assert_array_equal(linear(file.codes)[:, [0, 3]], file.codes[:, [0, 3]])

    file = replace(file, code_names=("mu_a", "mu_b", "mu_c", "mu_4"))
    adapted = fitted_to(file.codes, factors, "unmix", code_names=file.code_names).apply(file)
    assert adapted.code_names[4:] == ("mu_5", "mu_6", "mu_7", "mu_8")
    np.testing.assert_array_equal(adapted.codes[:, :4], file.codes)
    np.testing.assert_array_equal(adapted.codes[:, 5:].argmax(1), shape)


def test_reweight_takes_many_classes_and_quantities():
    rng = np.random.default_rng(0)
    kind, age = rng.integers(3, size=60), rng.uniform(20, 60, 60)
    codes = np.c_[np.eye(3)[kind], age / 10] + rng.normal(0, 0.1, (60, 4))
    names = np.array(["ant", "bee", "cow"])[kind]
    classifier = fitted_to(codes, {"kind": names, "age": age}, "reweight")
    np.testing.assert_array_equal(classifier.predict(codes), names)
    ridge = fitted_to(codes, {"age": age, "kind": names}, "reweight")
    assert np.std(ridge.predict(codes) - age) < 1.5  # The noise alone leaves 1.


def test_a_group_of_one_row_still_gives_a_layer(embeddings):
    file = embeddings()
    group = file.labels.values @ [2, 1]
    rows = np.concatenate([np.flatnonzero(group == g)[:n] for g, n in enumerate([48, 1, 5, 46])])
    assert fit_map(file.codes[rows], file.labels[rows], "reweight").weights.all()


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
    np.testing.assert_allclose(fitted_to(codes[rows], named, "erase")(codes), expected, atol=1e-6)


@pytest.mark.parametrize("width", [8, 96])
def test_erase_removes_every_direction_of_numbered_classes(width):
    rng = np.random.default_rng(0)
    y, hospital = rng.integers(2, size=1200), rng.integers(4, size=1200)
    codes = rng.normal(size=(1200, width))
    codes[:, :5] += np.c_[4 * y, 5 * np.eye(4)[hospital]]
    erased = fitted_to(codes[:600], np.c_[y, hospital][:600], "erase")(codes)
    for truth, low, high in (hospital, 0, 0.4), (y, 0.95, 1):
        probe = LogisticRegression().fit(erased[600:900], truth[600:900])
        assert low <= probe.score(erased[900:], truth[900:]) <= high


def test_erase_takes_one_direction_where_ordered_classes_lie_on_a_line():
    rng = np.random.default_rng(0)
    y, size = rng.integers(2, size=600), rng.integers(8, size=600)
    codes = np.pad(np.c_[4 * y, size], [(0, 0), (0, 8)]) + rng.normal(size=(600, 10))
    assert len(fitted_to(codes, {"y": y, "size": size}, "erase").effects) == 1


@pytest.mark.parametrize("kind", [kind for kind in MAPS if kind not in RECIPES])
def test_a_map_is_fitted_and_stored_as_by_the_last_release_in_any_units(kind, tmp_path):
    with np.load(SAVED / "16aac60" / "expected.npz") as stored:
        codes, expected = stored["codes"], stored[kind]
        factors = {name: stored[name][:30] for name in ("size", "shape")}
    released = SAVED / "16aac60" / f"{kind}.npz"
    np.testing.assert_allclose(load_map(released)(codes), expected, atol=1e-6)

    units, offsets = np.array([1e-9, 1e4, 1]), np.array([0, 0, 1e6])
    fitted = fitted_to((moved := codes * units + offsets)[:30], factors, kind)
    save_map(tmp_path / "map.npz", fitted)
    assert {*np.load(tmp_path / "map.npz")} - {"encoder", "given"} == {*np.load(released)}
    adapted = load_map(tmp_path / "map.npz")(moved)
    np.testing.assert_array_equal(adapted, fitted(moved))
    if kind == "reweight":  # Its recipe has changed, and units still do not matter.
        expected = fitted_to(codes[:30], factors, kind)(codes)
    kept = [i for i in range(3) if not any(i in own for own in fitted.written)]
    adapted[:, kept] = (adapted[:, kept] - offsets[kept]) / units[kept]
    np.testing.assert_allclose(adapted, expected, atol=1e-2)


def test_the_earliest_maps_of_both_formats_still_give_their_codes():
    first, second = (
        json.loads((SAVED / "format_1.json").read_text()),
        np.load(SAVED / "format_2.npz"),
    )
    for number, recorded in enumerate([first, second], 1):
        for kind in {*recorded} - {"codes"}:
            adapted = load_map(SAVED / f"format_{number}_{kind}.npz")(recorded["codes"])
            np.testing.assert_allclose(adapted, recorded[kind], atol=1e-6)


def test_columns_in_another_order_are_matched_by_name(made_up):
    fitted, file, order = load_map(SAVED / "format_1_linear.npz"), made_up(20), [2, 0, 3, 1]
    moved = replace(file, codes=file.codes[:, order], code_names=("z2", "z0", "z3", "z1"))
    np.testing.assert_array_equal(fitted.apply(moved).codes, fitted(file.codes)[:, order])
    with pytest.raises(CorrdisError, match="3 latents"):
        fitted(file.codes[:, :3])


def test_what_no_map_can_be_fitted_on_is_refused(made_up):
    file = made_up(60)
    codes, labels = file.codes, file.labels.select([1, 2])
    agreeing = replace(labels, values=labels.values[:, [0, 0]])
    for arguments, named in [
        ((codes[:9], labels[:9]), "--labels"),
        ((codes * [0, 1, 0, 0], labels), "latents"),
        ((codes, replace(labels, values=labels.values * [1, 0])), "'angle'"),
        ((codes, labels, "forest"), "'forest'"),
        *(((codes, agreeing, kind), "--suggest") for kind in ("unmix", "reweight", "erase")),
    ]:
        with pytest.raises(CorrdisError, match=named):
            fit_map(*arguments)


@pytest.mark.parametrize(
    "change",
    [
        {"map_format": 3},
        {"map_format": None},
        {"first_weights": None},
        {"first_weights": np.ones(3)},
        {"first_bias": np.nan},
        {"latents": [1, 9]},
        {"center": np.array([{}, {}])},
    ],
)
def test_a_file_that_is_no_whole_map_is_refused(change, tmp_path):
    with np.load(SAVED / "format_1_linear.npz") as saved:
        arrays = {key: value for key, value in {**saved, **change}.items() if value is not None}
    np.savez(tmp_path / "mine.npz", **arrays)
    with pytest.raises(CorrdisError, match=r"mine\.npz"):
        load_map(tmp_path / "mine.npz")
