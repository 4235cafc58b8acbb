"""`corrdis data`."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from lightning_corrdis.commands.data import main
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.sources import open_source
from lightning_corrdis.sources.official import DATASETS, NAMES
from lightning_corrdis.sources.overview import contact_sheet, describe


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*argv):
        main(list(argv))
        return capsys.readouterr().out

    return command


@pytest.fixture
def own(tmp_path):
    """A user's file in which `dose` rises with `group`, and whose text looks like a formula."""
    group = np.arange(60) % 3
    images = np.broadcast_to(100 * group[:, None, None], (60, 8, 8)).astype(np.uint8)
    factors = np.c_[np.array(["$\\a$", "b", "c"])[group], 100 * group + np.arange(60), group]
    np.savez(
        tmp_path / "own.npz", images=images, factors=factors, factor_names=["group", "dose", "n"]
    )
    return str(tmp_path / "own.npz")


def test_list_names_every_dataset_without_torch():
    script = (
        "import sys; from lightning_corrdis.commands.data import main;"
        "main(['list']); sys.exit('torch' in sys.modules)"
    )
    listed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert [line.split()[0] for line in listed.stdout.decode().splitlines()[1:-2]] == list(NAMES)


def test_download_fetches_a_large_set_and_list_shows_it(run, publish, server, monkeypatch):
    publish("mpi3d_toy")
    monkeypatch.setitem(DATASETS, "mpi3d_toy", replace(DATASETS["mpi3d_toy"], size=10**9 + 1))
    assert re.search(r"mpi3d_toy .* not downloaded \(1.0 GB", run("list", "--cache", "here"))
    assert "here/mpi3d_toy/mpi3d_toy.npz" in run("download", "MPI3D_toy", "--cache", "here")
    run("download", "mpi3d_toy", "--cache", "here", "--resolution", "16", "--resolution", "8")
    assert re.search("mpi3d_toy .* ready at 8, 16 px; found at", run("list", "--cache", "here"))
    assert len(server.requests) == 1


def test_download_checks_every_name_first(run, publish, server):
    publish("dsprites")
    with pytest.raises(CorrdisError, match="'mpi3d': choose from dsprites, shapes3d"):
        run("download", "dsprites", "mpi3d")
    assert run("download", "dsprites_rendered") == "dsprites_rendered needs no download\n"
    assert not server.requests


def test_a_grid_is_described_and_each_strip_changes_one_factor():
    source = open_source("dsprites_rendered", 16)
    source.prepare()
    assert re.search(r"737,280 .* 1 x 16 x 16\n(.*\n)*shape +3 .*0, 1, 2\n", describe(source))
    *_, last_strip = np.split(
        np.array([i.get_array() for i in contact_sheet(source).axes[0].images]), [-10]
    )
    across, down = (
        last_strip.sum((axis, 3)) @ np.arange(16) / last_strip.sum((1, 2, 3)) for axis in (1, 2)
    )
    assert np.ptp(across) < 0.2
    assert (np.diff(down) > 0.5).all()


def test_the_strongest_correlation_comes_first(small, tmp_path):
    sprites = small("dsprites")
    sprites.keep(sprites.factors[:, 0] == 2 - sprites.factors[:, 4])
    said = describe(open_source(str(sprites.write(tmp_path / "a.npz")), 8))
    assert re.search(r"Pearson's r\nshape, position_y +1.00 +-1.00\n", said)


def test_show_takes_a_users_own_file(run, own, tmp_path):
    said = run("show", own, "--continuous", "[dose]", "--resolution", "8", "--out", "a/b.png")
    assert re.search(r"dose .* 0 to 259\n", said)
    assert re.search(r"group +3 .*\$\\a\$, b, c\n", said)
    assert re.search(r"group, n +1.00 +no order\n", said)
    assert re.search(r"dose, n +\S+ +\+0.98\n", said)
    assert Image.open(tmp_path / "a" / "b.png").format == "PNG"


def test_each_image_of_a_sheet_stands_above_its_own_label(own):
    source = open_source(own, 8, continuous=["dose"])
    source.prepare()
    axes = contact_sheet(source).axes[0]
    greys = [round(255 * float(image.get_array().mean())) for image in axes.images[:9]]
    captions = [text.get_text() for text in axes.texts[2:11]]
    assert set(zip(greys, captions, strict=True)) == {(0, "$\\a$"), (100, "b"), (200, "c")}


@pytest.mark.draws
def test_a_sheet_replaces_only_a_sheet_and_is_no_image_of_the_folder(run, tmp_path):
    for i in range(3):
        Image.new("L", (4, 4), 50 * i).save(tmp_path / f"{i}-sheet.png")
    for _ in range(2):
        run("show", ".", "--resolution", "4")
    assert len(list(tmp_path.glob("*.png"))) == 4
    assert len(open_source(tmp_path)) == 3
    for out in ("1-sheet.png", "new.png", "../sheet.txt", "1-sheet.png/a-sheet.png"):
        with pytest.raises(CorrdisError, match="--out"):
            run("show", ".", "--out", out)
    assert Image.open(tmp_path / "1-sheet.png").getextrema() == (50, 50)
