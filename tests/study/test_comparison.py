"""Baselines, picks and exports, on the records of the study in docs/new-method.md."""

import re

import markdown
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lightning_corrdis.commands.report import main
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.report import baseline, page, plots
from lightning_corrdis.study.report.chapters import Question, chapters
from lightning_corrdis.study.report.cohorts import Series
from lightning_corrdis.study.report.markup import ResultTable
from lightning_corrdis.study.report.results import RunRecord, collect, write_csv
from lightning_corrdis.study.report.score_columns import ScoreColumn

LABELS = ["BetaVAE (16)", "SparseVAE (10)", "SparseVAE (40)"]


@pytest.fixture
def study(recorded):
    return recorded("sparse")


def frame(study):
    """Each score by seed, a column for each method, worked out with pandas."""
    write_csv(study / "results.csv", collect(study).results)
    results = pd.read_csv(study / "results.csv")
    results["label"] = results.method + " (" + results.strength.astype(str) + ")"
    return results.pivot(index="seed", columns="label")


def tables(study, **question):
    (chapter,) = chapters(collect(study), Question(**question))
    return {t.name: pd.DataFrame(t.rows, columns=t.header) for t in chapter.tables}, chapter


def test_every_method_has_its_own_row_with_every_score(study):
    (found, chapter), by_seed = tables(study), frame(study)
    assert list(found["pair"].Method) == list(found["model"].Method) == LABELS
    assert list(found["pair"])[2:] == [
        *("Verdicts", "Seeds", "Leak ↓", "Paper's score ↓", "Unfairness ↓"),
        *("Worst group, floor_color ↑", "Worst group, wall_color ↑"),
    ]
    titles = ["DCI ↑", "MIG ↑", "InfoM ↑", "InfoE ↑", "InfoC ↑", "Reconstruction ↓", "ELBO ↑"]
    assert list(found["model"])[3:] == titles
    for label, cell in zip(LABELS, found["model"]["ELBO ↑"], strict=True):
        elbo = by_seed["validation/elbo"][label].astype(float)
        low, high = stats.t.interval(0.95, len(elbo) - 1, elbo.mean(), elbo.sem())
        assert cell == f"{elbo.mean():.1f} ± {(high - low) / 2:.1f}"
    assert chapter.charts[0].name == "leak" and not chapter.findings


@pytest.mark.parametrize("name", ["BetaVAE", "betavae(16)"])
def test_differences_are_paired_by_seed_and_corrected(study, name):
    (next(study.glob("runs/BetaVAE*seed3*")) / "scores.json").unlink()
    found = tables(study, baseline=name, scores=["elbo", "mig"])[0]["differences"]
    by_seed = frame(study).drop(index=3)
    tests = [
        stats.ttest_rel(*(by_seed[key][own].astype(float) for own in (label, LABELS[0])))
        for label in LABELS[1:]
        for key in ("validation/elbo", "mig")
    ]
    ordered = sorted(test.pvalue for test in tests)
    for test, (_, row) in zip(tests, found.iterrows(), strict=True):
        steps = range(ordered.index(test.pvalue) + 1)
        p = min(1, max((4 - step) * ordered[step] for step in steps))
        assert (row.Seeds, row.p) == ("6", "< 0.001" if p < 0.001 else f"{p:.3f}")
        mean, margin = map(float, row.Difference.split("±"))
        assert [mean - margin, mean + margin] == pytest.approx(test.confidence_interval(), abs=0.1)
        assert row.Result == (
            "not shown" if p > 0.05 else "better" if test.statistic > 0 else "worse"
        )


def test_with_too_few_seeds_there_is_no_test(study):
    for path in study.glob("runs/*seed[456]*/scores.json"):
        path.unlink()
    found, chapter = tables(study, baseline="BetaVAE")
    assert set(found["differences"].Result) == {"too few seeds"}
    assert "A test needs 5 seeds" in chapter.tables[-1].caption and "t-test" not in chapter.methods


def test_equal_methods_are_rarely_called_different():
    rng, columns = np.random.default_rng(0), [ScoreColumn(key, key) for key in "abcd"]

    def series(method):
        scores = [dict(zip("abcd", rng.normal(size=4), strict=True)) for _ in range(5)]
        runs = [RunRecord("", {"seed": seed}, {}, own) for seed, own in enumerate(scores)]
        return Series(method, "", "", runs)

    studies, false = 300, 0
    for _ in range(studies):
        found = baseline.tested(baseline.differences([series("A"), series("B")], "A", columns))
        false += any(one.call != "not shown" for one in found)
    # Uncorrected, 19% of the studies would have a false difference.
    assert 0 < false <= stats.binom.ppf(0.99, studies, 0.05)


