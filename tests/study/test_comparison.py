"""Baselines, picks and exports, on the records of the study in docs/new-method.md."""

import json
import re

import markdown
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lightning_corrdis.commands.report import main
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.report import template
from lightning_corrdis.study.report.statistics import holm, p_value
from lightning_corrdis.study.report.tables import Table

LABELS = ["BetaVAE (16)", "SparseVAE (10)", "SparseVAE (40)"]


@pytest.fixture
def study(recorded):
    return recorded("sparse")


def exported(table, suffix):
    return template(f"table.{suffix}").render(table=table)


def by_seed(study, key):
    """A score by seed, with a column for each method, straight from the files."""
    scores = {label: {} for label in LABELS}
    for path in study.glob("runs/*/scores.json"):
        protocol, own = map(json.loads(path.read_text()).get, ("protocol", "scores"))
        scores[f"{protocol['method']} ({protocol['strength']:g})"][protocol["seed"]] = own[key]
    return pd.DataFrame(scores).sort_index()


def test_every_method_has_its_own_row_and_curve(study, report):
    section, tables = report(study)
    assert list(tables["pair"].Method) == list(tables["model"].Method) == LABELS
    assert list(tables["pair"])[2:] == [
        *("Verdicts", "Seeds", "Leak ↓", "Paper's score ↓", "Unfairness ↓"),
        *("Worst group, floor_color ↑", "Worst group, wall_color ↑"),
    ]
    titles = ["DCI ↑", "MIG ↑", "InfoM ↑", "InfoE ↑", "InfoC ↑", "Reconstruction ↓", "ELBO ↑"]
    assert list(tables["model"])[3:] == titles
    for label, cell in zip(LABELS, tables["model"]["ELBO ↑"], strict=True):
        elbo = by_seed(study, "validation/elbo")[label]
        low, high = stats.t.interval(0.95, len(elbo) - 1, elbo.mean(), elbo.sem())
        assert cell == f"{elbo.mean():.1f} ± {(high - low) / 2:.1f}"
    assert not section.findings

    leak, strength, *_ = section.charts
    assert (leak.name, strength.name) == ("leak", "strength-sigma0.2")
    means = strength.points.groupby(["line", "step"]).x.mean()
    assert list(means) == pytest.approx(list(by_seed(study, "validation/reconstruction").mean()))
    pdf = strength.files("pdf")["pdf"]
    assert b"/MediaBox [ 0 0 234 " in pdf and b"/Type3" not in pdf and b"/Subtype /Image" not in pdf


def test_differences_are_paired_by_seed_and_corrected(study, report):
    (next(study.glob("runs/BetaVAE*seed3*")) / "scores.json").unlink()
    section, tables = report(study, baseline="betavae(16)", chosen=["elbo", "mig"])
    tests = [
        stats.ttest_rel(*(by_seed(study, key).dropna()[own] for own in (label, LABELS[0])))
        for label in LABELS[1:]
        for key in ("validation/elbo", "mig")
    ]
    ordered = sorted(test.pvalue for test in tests)
    for test, (_, row) in zip(tests, tables["differences"].iterrows(), strict=True):
        steps = range(ordered.index(test.pvalue) + 1)
        p = min(1, max((4 - step) * ordered[step] for step in steps))
        assert (row.Seeds, row.p) == ("6", "< 0.001" if p < 0.001 else f"{p:.3f}")
        mean, margin = map(float, row.Difference.split("±"))
        assert [mean - margin, mean + margin] == pytest.approx(test.confidence_interval(), abs=0.1)
        assert row.Result == (
            "not shown" if p > 0.05 else "better" if test.statistic > 0 else "worse"
        )
    paragraph, *references = section.methods
    assert all(said in paragraph for said in ("300 steps", "6 to 7 seeds", "4 tests", "torch 2"))
    assert [work.split()[0] for work in references] == ["Chen", "Higgins", "Holm,", "Träuble"]


