"""Every figure is drawn for real here. Elsewhere `savefig` writes one pixel."""

import re
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image

from lightning_corrdis import figures, metrics
from lightning_corrdis.adaptation import adapt
from lightning_corrdis.evaluation import Evaluation
from lightning_corrdis.figures.scores import (
    adaptation_figures,
    bias_figure,
    dendrogram_figure,
    importance_figure,
)
from lightning_corrdis.io.tables import as_codes

pytestmark = pytest.mark.draws

BAD_MATH = r"$\frac{$"


def pixels(figure):
    FigureCanvasAgg(figure).draw()
    return np.asarray(figure.canvas.buffer_rgba())[..., :3]


def colour_at(picture, axes, x, y):
    across, up = axes.transData.transform((x, y))
    return picture[len(picture) - 1 - int(up), int(across)].tolist()


def texts(figure):
    return {text.get_text().replace(r"\$", "$") for text in figure.findobj(Text)}


def assert_drawn_whole(figure):
    """There is ink on the page, and none at its edges."""
    ink = (pixels(figure) < 250).any(axis=-1)
    assert ink.mean() > 0.01
    assert ink.sum() == ink[2:-2, 2:-2].sum()


def leaky(latents=3, factors=3):
    """Codes in which the first two factors are correlated and share their latents."""
    rng = np.random.default_rng(0)
    values = rng.integers(3, size=(1700, 3))
    values[:, 1] = np.where(rng.random(1700) < 0.5, values[:, 0], values[:, 1])
    codes = values @ [[1, 0.4, 0], [0.4, 1, 0], [0, 0, 1]] + 0.1 * rng.normal(size=(1700, 3))
    words = np.array(["cat", BAD_MATH, "ox"])[values[:, :factors]]
    names, split = ["a", BAD_MATH, "c"][:factors], np.repeat(["train", "test"], [1300, 400])
    return as_codes(codes[:, :latents], words, factor_names=names, split=split)


def evaluated(file, pairs=()):
    return Evaluation.of(file, file.split, pairs)


