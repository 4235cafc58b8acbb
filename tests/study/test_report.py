import base64
import csv
import html
import io
import json
import os
import re
import shutil
import subprocess
from importlib import resources

import pandas as pd
import pytest
from PIL import Image

from lightning_corrdis.commands.report import main
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.study.report.runs import read_runs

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


def rows(folder):
    with (folder / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def add_figure(folder, name="importance.png"):
    (folder / "figures").mkdir(exist_ok=True)
    Image.new("RGB", (4, 4), "red").save(folder / "figures" / name)
    return folder / "figures" / name


def test_a_study_of_the_first_release_is_reported_without_the_leak(recorded, report):
    study = recorded("laptop-0.1.0")
    paths = sorted(study.glob("runs/BetaTCVAE-sigma0.2-*/scores.json"))
    scores = [json.loads(path.read_text())["scores"] for path in paths]
    before, after = (
        ", ".join(f"{s[p + PAIR]:.2f}" for s in scores) for p in ("", "adapted_100_gp/")
    )
    section, tables = report(study)
    assert list(tables["pair"]) == ["σ", "Method", "Seeds", "Paper's score ↓", "Unfairness ↓"]
    assert list(tables["pair"].iloc[0, :4]) == ["0.2", "BetaTCVAE (8)", "2", before]
    remedies = tables["adaptation"].query("σ == '0.2'").set_index("Remedy")["Paper's score ↓"]
    assert list(remedies[["none", "gp, 100 labels"]]) == [before, after]

    beside = tables["published"]
    assert list(beside.iloc[0]) == ["0.2", "BetaTCVAE (8)", "Paper's score", before, "0.41"]
    assert not beside.Method.str.contains("AdaGVAE").any()
    protocols = tables["protocols"].to_numpy().tolist()
    assert ["source", "shapes3d_rendered", "shapes3d"] in protocols
    assert ["steps", "4000", "300000"] in protocols
    assert [table.name for table in section.findings] == [f"finding-{n}" for n in range(1, 7)]


def test_few_seeds_are_listed_and_more_leaks_get_their_median(add_run, tmp_path, report):
    add_run({}, seed=9, verdict="not_held")
    for seed, leak in enumerate([0.5, 1.0, 70]):
        add_run({"leak/pair": leak}, seed=seed, verdict="entangled")
    section, tables = report(tmp_path)
    cells = ["3 entangled, 1 not held", "4", "0.50, 1.00, 70.00 (n = 3)"]
    assert list(tables["pair"].iloc[0, 2:]) == cells
    assert "1 of 4" in section.tables[0].caption

    for seed in (3, 4):
        add_run({"leak/pair": 2.0}, seed=seed)
    assert report(tmp_path)[1]["pair"].iloc[0, -1] == "2.00 [1.00, 2.00] (n = 5)"


def test_the_published_methods_average_to_the_published_totals():
    figures = pd.read_csv(resources.files("lightning_corrdis.study.report") / "published.csv")
    means = figures[figures.method != "all"].groupby(["variant", "key"]).mean(numeric_only=True)
    apart = [
        (variant, key, sigma)
        for variant, totals in TABLE_4.items()
        for key, row in zip((PAIR, "entanglement/median_other"), totals, strict=True)
        for sigma, total in zip(("0.2", "0.4", "0.7", "inf"), row, strict=False)
        if not abs(means[sigma][variant, key] - total) < 0.0101
    ]
    # The paper prints 0.16 for six figures whose mean is 0.148.
    assert apart == [("C", "entanglement/median_other", "0.4")]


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
def test_only_the_papers_methods_and_data_get_its_figures(add_run, tmp_path, report, change):
    add_run({PAIR: 0.3}, **change)
    section, tables = report(tmp_path)
    drawn = any(chart.points.published.any() for chart in section.charts)
    assert drawn == ("published" in tables) == (not change)


def test_runs_without_final_scores_are_listed_and_in_no_table(add_run, tmp_path):
    planned = dict.fromkeys(["done", "early", "broken", "odd", "wild", "begun", "waiting"])
    (tmp_path / "study.json").write_text(json.dumps({"format": 1, "name": "s", "runs": planned}))
    add_run({"mcc": 0.3}, name="runs/done")
    add_run({"mcc": 0.9}, name="runs/early", seed=1, steps=10)
    add_run({"mcc": 0.9}, name="runs/wild", seed=2, diverged="the loss grew")
    add_run({"mcc": 0.9}, name="runs/odd", seed=3, steps="many")
    (add_run({}, name="runs/broken") / "scores.json").write_text("{")
    (add_run({}, name="runs/begun") / "scores.json").unlink()
    with pytest.warns(CorrdisWarning, match="6"):
        main([str(tmp_path)])
    missing, page = read_runs(tmp_path).missing.dropna(), (tmp_path / "report.html").read_text()
    assert {name[5:] for name in missing.index} == planned.keys() - {"done"}
    assert all(why in html.unescape(page) for why in missing) and "the loss grew" in page
    table = (tmp_path / "export/1-more-1.md").read_text()
    assert table.endswith("| 0.2 | BetaTCVAE (8) | 1 | 0.30 |\n") and "1 of BetaTCVAE (8)" in table
    assert [row["finished"] for row in rows(tmp_path)] == ["True", "False", "False"]


def test_a_study_that_has_only_begun_gets_a_page(tmp_path):
    (tmp_path / "study.json").write_text(json.dumps({"format": 1, "runs": {"waiting": {}}}))
    with pytest.warns(CorrdisWarning):
        main([str(tmp_path)])
    assert "runs/waiting" in (tmp_path / "report.html").read_text() and rows(tmp_path) == []


def test_audits_and_linked_runs_are_read(add_run, tmp_path):
    gathered = tmp_path / "gathered"
    for name in ("a", "b"):
        (gathered / name).mkdir(parents=True)
        audit = {"format": 1, "protocol": {"sigma": None, "pair": None}, "scores": {"mcc": 0.5}}
        (gathered / name / "scores.json").write_text(json.dumps(audit))
    (gathered / "link").symlink_to(add_run({"mcc": 0.2}))
    (gathered / "loop").symlink_to(gathered)
    main([str(gathered)])
    found = {row["run"]: row["mcc"] for row in rows(gathered)}
    assert found == {"a": "0.5", "b": "0.5", "link": "0.2"}
    assert "| none | codes (b) | 1 | 0.50 |" in (gathered / "export/1-more-1.md").read_text()


def test_figures_are_embedded_while_there_is_room(add_run, tmp_path):
    os.truncate(add_figure(add_run({}, seed=1, name="a #1")), 30_000_000)
    add_figure(add_run({}, seed=0, name="b"))
    main([str(tmp_path)])
    page = (tmp_path / "report.html").read_text()
    (source,) = re.findall(r'src="data:image/png;base64,([^"]*)"', page)
    assert Image.open(io.BytesIO(base64.b64decode(source))).size == (4, 4)
    assert re.findall(r'href="([^#][^"]*)"', page) == ["./a%20%231/figures/importance.png"]


@pytest.mark.parametrize("name", ["results.csv", "report.html"])
def test_a_users_file_is_not_replaced(add_run, tmp_path, name):
    add_run({})
    (tmp_path / name).write_text("mine")
    with pytest.raises(CorrdisError, match=name):
        main([str(tmp_path)])
    assert (tmp_path / name).read_text() == "mine"


@pytest.fixture
def awkward(add_run, tmp_path):
    scores = {PAIR: 0.3, "=cmd": 1, "seed": 0.5}
    run = add_run(scores, name="=1+1", method=MARKUP, source="@sum", notes=[MARKUP])
    add_figure(run, '"><i id=bold>.png')
    main([str(tmp_path), "--plots", str(tmp_path / "plots")])
    return tmp_path


def test_names_stay_text(awkward):
    (row,) = rows(awkward)
    assert (row["run"], row["source"], row["method"]) == ("'=1+1", "'@sum", MARKUP)
    assert (row["'=cmd"], row["seed"], row["scores.seed"]) == ("1.0", "0", "0.5")
    page = (awkward / "report.html").read_text()
    assert not re.search("<script|<[bi] id", page)
    assert f"<td>{html.escape(MARKUP, quote=False)} (8)</td>" in page
    assert "\\x" not in (awkward / "export/1-methods.tex").read_text()
    assert Image.open(awkward / "plots/1-entanglement.png").width == 3.25 * 300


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
    for text in (page, capsys.readouterr().out):
        assert "ENTANGLED" in text and f"{record['scores']['leak/pair']:.2f}" in text
    assert re.findall(r'alt="(\w+)', page) == ["leak", "loss", "traversals", "importance"]
    assert not re.search(r'(href|src)="(?!data:)', page)


def test_each_remedy_has_a_row_that_counts_the_seeds_it_failed_on(add_run, tmp_path, report):
    separate = {"verdicts": [{"factors": ["object_size", "azimuth"], "verdict": "separate"}]}
    for seed, kind, after in (0, "linear", 0.6), (0, "gp", 0.1), (1, "linear", 0.7):
        adaptation = {
            "maps": [kind],
            "labels": [100],
            "adapted_100": separate if after < 0.2 else {},
        }
        scores = {"leak/pair": 1.3 + seed, "adapted_100/leak/pair": after}
        add_run(scores, seed=seed, verdict="entangled", adaptation=adaptation)
    _, tables = report(tmp_path)
    assert tables["adaptation"].iloc[:, 2:].to_numpy().tolist() == [
        ["none", "2 entangled", "2", "1.30, 2.30"],
        ["linear, 100 labels", "–", "2", "0.60, 0.70"],
        ["gp, 100 labels", "1 separate", "2", "0.10 (n = 1)"],
    ]

    main([str(tmp_path / "run0001")])
    assert "<td>gp, 100 labels</td>" in (tmp_path / "run0001/report.html").read_text()


@pytest.mark.parametrize("name", ["", "absent"])
def test_a_folder_without_runs_is_refused(tmp_path, name):
    with pytest.raises(CorrdisError, match="--out"):
        main([str(tmp_path / name)])


def test_several_pairs_show_their_largest_leak_whichever_release_scored_them(add_run, tmp_path):
    pairs, leaks = [["a", "b"], ["c", "d"]], [0.3, 0.0]
    today = {"leak/pair": 0.3, "leak/a~b": 0.3, "leak/c~d": 0.0}
    for seed, scores in enumerate([{"leak/pair": 0.15}, today]):
        path = add_run(scores, pair=pairs, seed=seed) / "scores.json"
        verdicts = [
            {"factors": pair, "verdict": word, "leak": leak}
            for pair, word, leak in zip(pairs, ["undecided", "separate"], leaks, strict=True)
        ]
        path.write_text(json.dumps(json.loads(path.read_text()) | {"verdicts": verdicts}))
    runs = read_runs(tmp_path)
    assert (runs["leak/pair"].tolist(), runs.verdict.tolist()) == ([0.3] * 2, ["undecided"] * 2)


def test_each_method_gets_its_curve_under_a_shift(add_run, tmp_path, report):
    curves = {4: [0.9, 0.6, 0.3], 8: [0.8, 0.8, 0.8]}
    for strength, curve in curves.items():
        keys = (f"shift/{shift}/azimuth" for shift in ("same", "independent", "opposite"))
        add_run(dict(zip(keys, curve, strict=True)), strength=strength)
    section, tables = report(tmp_path)
    assert list(tables["shift"].iloc[0, -3:]) == ["0.90", "0.60", "0.30"]
    (chart,) = section.charts
    assert [list(own.y) for _, own in chart.points.groupby("line")] == [*curves.values()]
    assert chart.name == "shift-sigma0.2-azimuth" and chart.files("svg")["svg"].count(b"opposite")
