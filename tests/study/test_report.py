import base64
import csv
import html
import io
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from lightning_corrdis.commands.report import main
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.study.report import page as report
from lightning_corrdis.study.report import published
from lightning_corrdis.study.report.chapters import Question, chapters
from lightning_corrdis.study.report.results import collect

pytestmark = pytest.mark.draws

PAIR = "entanglement/pair"
TABLE_4 = {
    "A": ((0.38, 0.26, 0.13, 0.08), (0.09, 0.09, 0.09, 0.08)),
    "B": ((0.17, 0.16, 0.14, 0.11), (0.13, 0.13, 0.13, 0.13)),
    "C": ((0.20, 0.19, 0.17, 0.16), (0.16, 0.16, 0.15, 0.15)),
    "D": ((0.29, 0.28), (0.07, 0.07)),
    "E": ((0.25, 0.23), (0.10, 0.09)),
}
MARKUP = "<script>document.title='ran'</script><b id=bold>$\\x$"

MEASURE = """<script>onload = () => {
  const pages = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    page.querySelectorAll("details").forEach(details => details.open = true);
    return {
      text: page.body.innerText,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      images: page.images.length,
      broken: [...page.images].filter(image => !image.naturalWidth).length,
      injected: page.title == "ran" || page.getElementById("bold") != null,
    };
  });
  document.body.appendChild(document.createElement("pre")).textContent = JSON.stringify(pages);
}</script>"""


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(report, "MAX_PLOTTED_COHORTS", 0)


def rows(folder):
    with (folder / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def table(folder, name):
    page = (folder / "report.html").read_text(encoding="utf-8")
    body = re.search(rf'<table class="{name}">(.*?)</table>', page, re.S)[1]
    lines = [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row, re.S) for row in body.split("<tr")[1:]]
    return [
        [html.unescape(re.sub("<[^>]+>", "", cell)).replace("\xa0", " ") for cell in line]
        for line in lines
    ]


def interval(values, digits=2):
    margin = stats.ttest_1samp(values, 0).confidence_interval().high - np.mean(values)
    return f"{np.mean(values):.{digits}f} ± {margin:.{digits}f}"


def add_figure(folder, name="importance.png"):
    (folder / "figures").mkdir(exist_ok=True)
    Image.new("RGB", (4, 4), "red").save(folder / "figures" / name)
    return folder / "figures" / name


def test_a_study_of_the_first_release_is_reported_without_the_leak(recorded, capsys, undrawn):
    study = recorded("laptop-0.1.0")
    main([str(study)])
    results = pd.read_csv(study / "results.csv")
    own = results[(results.method == "BetaTCVAE") & (results.sigma == 0.2)]
    header, first, *_ = table(study, "pair")
    assert header == ["σ", "Method", "Seeds", "Paper's score ↓", "Unfairness ↓"]
    assert first[:4] == ["0.2", "BetaTCVAE (8)", str(len(own)), interval(own[PAIR])]
    before, after = interval(own[PAIR]), interval(own[f"adapted_100_gp/{PAIR}"])
    assert [*first[:2], "gp", "100", first[2], before, after] in table(study, "adaptation")
    assert results.verdict.isna().all() and results.remarks.str.contains("without the leak").all()
    assert "BetaTCVAE (8)" in capsys.readouterr().out

    beside = table(study, "published")
    assert [*first[:2], "Paper's score", before, "0.41"] in beside
    assert not any("AdaGVAE" in row[1] for row in beside)
    differences = table(study, "protocols")
    assert ["source", "shapes3d_rendered", "shapes3d"] in differences
    assert ["steps", "4000", "300000"] in differences


