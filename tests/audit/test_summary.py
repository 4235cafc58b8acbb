"""What a record prints."""

import shlex
from dataclasses import replace

import numpy as np
import pytest

from lightning_corrdis import audit
from lightning_corrdis.commands import main
from lightning_corrdis.io.record import Record

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")


@pytest.fixture(scope="module")
def tangled(world):
    other = world.evaluation(world.turned, agree=0, independent=None)
    return world.evaluation(world.turned, independent=other).record()


def test_a_saved_record_prints_as_it_did(tangled, tmp_path):
    tangled.write(tmp_path / "scores.json")
    saved = Record.read(tmp_path / "scores.json")
    assert (repr(saved), saved.text(verbose=True)) == (repr(tangled), tangled.text(verbose=True))


def test_the_summary_leads_with_the_verdict_and_verbose_has_every_score(tangled):
    lines = tangled.summary.splitlines()
    assert "ENTANGLED" in lines[0] and len(lines) <= 16 and max(map(len, lines)) <= 100
    for key in "leak/pair", "independent/leak/pair", "mig":
        assert f"{tangled.scores[key]:.2f}" in tangled.summary
    verbose = tangled.text(verbose=True)
    assert all(key.removeprefix("independent/") in verbose for key in tangled.scores)


def test_without_a_pair_the_worst_one_leads(world):
    first = world.evaluation(world.turned, pairs=()).record(["leak"]).summary.splitlines()[0]
    assert all(word in first for word in ("size", "angle", "ENTANGLED"))


def test_odd_names_stay_in_their_lines(world):
    plain = world.evaluation(world.ideal)
    names = ("{0}\x1b[2J\n" + "x" * 200, "{angle}", "c", "d")
    train, test = (
        replace(part, labels=replace(part.labels, names=names))
        for part in (plain.train, plain.test)
    )
    record = replace(plain, train=train, test=test).record(["leak", "shortcuts"])
    assert "\x1b" not in record.summary + record.text(verbose=True)


@pytest.mark.parametrize(("width", "remedy"), [(2, "unmix"), (80, "reweight")])
def test_an_audit_fits_on_a_screen_and_its_next_command_runs(
    width, remedy, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    factors = np.c_[y, y ^ (rng.random(900) < 0.1), rng.integers(2, size=900)]
    codes = rng.normal(size=(900, width))
    codes[:, :2] += factors[:, :2] @ ([[9, 0], [6, 9]] if width == 2 else [[2, 0], [0, 9]])
    np.savez("my codes.npz", codes=codes, factors=factors, factor_names=["y", "a place", "c"])
    main(["audit", "my codes.npz", "--pair", "a place", "y", "--factors", "y", "a place"])
    said = "".join(capsys.readouterr()).splitlines()
    (command,) = (shlex.split(line)[1:] for line in said if line.startswith("Next:"))
    assert len(said) <= 25
    assert command[:2] == ["corrdis", "adapt"] and {remedy, "--factors"} <= {*command}
    main([*command[1:], "--out", "mended", "--labels", "100"])
    assert Record.read("mended/scores.json").protocol["adaptation"]["maps"] == [remedy]


def test_data_without_labels_get_the_unsupervised_scores():
    record = audit(np.random.default_rng(0).normal(size=(200, 3)))
    assert {key.split("/")[0] for key in record.scores} == {"unsupervised"}
    assert f"{record.scores['unsupervised/total_correlation']:.2f}" in record.summary
