"""The scores of the reference files are those that release 16aac60 wrote."""

import numpy as np
import pytest

from lightning_corrdis import audit
from lightning_corrdis.io.record import Record

OTHERS = [pytest.param(n, marks=pytest.mark.slow) for n in ("independent", "aligned", "unlearned")]


def assert_holds(now, then):
    """Everything in `then` is in `now`, which may have gained keys."""
    if isinstance(then, dict):
        for key in then.keys() - {"text"}:
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        for one, other in zip(now, then, strict=True):
            assert_holds(one, other)
    else:
        assert now == pytest.approx(then, abs=2e-3)


@pytest.mark.parametrize("name", ["entangled", *OTHERS])
def test_an_audit_matches_the_release(reference, name):
    then = Record.read(reference.parent / "16aac60" / "scores" / f"{name}.json")
    now = audit(reference / f"codes_{name}.npz", then.protocol["pair"])
    assert_holds(now.scores, then.scores)
    for verdict, before in zip(now.verdicts, then.verdicts, strict=True):
        assert verdict["verdict"] == before["verdict"]
        if not any(each["part"] for each in verdict["directions"]):  # It found no leak in parts.
            assert_holds(verdict, before)
    del then.matrices["leak"]  # The verdicts hold its entries.
    for key, matrix in then.matrices.items():
        np.testing.assert_allclose(now.matrices[key], matrix, atol=2e-3, err_msg=key)


@pytest.mark.parametrize("path", ["16aac60/scores/entangled.json", "format-1/vae/scores.json"])
def test_a_record_of_an_earlier_release_opens_whole_and_prints(reference, path, tmp_path):
    record = Record.read(reference.parent / path)
    assert f"{record.scores['mig']:.2f}" in record.summary
    assert "dci/completeness" in record.text(verbose=True)
    record.write(tmp_path / "scores.json")
    assert Record.read(tmp_path / "scores.json").content() == record.content()
