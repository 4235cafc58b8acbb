"""`unmix`, and the rows that `--suggest` chooses for it."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lightning_corrdis.adaptation import adapt_codes, fit_map, load_map, save_map, suggest_rows
from lightning_corrdis.adaptation.label_tables import LabelTable
from lightning_corrdis.adaptation.predictors import Process
from lightning_corrdis.adaptation.suggestions import _NOISE, _most_telling
from lightning_corrdis.commands import main
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.record import read_scores
from lightning_corrdis.io.tables import as_codes, read_codes, write_codes

SAVED = Path(__file__).parents[1] / "data" / "maps"


def run(line):
    main(["adapt", *line.split()])


@pytest.fixture(autouse=True)
def _small_denoiser(monkeypatch):
    monkeypatch.setattr("lightning_corrdis.adaptation.features._NOISY_ROWS", 2_000)
    monkeypatch.setattr("lightning_corrdis.adaptation.features._POINTS", 100)


def noisy(rows=3_000, r=0.8, seed=0):
    """z0 holds a + b well, z1 holds a - b badly, and z2 something else."""
    rng = np.random.default_rng(seed)
    a, b = rng.multivariate_normal([0, 0], [[1, r], [r, 1]], rows).T
    codes = np.c_[a + b, a - b, 0 * a] + rng.normal(size=(rows, 3)) * [0.1, 0.5, 1]
    return as_codes(codes, {"a": a, "b": b})


def leak(fitted):
    """By least squares on independent factors, which is not how the package measures it."""
    new = noisy(20_000, r=0, seed=9)
    outputs = fitted(new.codes)[:, [own[0] for own in fitted.written]]
    slopes = np.linalg.lstsq(new.labels.values, outputs - outputs.mean(0))[0]
    return max(abs(slopes[1, 0] / slopes[0, 0]), abs(slopes[0, 1] / slopes[1, 1]))


def unmixed(file, rows):
    others = np.delete(file.codes, rows, axis=0)
    options = {"unlabelled": others, "code_names": file.code_names}
    return fit_map(file.codes[rows], file.labels[rows], "unmix", **options)


def test_unmix_removes_the_leak_that_regression_leaves():
    file, draws = noisy(), np.arange(300).reshape(3, 100)
    # The best prediction shrinks a - b by 0.4 / (0.4 + 0.25), which is a leak of 0.24.
    plain = [leak(fit_map(file.codes[rows], file.labels[rows], "linear")) for rows in draws]
    assert np.median(plain) == pytest.approx(0.24, abs=0.08)
    assert np.median([leak(unmixed(file, rows)) for rows in draws]) < 0.12


def test_rows_that_were_chosen_by_their_codes_do_not_bias_it():
    file = noisy()
    rows = np.flatnonzero(np.abs(file.codes[:, 1]) > 0.8)[:150]
    assert leak(unmixed(file, rows)) < 0.12


def test_a_row_is_left_out_as_if_the_process_were_fitted_without_it():
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(2, 20, 2))
    left_out = Process.smoothed(inputs, targets, np.ones(2), 0.1, 0)[1]
    without = Process.smoothed(inputs[1:], targets[1:], np.ones(2), 0.1, 0)[0]
    np.testing.assert_allclose(left_out[:1], without(inputs[:1]), atol=1e-6)


@pytest.mark.parametrize("kind", ["linear", "gp", "unmix", "reweight", "erase"])
@pytest.mark.usefixtures("_short_search")
def test_units_and_offsets_change_nothing_and_a_map_survives_saving(kind, made_up, tmp_path):
    file = made_up(700)
    labels = as_codes(file.codes, file.labels.values[:, 1:]).labels[:60]
    units, offsets, found = np.array([1, 1e-9, 1e4, 1]), np.array([0, 0, 0, 1e6]), []
    for codes in file.codes, file.codes * units + offsets:
        fitted = fit_map(codes[:60], labels, kind, unlabelled=codes[60:])
        save_map(tmp_path / "map.npz", fitted)
        np.testing.assert_array_equal(load_map(tmp_path / "map.npz")(codes), fitted(codes))
        found.append(fitted(codes)[:, [column for own in fitted.written for column in own]])
        if kind == "erase":
            found[-1] = (fitted(codes) - codes) / codes.std(0)
    np.testing.assert_allclose(*found, atol=1e-2)


@pytest.mark.parametrize("kind", ["unmix", "reweight", "erase"])
def test_a_map_of_the_second_format_still_gives_its_codes(kind):
    with np.load(SAVED / "format_2.npz") as recorded:
        adapted = load_map(SAVED / f"format_2_{kind}.npz")(recorded["codes"])
        np.testing.assert_allclose(adapted, recorded[kind], atol=1e-6)


def test_classes_without_an_order_get_a_latent_each(made_up):
    file = made_up()
    _, size, shape = file.labels.values.T.astype(int)
    named = as_codes(file.codes, {"size": size, "shape": np.array(["x", "y", "z"])[shape]})
    named = replace(named, code_names=("mu_a", "mu_b", "mu_c", "mu_4"))
    adapted = unmixed(named, np.arange(80)).apply(named)
    assert adapted.code_names[4:] == ("mu_5", "mu_6", "mu_7", "mu_8")
    np.testing.assert_array_equal(adapted.codes[:, :4], file.codes)
    np.testing.assert_array_equal(adapted.codes[:, 5:].argmax(1), shape)


def test_clean_old_latents_do_not_hide_what_the_map_wrote(made_up):
    file = made_up()
    file.codes[:, 1:3] = file.labels.values[:, 1:] + file.codes[:, 3:] / 50
    # The map's 60 rows, and only they, have their two labels swapped.
    rows, values = np.arange(60), file.labels.values.copy()
    values[rows, 1:] = values[rows, :0:-1]
    wrong = replace(file, labels=replace(file.labels, values=values))
    result = adapt_codes(wrong, 60, ("size", "angle"), "unmix", rows=rows)
    assert result.record.scores["adapted_60/map_leak/pair"] > 1
    assert "Those are entangled" in " ".join(str(result).split())


def test_each_suggestion_lowers_the_variance_most():
    points = np.random.default_rng(0).normal(size=(30, 2))
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(-1) / 2)

    def explained(rows):
        inner = kernel[np.ix_(rows, rows)] + _NOISE * np.eye(len(rows))
        return np.diag(kernel[:, rows] @ np.linalg.solve(inner, kernel[rows])) @ (
            1 / kernel.mean(1)
        )

    rows = [0, 1]
    for _ in range(5):
        rows.append(max({*range(30)} - {*rows}, key=lambda row: explained([*rows, row])))
    assert _most_telling(kernel, np.ones(30), 2, 5) == rows[2:]


@pytest.mark.parametrize(
    ("known", "least"),
    [(np.s_[:0], 0.075), (np.s_[:, 0], 0.4), (np.s_[:100], 0.2)],
    ids=["no labels", "the class everywhere", "a first round"],
)
def test_suggested_rows_lie_off_the_correlation_more_than_a_twentieth_do(known, least, embeddings):
    file = embeddings(width=4, sizes=(1_000, 0, 300))
    values = np.full_like(file.labels.values, np.nan)
    values[known] = file.labels.values[known]
    hidden = replace(file, labels=replace(file.labels, values=values))
    rows = suggest_rows(hidden, 60, ("bird", "place"))
    bird, place = file.labels.values[rows].T
    assert np.mean(bird != place) > least
    assert len(set(rows)) == 60 and rows.max() < 1_000
    if np.isnan(values).all():
        np.testing.assert_array_equal(suggest_rows(file, 60, ("bird", "place")), rows)


def test_two_rounds_of_suggestions_are_filled_in_and_handed_back(
    made_up, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    file, shapes = made_up(), ["Cube", "=ring", "heart"]
    write_codes("codes.npz", as_codes(file.codes, ids=[f"{row:04}" for row in range(450)]))

    def fill(name):
        header, *rows = csv.reader(Path(name).read_text().splitlines())
        assert header == ["row", "id", "size", "shape"] and len(rows) == 25
        lines = ["Row;ID;Size;Shape"]
        for row, *_ in sorted(rows):
            _, size, shape = file.labels.values[int(row)]
            lines.append(f"{row};{row};{size:.0f},5;{shapes[int(shape)]}")
        Path(name).write_text("\n".join(lines))

    def refused(line):
        with pytest.raises(SystemExit):
            run(line)
        return capsys.readouterr().err

    run("codes.npz --pair size shape --suggest 25 --out one.csv")
    assert "holds no labels" in refused("codes.npz --labels one.csv --out out")
    fill("one.csv")
    assert "may hold your labels" in refused("codes.npz --suggest 25 --out one.csv")
    run("codes.npz --pair size shape --suggest 25 --labels one.csv --out two.csv")
    fill("two.csv")
    main(capsys.readouterr().out.splitlines()[-3].split()[1:])
    assert read_scores("adapted/scores.json")["protocol"]["adaptation"]["labels"] == [50]
    adapted = read_codes("adapted/adapted_50.npz")
    np.testing.assert_allclose(adapted.codes[:, 4], file.labels.values[:, 1] + 0.5, atol=0.3)

    write_codes("other.npz", as_codes(file.codes, ids=[f"{row}.png" for row in range(450)]))
    assert "has another id" in refused("other.npz --labels one.csv --out out")


def test_an_id_that_several_rows_have_is_refused(tmp_path):
    file = replace(as_codes(np.eye(4), partial=True), ids=("0.png", "1.png", "0.png", "2.png"))
    (tmp_path / "rows.csv").write_text("id,a,b\n1.png,0,1\n0.png,1,0\n")
    with pytest.raises(CorrdisError, match="the id of 2 rows"):
        LabelTable(tmp_path / "rows.csv").rows_in(file)
