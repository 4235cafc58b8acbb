"""A batch is a function of the seed and the step, for every datamodule."""

import numpy as np
import pytest
import torch

from lightning_corrdis.datamodules import (
    ConditionalDataModule,
    CorrelatedDataModule,
    PairedDataModule,
)
from lightning_corrdis.errors import CorrdisError

PAIR = ["object_size", "azimuth"]


@pytest.fixture(params=[CorrelatedDataModule, PairedDataModule, ConditionalDataModule])
def build(request):
    def make(seed=0):
        data = request.param(
            source="shapes3d_rendered", pair=PAIR, resolution=8, batch_size=8, seed=seed
        )
        data.setup()
        return data

    return make


def test_one_seed_gives_one_stream_from_any_step(build):
    stream = iter(build().train_dataloader())
    batches = [next(stream)[0] for _ in range(3)]
    assert torch.equal(batches[2], build().batch(2)[0])
    assert not torch.equal(batches[2], batches[1])
    assert not torch.equal(batches[2], build(seed=1).batch(2)[0])


def test_the_ranks_parts_make_up_the_global_batch(build):
    data = build()
    parts = [data.batch(3, rank, 4)[0] for rank in range(4)]
    assert torch.equal(torch.cat(parts), data.batch(3)[0])
    with pytest.raises(CorrdisError, match=r"--data\.batch_size"):
        data.check_ranks(3)


def test_a_batch_has_labels_only_of_observed_factors():
    plain, told = (
        CorrelatedDataModule(pair=PAIR, resolution=8, observed=names) for names in (None, PAIR)
    )
    plain.setup(), told.setup()
    assert plain.batch(0).context is None
    size, azimuth = told.batch(0).context.split([8, 15], 1)
    values = np.c_[size.argmax(1), azimuth.argmax(1)]
    np.testing.assert_array_equal(values, told.source.factors(told.rows(0))[:, [3, 5]])


def test_a_joint_table_comes_from_a_file(tmp_path):
    np.savetxt(tmp_path / "table.csv", np.eye(10)[::-1], delimiter=",")
    data = CorrelatedDataModule(pair=["floor_color", "wall_color"], table=tmp_path / "table.csv")
    assert (data.source.factors(data.rows(0))[:, :2].sum(1) == 9).all()