def test_a_huge_leak_is_capped_and_a_missing_one_is_counted(add_run, tmp_path, undrawn):
    for seed, leak in enumerate([0.5, 1.0, 1e6]):
        add_run({"leak/pair": leak}, seed=seed, verdict="entangled")
    add_run({}, seed=3, verdict="not_held")
    main([str(tmp_path)])
    cells = ["3 entangled, 1 not held", "4", f"{interval([0.5, 1, 3])} (n = 3)"]
    assert table(tmp_path, "pair")[1][2:] == cells
    page = (tmp_path / "report.html").read_text()
    assert "missing in 1 of 4 runs, in 1 because" in page and "counts as 3 (1 here)" in page
    assert [(row["verdict"], row["leak/pair"]) for row in rows(tmp_path)][2:] == [
        ("entangled", "1000000.0"),
        ("not_held", ""),
    ]


def test_a_diverged_run_is_named_beside_the_means(add_run, tmp_path, undrawn):
    add_run({"leak/pair": 0.5})
    add_run({}, seed=1, diverged="the loss is not finite at step 9")
    with pytest.warns(CorrdisWarning):
        main([str(tmp_path)])
    assert table(tmp_path, "pair")[1] == ["0.2", "BetaTCVAE (8)", "1", "0.50"]
    assert "has 1 of BetaTCVAE (8)" in (tmp_path / "export/1-pair.md").read_text()
    assert "diverged: the loss is not finite" in (tmp_path / "report.html").read_text()


def test_the_published_methods_average_to_the_published_totals():
    apart = []
    for variant, totals in TABLE_4.items():
        for row, figures in enumerate(totals):
            for column, total in enumerate(figures):
                own = [method[variant][row][column] for method in published.BY_METHOD.values()]
                if abs(sum(own) / 6 - total) > 0.0101:
                    apart.append((variant, row, column))
    assert apart == [("C", 1, 1)]  # The paper prints 0.16 for six figures whose mean is 0.148.


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"source": "faces.npz"},
        {"kernel": "gaussian"},
        {"prior": "flow"},
        {"method": "SparseVAE"},
        {"class_path": "mine.BetaTCVAE"},
        {"data": {"invert": True}},
    ],
)
def test_only_the_papers_methods_and_data_get_its_figures(add_run, tmp_path, change):
    add_run({PAIR: 0.3}, **change)
    (chapter,) = chapters(collect(tmp_path), Question())
    drawn = any(line.published and line.marks for chart in chapter.charts for line in chart.lines)
    assert drawn == any(own.name == "published" for own in chapter.further) == (not change)


def test_an_unfinished_study_lists_what_is_missing(add_run, tmp_path, undrawn):
    planned = dict.fromkeys(["done", "early", "broken", "begun", "waiting"])
    (tmp_path / "study.json").write_text(json.dumps({"format": 1, "name": "s", "runs": planned}))
    add_run({PAIR: 0.3}, name="runs/done")
    add_run({PAIR: 0.9}, name="runs/early", seed=1, steps=10)
    (add_run({}, name="runs/broken") / "scores.json").write_text("{")
    (add_run({}, name="runs/begun") / "scores.json").unlink()
    with pytest.warns(CorrdisWarning, match="lists 4"):
        main([str(tmp_path)])
    page = (tmp_path / "report.html").read_text()
    assert all(
        why in page for why in ("step 10 of 4000", "not JSON", "no scores yet", "not started")
    )
    assert table(tmp_path, "pair")[1] == ["0.2", "BetaTCVAE (8)", "1", "0.30"]
    assert [row["finished"] for row in rows(tmp_path)] == ["True", "False"]


def test_audits_and_linked_runs_are_read(add_run, tmp_path, undrawn):
    gathered = tmp_path / "gathered"
    (gathered / "audit").mkdir(parents=True)
    audit = {"format": 1, "protocol": {"sigma": None, "pair": None}, "scores": {"mig": 0.5}}
    (gathered / "audit" / "scores.json").write_text(json.dumps(audit))
    (gathered / "link").symlink_to(add_run({"mig": 0.2}))
    (gathered / "loop").symlink_to(gathered)
    main([str(gathered)])
    assert {row["run"]: row["mig"] for row in rows(gathered)} == {"audit": "0.5", "link": "0.2"}