def test_few_seeds_get_their_differences_and_no_test(add_run, tmp_path, report):
    for seed in range(3):
        add_run({"validation/elbo": -900, "mig": 0.1}, seed=seed)
        scores = {"validation/elbo": 40, "mig": 0.2 * seed}
        add_run(scores, seed=seed, method="Mine", model={"likelihood": "gaussian"})
    section, tables = report(tmp_path, baseline="BetaTCVAE")
    # The ELBOs of two likelihoods are not subtracted.
    assert tables["differences"].iloc[:, 2:].to_numpy().tolist() == [
        ["MIG ↑", "3", "-0.10, 0.10, 0.30"]
    ]
    assert section.notes.count("too few seeds") == 1 and "Holm" not in section.methods[0]


def test_equal_methods_are_rarely_called_different():
    studies = np.random.default_rng(0).normal(size=(2000, 4, 5))
    # Uncorrected, 19% of the studies would have a false difference.
    assert (holm(p_value(studies)) <= 0.05).any(axis=1).mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(("by", "key", "sign"), [("leak", "leak/pair", -1), ("MIG", "mig", 1)])
def test_the_seeds_that_pick_are_not_reported(study, report, by, key, sign):
    section, tables = report(study, baseline="BetaVAE", pick=by, chosen=["elbo"])
    winner = (sign * by_seed(study, key).loc[[0, 1], LABELS[1:]].mean()).idxmax()
    assert list(tables["scores"].Method) == [LABELS[0], winner]
    for label, cell in zip(tables["scores"].Method, tables["scores"]["ELBO ↑"], strict=True):
        assert cell.startswith(f"{by_seed(study, 'validation/elbo')[label].loc[2:].mean():.1f} ±")
    assert list(tables["differences"].Seeds) == ["5"]
    for text in (section.methods[0], *(exported(table, "tex") for table in section.tables)):
        assert "seeds 0, 1" in text


def test_a_setting_that_lost_a_factor_cannot_win_by_the_leak(add_run, tmp_path, report):
    for seed in range(3):
        add_run({"leak/pair": 1.0}, seed=seed)
        add_run({"leak/pair": 0.0} if seed else {}, seed=seed, strength=99)
    assert list(report(tmp_path, pick="leak")[1]["pair"].Method) == ["BetaTCVAE (8)"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--baseline FactorVAE", r"BetaTCVAE \(8\); BetaTCVAE \(9\)"),
        ("--scores migg", "migg"),
        ("--pick validation/kl_z0", "validation/kl_z0"),
        ("--pick mig --pick-seeds 3", "--pick-seeds"),
        ("--pick udr --pick-seeds 1", "--pick-seeds 2"),
        ("--pick udr", "last.ckpt"),
        ("--pick-seeds 3", "--pick udr"),
    ],
)
def test_a_question_without_an_answer_writes_nothing(add_run, tmp_path, flags, message):
    for seed, strength in np.ndindex(3, 2):
        add_run({"mig": 0.1, "validation/kl_z0": 1}, seed=seed, strength=8 + strength)
    with pytest.raises(CorrdisError, match=message):
        main([str(tmp_path), *flags.split()])
    assert not (tmp_path / "report.html").exists()


def test_a_new_report_removes_its_outdated_files_and_no_others(add_run, tmp_path):
    add_run({"mcc": 0.1})
    add_run({"mcc": 0.2}, method="Mine", class_path="my_file.Mine")
    main([str(tmp_path), "--baseline", "my_file.Mine", "--scores", "mcc"])
    export = tmp_path / "export"
    (export / "1-differences.tex").rename(export / "1-mine.tex")
    main([str(tmp_path)])
    assert (export / "1-mine.tex").exists() and not (export / "1-differences.md").exists()


def test_names_stay_text_in_markdown_and_latex():
    name = r"my_vae_2 & 5% | <b>*x* [a](b) \input{y} #~^"
    table = Table("t", "Title", pd.DataFrame({"σ": ["0.2"], name: [name]}), name)
    shown = markdown.markdown(exported(table, "md").replace(r"\~", "~"), extensions=["tables"])
    escaped = name.replace("&", "&amp;").replace("<b>", "&lt;b&gt;")
    assert re.findall("<td>(.*)</td>", shown)[1] == escaped
    escaped = (
        r"my\_vae\_2 \& 5\% $|$ $<$b$>${*}x{*} {[}a{]}(b) \textbackslash{}input\{y\} "
        r"\#\textasciitilde{}\textasciicircum{}"
    )
    assert exported(table, "tex").count(escaped) == 3
    assert f"0.2 & {escaped} \\\\" in table.as_latex()