def test_two_likelihoods_elbos_are_not_subtracted(add_run, tmp_path):
    add_run({"validation/elbo": -900, "mig": 0.1})
    add_run({"validation/elbo": 40, "mig": 0.2}, method="Mine", model={"likelihood": "gaussian"})
    assert list(tables(tmp_path, baseline="BetaTCVAE")[0]["differences"].Score) == ["MIG ↑"]


@pytest.mark.parametrize(("by", "key", "sign"), [("leak", "leak/pair", -1), ("MIG", "mig", 1)])
def test_the_seeds_that_pick_are_not_reported(study, by, key, sign):
    found, chapter = tables(study, baseline="BetaVAE", pick=by, scores=["elbo"])
    by_seed = frame(study)
    winner = (sign * by_seed[key].loc[[0, 1], LABELS[1:]].astype(float).mean()).idxmax()
    assert list(found["scores"].Method) == [LABELS[0], winner]
    for label, cell in zip(found["scores"].Method, found["scores"]["ELBO ↑"], strict=True):
        assert cell.startswith(f"{by_seed['validation/elbo'][label].loc[2:].mean():.1f} ±")
    assert list(found["differences"].Seeds) == ["5"]
    for text in (chapter.methods, *(table.caption for table in chapter.tables[1:])):
        assert "on seeds 0, 1, and only other seeds are reported" in text


def test_a_setting_that_lost_a_factor_cannot_win_by_the_leak(add_run, tmp_path):
    for seed in range(3):
        add_run({"leak/pair": 1.0}, seed=seed)
        add_run({"leak/pair": 0.0} if seed else {}, seed=seed, strength=99)
    assert list(tables(tmp_path, pick="leak")[0]["pair"].Method) == ["BetaTCVAE (8)"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--baseline FactorVAE", r"one of: BetaVAE \(16\); SparseVAE \(10\)"),
        ("--scores migg", "no run has the score 'migg'"),
        ("--pick validation/kl", "not known whether more"),
        ("--pick leak --pick-seeds 7", "none is left to report on"),
        ("--pick udr --pick-seeds 1", "give --pick-seeds 2"),
        ("--pick udr", "last.ckpt"),
        ("--pick-seeds 3", "add --pick"),
    ],
)
def test_a_question_without_an_answer_writes_nothing(study, flags, message):
    with pytest.raises(CorrdisError, match=message):
        main([str(study), *flags.split()])
    assert not (study / "report.html").exists()


def test_a_new_report_removes_its_outdated_files_and_no_others(study, monkeypatch):
    monkeypatch.setattr(page, "MAX_PLOTTED_COHORTS", 0)
    main([str(study), "--baseline", "my_file.SparseVAE"])
    export = study / "export"
    (export / "1-differences.tex").rename(export / "1-mine.tex")
    text = (export / "1-methods.md").read_text()
    assert all(said in text for said in ("300 steps", "7 seeds", "torch 2", "Holm, 1979. A Simple"))
    main([str(study)])
    assert (export / "1-mine.tex").exists() and not (export / "1-differences.md").exists()


def test_figures_are_vectors_a_column_wide_and_need_no_colour(study):
    chart = next(chart for chart in tables(study)[1].charts if chart.name.startswith("strength"))
    assert [[mark.tag for mark in line.marks] for line in chart.lines] == [["16"], ["10", "40"]]
    pdf = plots.render(chart, "pdf")["pdf"]
    assert b"/MediaBox [ 0 0 234 " in pdf and b"/Type3" not in pdf and b"/Subtype /Image" not in pdf
    looks = [plots._look(line) for line in chart.lines]
    assert len({look["marker"] for look in looks}) == len({o["linestyle"] for o in looks}) == 2


def test_names_stay_text_in_markdown_and_latex():
    name = r"my_vae_2 & 5% | <b>*x* [a](b) \input{y} #~^"
    table = ResultTable("t", "Title", name, ["σ", "Method"], [["0.2", name]])
    shown = markdown.markdown(table.as_markdown().replace(r"\~", "~"), extensions=["tables"])
    assert re.findall("<td>(.*)</td>", shown)[1] == name.replace("&", "&amp;").replace(
        "<b>", "&lt;b&gt;"
    )
    row = table.as_latex().split("\\midrule\n")[1].splitlines()[0]
    assert row == (
        r"0.2      & my\_vae\_2 \& 5\% $|$ $<$b$>${*}x{*} {[}a{]}(b) \textbackslash{}input\{y\} "
        r"\#\textasciitilde{}\textasciicircum{} \\"
    )
