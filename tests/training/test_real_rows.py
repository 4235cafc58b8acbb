"""Subjects and exact labels, from `fit` to the files that are made of a run."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from lightning_corrdis import load_run
from lightning_corrdis.commands import main
from lightning_corrdis.io.tables import read_codes

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

WHO = np.arange(300) // 10


@pytest.fixture
def visits(tmp_path):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(300, 8, 8), dtype="u1")
    factors = np.c_[rng.integers(2, size=(300, 2)), WHO]
    names = ["a", "b", "patient_id"]
    np.savez(tmp_path / "visits.npz", images=images, factors=factors, factor_names=names)
    return {"data.source": tmp_path / "visits.npz", "data.pair": "[a,b]"}


def test_codes_files_record_subjects_and_exactness(corrdis, tmp_path, visits, capsys):
    checkpoint = corrdis.fit(run := tmp_path / "run", settings=visits)
    corrdis.again("predict", run, "--data.exact_labels", "true")
    file = read_codes(run / "codes.npz", partial=True)
    assert file.labels.exact and file.labels.names == ("a", "b")
    assert_array_equal(file.subjects.astype(int), WHO[list(map(int, file.ids))])
    assert not {*file.subjects[file.is_test]} & {*file.subjects[~file.is_test]}
    for key, value in ("data.subject", "none"), ("data.ignore", "[patient_id]"):
        with pytest.raises(SystemExit):  # Either would score subjects that were trained on.
            corrdis.again("test", run, f"--{key}", value)
        assert key in capsys.readouterr().err.splitlines()[-1]

    command = ["encode", *map(str, (checkpoint, visits["data.source"], "--out", run / "all.npz"))]
    main([*command, "--subject", "patient_id", "--ignore", "b"])
    file = read_codes(run / "all.npz")
    assert not file.labels.exact and file.labels.names == ("a",)
    assert_array_equal(file.subjects.astype(int), WHO)


def test_a_run_stored_before_subjects_resumes_on_its_own_split(corrdis, tmp_path, visits):
    path = corrdis.fit(run := tmp_path / "run", settings=visits | {"data.subject": "none"})
    split, checkpoint = load_run(path).population.split, torch.load(path)
    assert {*WHO[split == 0]} & {*WHO[split == 2]}
    for key in "subject", "exact_labels", "ignore", "legacy_columns":
        del checkpoint["corrdis"]["config"]["data"]["init_args"][key]
    del checkpoint["corrdis"]["provenance"]["data"]["fingerprint"]
    torch.save(checkpoint, path)
    corrdis.again("fit", run, "--trainer.max_steps", 5)
    assert_array_equal(load_run(path).population.split, split)
