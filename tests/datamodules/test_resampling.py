"""A user's rows keep their distribution until the user asks for another."""

import math

import numpy as np
import pytest
import yaml

from lightning_corrdis.datamodules import (
    ConditionalDataModule,
    CorrelatedDataModule,
    PairedDataModule,
)
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study import folder, grid
from lightning_corrdis.training import config
from lightning_corrdis.training.request import Request

PAIR = ["kind", "batch"]
KINDS = CorrelatedDataModule, PairedDataModule, ConditionalDataModule


def cells(tmp_path, classes=(0, 1, 2, 3)):
    """The first and third kinds lie in the second batch, 85 times in 100."""
    rng = np.random.default_rng(0)
    kind = rng.integers(4, size=1500)
    batch = (rng.random(1500) < np.where(kind % 2, 0.15, 0.85)).astype(int)
    factors = np.c_[np.array(classes)[kind], batch]
    images = rng.integers(256, size=(1500, 8, 8), dtype="u1")
    np.savez(tmp_path / "cells.npz", images=images, factors=factors, factor_names=PAIR)
    return str(tmp_path / "cells.npz")


def first_kind_in_second_batch(data):
    if isinstance(data, ConditionalDataModule):
        rows = data.splits[0].draw(4000, np.random.default_rng(0))
    else:
        rows = data.rows(0).reshape(4000, -1)[:, 0]
    kind, batch = data.source.factors(rows).T
    return batch[kind == 0].mean()


@pytest.mark.parametrize("kind", KINDS)
def test_own_rows_are_resampled_on_request_alone(kind, tmp_path):
    given = {"source": cells(tmp_path), "pair": PAIR, "batch_size": 4000, "resolution": 8}
    plain, resampled = kind(**given), kind(**given, sigma=0.2)
    assert first_kind_in_second_batch(plain) == pytest.approx(0.85, abs=0.06)
    assert first_kind_in_second_batch(resampled) < 0.01
    assert (plain.protocol["sigma"], resampled.protocol["sigma"]) == (None, 0.2)
    assert resampled.notes[1:] == plain.notes and "0.2" in resampled.notes[0]


@pytest.mark.parametrize("name", ["quickstart", "weak", "paper_a"])
def test_a_bundled_config_correlates_benchmarks_alone(name, tmp_path):
    def stored_sigma(*flags):
        return Request.parse("fit", ["-c", name, *flags]).config["data"]["init_args"]["sigma"]

    own = "--data.source", cells(tmp_path), "--data.pair", "[kind,batch]"
    assert (stored_sigma(), stored_sigma(*own)) == (0.2, None)


def test_classes_of_text_need_a_table(tmp_path):
    path = cells(tmp_path, ["alder", "birch", "cedar", "elm"])
    with pytest.raises(CorrdisError, match=r"kind.*--data\.table"):
        CorrelatedDataModule(path, PAIR, 0.2)
    with pytest.raises(CorrdisError, match=r"--data\.sigma"):
        CorrelatedDataModule(path, PAIR, invert=True)
    for asked, share in (
        ({"table": [[3, 1]] * 4}, 0.25),
        ({"sigma": math.inf}, 0.5),
        ({"sigma": 0.2, "legacy_columns": True}, 0),
    ):
        data = CorrelatedDataModule(path, PAIR, batch_size=4000, **asked)
        assert first_kind_in_second_batch(data) == pytest.approx(share, abs=0.06)


def test_a_stored_study_goes_on_with_its_resampled_rows(tmp_path):
    own = {"data.source": cells(tmp_path, list("abcd")), "data.pair": PAIR, "data.resolution": 8}

    def study(settings):
        tree = {"config": "quickstart", "set": own | settings, "axes": {"seed_everything": [0, 1]}}
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(tree))
        return grid.read_study(tmp_path / "study.yaml")

    def names(runs):
        return [run.name for run in runs]

    assert names(folder.plan(study({}), tmp_path)) == names(grid.plan(study({"data.sigma": None})))
    released = grid.plan(study({"data.sigma": 0.2}))
    (begun := released[0].task(tmp_path).folder).mkdir(parents=True)
    (begun / "config.yaml").write_text("data: {init_args: {sigma: 0.2}}")
    planned = folder.plan(study({}), tmp_path)
    assert names(planned) == names(released)
    assert config.build(config.parse(grid.as_arguments(planned[1].flags))).data.joint.sigma == 0.2


@pytest.mark.parametrize("name", ["quickstart", "cvae"])
def test_a_value_can_mean_no_label(name, tmp_path):
    path = cells(tmp_path, [0, 1, 2, 99])
    flags = ["-c", name, "--data.source", path, "--data.pair=null", "--data.missing=[99,unsure]"]
    source = config.build(config.parse(flags)).data.source
    unlabelled = source.factors(np.arange(len(source)))[:, 0] < 0
    np.testing.assert_array_equal(unlabelled, np.load(path)["factors"][:, 0] == 99)
