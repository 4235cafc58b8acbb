import base64
import csv
import html
import io
import json
import os
import re
import shutil
import subprocess

import pytest
from PIL import Image

from lightning_corrdis.commands.report import main
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.study.report import page as report
from lightning_corrdis.study.report import published

PAIR, OTHERS = "entanglement/pair", "entanglement/median_other"
MARKUP = "<script>document.title='ran'</script><b id=bold>$\\x$"


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(report, "MAX_PLOTTED_FAMILIES", 0)


def rows(folder):
    with (folder / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def table(folder, name):
    page = (folder / "report.html").read_text(encoding="utf-8")
    body = re.search(rf'<table class="{name}">(.*?)</table>', page, re.S)[1]
    lines = [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row, re.S) for row in body.split("<tr")[1:]]
    return [[html.unescape(re.sub("<[^>]+>", "", cell)) for cell in line] for line in lines]


def add_figure(folder, name="importance.png"):
    (folder / "figures").mkdir(exist_ok=True)
    Image.new("RGB", (4, 4), "red").save(folder / "figures" / name)
    return folder / "figures" / name


def test_the_page_gives_means_spreads_counts_and_the_papers_figures(add_run, tmp_path, capsys):
    for seed, pair in enumerate([0.28, 0.42, 0.66]):
        scores = {
            PAIR: pair,
            OTHERS: 0.1,
            f"adapted_100/{PAIR}": 0.2,
            f"adapted_100_gp/{PAIR}": 0.1,
        }
        add_run(scores, seed=seed, adaptation={"maps": ["linear", "gp"], "labels": [100]})
    add_run({PAIR: 0.04, OTHERS: 0.05}, sigma="inf")
    main([str(tmp_path), "--plots", str(tmp_path / "plots")])

    assert table(tmp_path, "entanglement")[:4] == [
        ["σ", "0.2", "inf"],
        ["BetaTCVAE (8)"],
        ["correlated pair", "0.45 ± 0.19 n = 3", "0.040 n = 1"],
        ["correlated pair, published", "0.41", "0.05"],
    ]
    adaptation = table(tmp_path, "adaptation")
    assert ["linear", "0.45 ± 0.19 n = 3", "0.20 ± 0.00 n = 3"] in adaptation
    assert ["linear, published", "0.38", "0.17"] in adaptation
    assert ["gp", "0.45 ± 0.19 n = 3", "0.10 ± 0.00 n = 3"] in adaptation
    differences = table(tmp_path, "differences")
    assert ["source", "shapes3d_rendered", "shapes3d"] in differences
    assert ["steps", "4000", "300000"] in differences
    assert "kernel" not in [row[0] for row in differences]

    assert [
        (row["sigma"], row[PAIR], row[f"adapted_100_linear/{PAIR}"]) for row in rows(tmp_path)
    ] == [
        ("0.2", "0.28", "0.2"),
        ("0.2", "0.42", "0.2"),
        ("0.2", "0.66", "0.2"),
        ("inf", "0.04", ""),
    ]
    assert "held: BetaTCVAE (8), gp map" in capsys.readouterr().out
    assert Image.open(tmp_path / "plots" / "1-entanglement.png").width > 500


def test_the_published_methods_average_to_the_published_totals():
    apart = []
    for variant, totals in published.FROM_TREES.items():
        for row, figures in enumerate(totals):
            for column, total in enumerate(figures):
                own = [method[variant][row][column] for method in published.BY_METHOD.values()]
                if abs(sum(own) / 6 - total) > 0.0101:
                    apart.append((variant, row, column))
    assert apart == [("C", 1, 1)]  # The paper prints 0.16 for six figures whose mean is 0.148.


def test_other_data_get_no_published_figures(add_run, tmp_path, undrawn):
    add_run({PAIR: 0.3}, source="faces.npz")
    main([str(tmp_path)])
    assert not any("published" in row[0] for row in table(tmp_path, "entanglement"))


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
    assert table(tmp_path, "entanglement")[2] == ["correlated pair", "0.30 n = 1"]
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
    assert table(awkward, "entanglement")[1] == [f"{MARKUP} (8)"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_names_stay_text_in_a_browser(awkward, tmp_path_factory):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
    command = ["chromium", *flags.split(), profile, (awkward / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=200).stdout
    assert "study report</title>" in dom
    assert html.escape(MARKUP, quote=False) in dom
    assert 'id="bold"' not in dom


@pytest.mark.parametrize(("name", "message"), [("", "holds no runs"), ("absent", "is no folder")])
def test_a_folder_without_runs_is_refused(tmp_path, name, message):
    with pytest.raises(CorrdisError, match=message):
        main([str(tmp_path / name)])
