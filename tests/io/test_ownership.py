"""No command loses a file of the user's, and each can be run again into the same place."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lightning_corrdis.commands import main
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.ownership import MANIFEST, Output

AUDIT = "audit codes.npz --pair a b --metrics leak --out out"
ADAPT = "adapt codes.npz --pair a b --out out --labels"
ENCODE = "encode lightning_corrdis.encoding.RandomFeatures photos --out"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(1)
    factors = rng.integers(0, 2, (300, 2))
    codes = factors + rng.normal(0, 0.1, factors.shape)
    np.savez("codes.npz", codes=codes, factors=factors, factor_names=["a", "b"])
    Path("photos").mkdir()
    for i in range(4):
        Image.new("RGB", (8, 8), (50 * i, 0, 0)).save(f"photos/{i}.png")


def run(line):
    main(line.split())


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def assert_refused(line, name, capsys):
    before = files()
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        run(line)
    (message,) = capsys.readouterr().err.splitlines()
    assert name in message and files() == before


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (AUDIT, "out/figures/leak.pdf"),
        (f"{ADAPT} 50", "out/map_50.npz"),
        ("adapt codes.npz --apply map.npz --out labels.csv", "labels.csv"),
        ("data show photos --out photos/3.png", "photos/3.png"),
        ("fit -c quickstart --trainer.default_root_dir exp", "exp/curves.csv"),
    ],
)
def test_a_users_file_is_named_before_the_work(line, name, capsys):
    put(name)
    assert_refused(line, str(Path(name)), capsys)


@pytest.mark.parametrize("line", [ENCODE, "adapt codes.npz --suggest 5 --pair c d --out"])
def test_a_table_is_replaced_until_the_user_adds_to_it(line, capsys):
    for _ in range(2):
        run(f"{line} table.csv")
    put("table.csv", Path("table.csv").read_text() + "mine")
    assert_refused(f"{line} table.csv", "table.csv", capsys)


@pytest.mark.parametrize(
    "has_manifest", [True, pytest.param(False, marks=[pytest.mark.draws, pytest.mark.slow])]
)
def test_a_second_adapt_clears_only_its_own_from_a_moved_folder(has_manifest):
    run(f"{ADAPT} 100 --out first")
    shutil.move("first", "out")
    if not has_manifest:
        Path("out", MANIFEST).unlink()
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        put(f"out/.map_70.{ended.pid}.partial.npz")
    put("out/map_7.npz")
    run(f"{ADAPT} 50")
    left = {path.name for path in Path("out").glob("*.npz")}
    assert left == {"map_7.npz", "map_50.npz", "adapted_50.npz"}
    assert not list(Path("out").glob("figures/adapted_100*"))
    for _ in range(2):
        run("adapt codes.npz --apply out/map_50.npz --out new.csv")


def test_a_run_is_not_tested_through_a_link(capsys):
    tiny = "--trainer.max_steps 1 --trainer.logger false --evaluation.at_end false"
    run(f"fit --data.source codes.npz {tiny} --trainer.default_root_dir run")
    put("paper/leak.png")
    shutil.rmtree("run/figures", ignore_errors=True)
    Path("run/figures").symlink_to(Path("paper").absolute())
    assert_refused("test --ckpt_path run/checkpoints/last.ckpt", "figures", capsys)


def test_a_late_clash_loses_neither_file():
    output = Output(Path("out"), "audit")
    output.require("scores.json")
    put("out/scores.json")
    with pytest.warns(CorrdisWarning, match="scores.json"):
        path = output.write("scores.json", b"ours")
    assert (path.read_text(), Path("out/scores.json").read_text()) == ("ours", "mine")


def test_our_own_file_is_kept_once_it_is_changed_or_an_input():
    for name in "read", "changed", "old":
        Output(Path("out"), "adapt").write(name, b"ours")
    put("out/changed")
    second = Output(Path("out"), "adapt", ["out/read"])
    with pytest.raises(CorrdisError, match="read"):
        second.require("read")
    second.remove_older()
    assert {path.name for path in Path("out").iterdir()} == {MANIFEST, "read", "changed"}
