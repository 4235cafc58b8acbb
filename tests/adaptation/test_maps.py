"""The predictors equal scikit-learn's, and a map survives being saved."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from lightning_corrdis.adaptation import KINDS, fit_map, load_map, maps, predictors, save_map
from lightning_corrdis.adaptation.fits import on_factors
from lightning_corrdis.adaptation.predictors import Linear, Network, Process
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SAVED = Path(__file__).parents[1] / "data" / "maps"
X, NEW = np.random.default_rng(0).normal(size=(2, 60, 2))
Y = 3 + 2 * np.sin(X[:, 0]) + X[:, 1] + np.random.default_rng(1).normal(0, 0.1, 60)
MLP = {"hidden_layer_sizes": 100, "learning_rate_init": 0.01, "max_iter": 500, "random_state": 0}


@pytest.fixture(scope="module")
def rows(made_up):
    file = made_up(60)
    return file.codes, on_factors(file.labels, (1, 2))


def test_linear_equals_scikit_learn():
    np.testing.assert_allclose(Linear.fit(X, Y)(NEW), LinearRegression().fit(X, Y).predict(NEW))


@pytest.mark.parametrize("edges", [[3], [2, 4]], ids=["two classes", "three classes"])
def test_the_classifier_equals_scikit_learn(edges):
    classes = 10 * np.digitize(Y, edges) + 5
    expected = MLPClassifier(**MLP).fit(X, classes).predict(NEW)
    assert len(set(expected)) == len(edges) + 1
    np.testing.assert_array_equal(Network.fit(X, classes, False, 0)(NEW), expected)


def test_the_regressor_equals_scikit_learn():
    expected = MLPRegressor(**MLP).fit(X, (Y - Y.mean()) / Y.std()).predict(NEW)
    np.testing.assert_allclose(Network.fit(X, Y, True, 0)(NEW), expected * Y.std() + Y.mean())


def test_the_process_equals_scikit_learn():
    kernel = ConstantKernel(1, (1e-2, 1e3)) * RBF([2**0.5] * 2, (1e-2, 1e3)) + WhiteKernel(0.1)
    expected = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, Y).predict(NEW)
    np.testing.assert_allclose(Process.fit(X, Y, 0)(NEW), expected, atol=1e-3)


def test_past_its_bounds_the_process_keeps_few_points_and_learns_from_every_row(monkeypatch):
    monkeypatch.setattr(predictors, "MOST_TUNING_ROWS", 40)
    monkeypatch.setattr(predictors, "MOST_POINTS", 40)
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-2, 2, (4_000, 2))
    truth = 2 * np.sin(inputs[:, 0]) + inputs[:, 1]
    process = Process.fit(inputs, truth + rng.normal(0, 0.3, len(truth)), 0)
    assert len(process.points) == 40
    # Forty rows alone leave an error of about 0.15.
    assert np.std(process(inputs) - truth) < 0.04


@pytest.mark.parametrize("kind", KINDS)
def test_a_map_writes_the_factors_into_two_latents_and_survives_saving(
    kind, rows, made_up, tmp_path
):
    fitted, new = fit_map(*rows, kind), made_up(200, seed=1)
    adapted = fitted(new.codes)
    assert sorted(fitted.latents) == [1, 2]
    np.testing.assert_array_equal(adapted[:, [0, 3]], new.codes[:, [0, 3]])
    np.testing.assert_array_equal(adapted[:, fitted.latents].round(), new.labels.values[:, 1:])

    save_map(tmp_path / "map.npz", fitted)
    loaded = load_map(tmp_path / "map.npz")
    assert (loaded.kind, loaded.pair) == (kind, ("size", "angle"))
    np.testing.assert_array_equal(loaded(new.codes), adapted)


@pytest.mark.parametrize("kind", KINDS)
def test_a_map_of_the_first_format_still_gives_its_codes(kind):
    recorded = json.loads((SAVED / "format_1.json").read_text())
    adapted = load_map(SAVED / f"format_1_{kind}.npz")(recorded["codes"])
    np.testing.assert_allclose(adapted, recorded[kind], atol=1e-6)


def test_only_gp_finds_a_pair_that_is_spread_over_four_latents(monkeypatch):
    monkeypatch.setattr(maps, "MOST_INPUTS", 5)
    rng = np.random.default_rng(0)
    codes = np.hstack([rng.normal(size=(300, 4)), np.zeros((300, 3))])
    values = np.stack([codes[:, 0] + codes[:, 1], codes[:, 2] + codes[:, 3] ** 2 / 2], axis=1)
    labels = Labels(("a", "b"), values, (None, None), (True, True))
    errors = {}
    for kind in "linear", "gp":
        fitted = fit_map(codes[:80], labels[:80], kind)
        errors[kind] = np.std(fitted(codes)[80:, fitted.latents] - values[80:], axis=0)
    assert len(fitted.inputs) == 5
    assert errors["gp"].max() < 0.1 < 0.5 < errors["linear"].min()


def test_a_map_predicts_the_factors_own_numbers_and_classifies_text(rows):
    codes, labels = rows
    classes = (("0.5", "1", "1.5"), ("cube", "heart", "ring"))
    fitted = fit_map(codes, replace(labels, classes=classes, ordered=(True, False)))
    assert [predictor.name for predictor in fitted.predictors] == ["linear", "mlp"]
    assert fitted.classes == ((), classes[1])
    size, shape = fitted(codes)[:, fitted.latents].T
    np.testing.assert_allclose(size, 0.5 + labels.values[:, 0] / 2, atol=0.1)
    np.testing.assert_array_equal(shape, labels.values[:, 1])


def test_columns_in_another_order_are_matched_by_name(made_up):
    fitted, file, order = load_map(SAVED / "format_1_linear.npz"), made_up(5), [2, 0, 3, 1]
    moved = replace(file, codes=file.codes[:, order], code_names=("z2", "z0", "z3", "z1"))
    np.testing.assert_array_equal(fitted.apply(moved).codes, fitted(file.codes)[:, order])


def test_what_no_map_can_be_fitted_on_is_refused(rows):
    codes, labels = rows
    with pytest.raises(CorrdisError, match="9 labelled rows are too few"):
        fit_map(codes[:9], labels[:9])
    with pytest.raises(CorrdisError, match="but 1 of these vary"):
        fit_map(codes * [0, 1, 0, 0], labels)
    with pytest.raises(CorrdisError, match="'angle' has one value"):
        fit_map(codes, replace(labels, values=labels.values * [1, 0]))
    with pytest.raises(CorrdisError, match="unknown map 'forest'"):
        fit_map(codes, labels, "forest")
    with pytest.raises(CorrdisError, match="have 3 latents, but the map was fitted on 4"):
        load_map(SAVED / "format_1_gp.npz")(codes[:, :3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"map_format": 3}, "upgrade"),
        ({"map_format": None}, "no saved map"),
        ({"first_weights": None}, "damaged"),
        ({"first_weights": np.ones(3)}, "damaged"),
        ({"first_bias": np.nan}, "damaged"),
        ({"latents": [1, 9]}, "damaged"),
        ({"center": np.array([{}, {}])}, "damaged"),
    ],
)
def test_a_file_that_is_no_whole_map_is_refused(change, message, tmp_path):
    with np.load(SAVED / "format_1_linear.npz") as saved:
        arrays = {key: value for key, value in {**saved, **change}.items() if value is not None}
    np.savez(tmp_path / "map.npz", **arrays)
    with pytest.raises(CorrdisError, match=message):
        load_map(tmp_path / "map.npz")