def test_a_saved_figure_is_a_png_and_a_pdf_and_no_style_changes(tmp_path):
    style = matplotlib.rcParams.copy()
    figure = figures.image_rows(np.zeros((1, 2, 4, 4, 1)), [BAD_MATH], BAD_MATH, [BAD_MATH, "b"])
    png = figures.save(figure, tmp_path / "new", "sigma_0.2")
    assert png == tmp_path / "new" / "sigma_0.2.png"
    assert {path.name for path in png.parent.iterdir()} == {"sigma_0.2.png", "sigma_0.2.pdf"}
    assert Image.open(png).size == pytest.approx(figure.get_size_inches() * 200, abs=1)
    pdf = png.with_suffix(".pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert dict.items(matplotlib.rcParams) == dict.items(style)


def test_a_failed_save_keeps_the_old_figure(tmp_path):
    def fail(path, **options):
        path.write_bytes(b"half")
        raise OSError("the disk is full")

    (tmp_path / "a.png").write_bytes(b"old")
    with pytest.raises(OSError, match="full"):
        figures.save(SimpleNamespace(savefig=fail), tmp_path, "a")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("channels", [1, 3])
def test_every_image_stands_upright_in_its_place_with_its_own_values(channels):
    images = np.random.default_rng(0).integers(256, size=(2, 3, 2, 2, channels))
    figure = figures.reconstruction_figure(*images / 255, "title", ["a", "b", "c"])
    picture = pixels(figure)
    for row, column, y, x in np.ndindex(images.shape[:4]):
        drawn = colour_at(picture, figure.axes[0], column + x / 2 - 0.25, row + y / 2 - 0.25)
        assert drawn == pytest.approx(np.resize(images[row, column, y, x], 3), abs=1)
    assert {"original", "reconstruction", "c", "title"} <= texts(figure)


def test_long_labels_and_titles_stay_on_the_page():
    figure = figures.traversal_figure(np.zeros((2, 2, 8, 6, 3)), ["w" * 300, "b"], "word " * 40)
    assert_drawn_whole(figure)
    assert figure.get_size_inches()[0] < 8


def test_latents_are_named_by_their_factors():
    importance = np.array([[0.5, 0.4, 0.3, 0.2], [0.01, 0, 0, 0]])
    assert figures.latent_labels(importance, list("abcd")) == ["z0: a + b + 2 more", "z1: unused"]
    assert figures.latent_labels(np.empty((2, 0)), []) == ["z0", "z1"]


def test_the_joint_tells_never_from_rare_and_ties_images_to_cells():
    table = np.array([[1, 1e-12, 0], [0.5, 0.5, 1]])
    images = np.array([0.2, 0.8]).reshape(2, 1, 1, 1)
    figure = figures.joint_figure(table, (BAD_MATH, "b"), images, np.array([[0, 0], [1, 2]]), "t")
    (axes, _, *samples), picture = figure.axes, pixels(figure)
    assert colour_at(picture, axes, 1, 0) != colour_at(picture, axes, 2, 0) == [255] * 3
    assert [re.findall(r"\d", sample.get_title()) for sample in samples] == [["0", "0"], ["2", "1"]]
    greys = [colour_at(picture, sample, 0, 0)[0] for sample in samples]
    assert greys == pytest.approx([51, 204], abs=1)
    assert axes.get_xlabel() == "b"
    assert_drawn_whole(figure)


def test_the_scatter_colours_each_panel_by_its_factor_and_outlines_the_unseen():
    factors = np.indices((2, 2)).reshape(2, -1).T
    codes = factors.astype(float)
    unseen = codes[3:], factors[3:]
    figure = figures.latent_scatter(codes[:3], (4, 7), factors[:3], ("a", "b"), "t", unseen)
    for column, axes in enumerate(figure.axes[:2]):
        (points,) = axes.collections
        np.testing.assert_array_equal(points.get_array(), points.get_offsets()[:, column])
        assert points.get_offsets()[np.array(points.get_linewidths()) > 0].tolist() == [[1, 1]]
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("z4", "z7")
    assert_drawn_whole(figure)


def test_curves_have_a_panel_for_each_term_of_each_stage():
    rows = {n: {"train/kl": n, "train/loss": 9 / n, "train/kl_z0": 1} for n in (3, 1, 2)}
    rows[3]["validation/loss"] = 4
    figure = figures.curves_figure(rows)
    assert [(axes.get_title(), axes.lines[0].get_xydata().tolist()) for axes in figure.axes] == [
        ("loss", [[1, 9], [2, 4.5], [3, 3]]),
        ("kl", [[1, 1], [2, 2], [3, 3]]),
        ("loss", [[3, 4]]),
    ]
    assert_drawn_whole(figure)


def test_each_prediction_stands_against_the_input_that_it_follows():
    x, noise = np.random.default_rng(0).normal(size=(2, 200, 3))
    guess = x[:, [2, 0]]
    figure = figures.prediction_figure(x, guess + noise[:, :2] / 4, guess, guess - noise[:, 1:] / 4)
    assert [axes.get_xlabel() for axes in figure.axes] == ["x[2]", "x[0]"]
    np.testing.assert_array_equal(figure.axes[0].collections[-1].get_offsets(), x[:, [2, 2]])
    assert_drawn_whole(figure)


def test_factors_merge_at_their_entanglement_and_the_pair_is_marked():
    importance = np.array([[0.6, 0, 0.9, 0], [0.4, 0.3, 0, 0], [0, 0.7, 0.1, 0], [0, 0, 0, 1]])
    matrix = metrics.pairwise_entanglement(importance)
    axes = dendrogram_figure(matrix, list("abcd"), [(0, 2)]).axes[0]
    links = [line for line in axes.lines if len(line.get_xdata()) == 4]
    links.sort(key=lambda line: -line.get_xdata()[1])
    assert [line.get_xdata()[1] for line in links] == pytest.approx([0.6, 0.3, 0])
    labels = dict(zip(axes.get_yticks(), axes.get_yticklabels(), strict=True))
    assert {labels[y].get_text() for y in links[0].get_ydata()} == {"a", "c"}
    assert {t.get_text() for t in labels.values() if t.get_color() != "black"} == {"a", "c"}


def test_an_audit_draws_what_its_record_holds_by_the_files_names():
    evaluation = evaluated(leaky(), [(0, 1)])
    assert figures.score_figures(evaluation, evaluation.record([])) == {}
    record = evaluation.record(["leak", "shortcuts", "disentanglement", "fairness"])
    record.protocol["latents"] = ["mu_1", "mu_2", "mu_3"]
    drawn = figures.score_figures(evaluation, record)
    assert set(drawn) == {
        "leak",
        "groups",
        "probe_leak",
        "importance",
        "dendrogram",
        "pair_latents",
        "parity",
    }
    for name in "pair_latents", "leak":
        assert {BAD_MATH, "cat", "ox"} <= texts(drawn[name])
    assert {"mu_1", "mu_2"} <= texts(drawn["pair_latents"])
    importance, parity = (drawn[name].axes[0].images[0] for name in ("importance", "parity"))
    np.testing.assert_array_equal(importance.get_array(), record.matrices["importance"].T)
    assert parity.get_array()[0, 2] == record.matrices["parity"][0, 2]
    for name in "leak", "dendrogram", "parity":
        assert_drawn_whole(drawn[name])


@pytest.mark.parametrize(("kind", "name"), [("linear", "adaptation"), ("reweight", "groups")])
def test_an_adaptation_draws_its_change(kind, name):
    drawn = adaptation_figures(adapt(leaky(factors=2), ["a", BAD_MATH], kind=kind, labels=300))
    assert_drawn_whole(drawn[name])


@pytest.mark.parametrize(
    ("latents", "factors", "expected"),
    [(3, 1, {"importance"}), (1, 2, {"importance", "dendrogram", "parity"})],
)
def test_a_single_factor_or_latent_gets_the_figures_that_exist(latents, factors, expected):
    evaluation = evaluated(leaky(latents, factors))
    record = evaluation.record(["disentanglement", "fairness"])
    assert set(figures.score_figures(evaluation, record)) == expected


def test_forty_factors_and_hundreds_of_latents_fit_a_page():
    names = [f"a rather long name for attribute number {i}" for i in range(40)]
    importance = np.full((400, 40), 0.001)
    importance[np.arange(40) * 10 + 9, np.arange(40)] = 0.6
    matrix = metrics.pairwise_entanglement(importance)
    drawn = [
        importance_figure(importance, [f"z{i}" for i in range(400)], names),
        dendrogram_figure(matrix, names, [(3, 39)]),
        bias_figure(matrix, names, [(3, 39)], "title"),
    ]
    assert {f"z{i}" for i in range(9, 400, 10)} <= texts(drawn[0])
    assert max(max(figure.get_size_inches()) for figure in drawn) < 13