def test_figures_are_embedded_while_there_is_room(add_run, tmp_path, monkeypatch, undrawn):
    add_figure(add_run({}, seed=1, name="a #1"))
    first = add_figure(add_run({}, seed=0, name="b"))
    monkeypatch.setattr(report, "MAX_EMBEDDED_BYTES", first.stat().st_size)
    main([str(tmp_path)])
    page = (tmp_path / "report.html").read_text()
    (source,) = re.findall(r'src="data:image/png;base64,([^"]*)"', page)
    assert Image.open(io.BytesIO(base64.b64decode(source))).size == (4, 4)
    assert re.findall(r'href="([^#][^"]*)"', page) == ["./a%20%231/figures/importance.png"]


@pytest.fixture
def awkward(add_run, tmp_path):
    scores = {PAIR: 0.3, "=cmd": 1}
    add_figure(add_run(scores, name="=1+1", method=MARKUP, source="@sum"), '"><i id=bold>.png')
    main([str(tmp_path)])
    return tmp_path


def test_names_stay_text(awkward):
    (row,) = rows(awkward)
    assert (row["run"], row["source"], row["method"]) == ("'=1+1", "'@sum", MARKUP)
    assert row["'=cmd"] == "1.0"
    assert not re.search("<script|<[bi] id", (awkward / "report.html").read_text())
    assert table(awkward, "pair")[1][1] == f"{MARKUP} (8)"


@pytest.mark.browser
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_pages_fit_a_phone_and_names_stay_text_in_a_browser(awkward, recorded, tmp_path):
    study = recorded("sparse")
    main([str(study), "--baseline", "BetaVAE"])
    main([str(run := min(study.glob("runs/*")))])
    frames = "".join(
        f'<iframe width={width} src="{(folder / "report.html").as_uri()}"></iframe>'
        for folder in (awkward, study, run)
        for width in (375, 1280)
    )
    (tmp_path / "frames.html").write_text(frames + MEASURE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --allow-file-access-from-files" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    command.append((tmp_path / "frames.html").as_uri())
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=200).stdout
    pages = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert len(pages) == 6 and MARKUP in pages[0]["text"] and pages[2]["images"] > 10
    assert "ENTANGLED" in pages[4]["text"]
    for page in pages:
        assert (page["overflow"], page["broken"], page["injected"]) == (0, 0, False)


def test_one_run_has_a_page_with_its_verdict_and_figures(recorded, capsys):
    run = min(recorded("sparse").glob("runs/*"))
    for name in ("traversals", "importance", "loss", "leak"):
        add_figure(run, f"{name}.png")
    main([str(run)])
    record, page = json.loads((run / "scores.json").read_text()), (run / "report.html").read_text()
    assert ["Leak ↓", f"{record['scores']['leak/pair']:.2f}"] in table(run, "scores")
    assert table(run, "verdicts")[1][:2] == ["floor_color and wall_color", "entangled"]
    assert len(table(run, "verdicts")) == 1 + 15 and "ENTANGLED" in capsys.readouterr().out
    assert re.findall(r'alt="(\w+)', page) == ["leak", "loss", "traversals", "importance"]
    assert not re.search(r'(href|src)="(?!data:)', page)


def test_an_adaptations_plain_keys_are_from_before(add_run, tmp_path, undrawn):
    for kind, after in ("linear", 0.6), ("gp", 0.2):
        scores = {"leak/pair": 1.3, "adapted_100/leak/pair": after}
        folder = add_run(scores, command="adapt", adaptation={"maps": [kind], "labels": [100]})
    main([str(tmp_path)])
    assert [row[2:] for row in table(tmp_path, "adaptation")[1:]] == [
        ["linear", "100", "1", "1.30", "0.60"],
        ["gp", "100", "1", "1.30", "0.20"],
    ]
    main([str(folder)])
    assert table(folder, "scores") == [
        ["Score", "Before", "100 labels, gp"],
        ["Leak ↓", "1.30", "0.20"],
    ]


@pytest.mark.parametrize(("name", "message"), [("", "holds no runs"), ("absent", "is no folder")])
def test_a_folder_without_runs_is_refused(tmp_path, name, message):
    with pytest.raises(CorrdisError, match=message):
        main([str(tmp_path / name)])
