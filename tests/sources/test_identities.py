"""The lots that split rows without names."""

import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset

from lightning_corrdis.factors.splits import lots
from lightning_corrdis.sources.opening import open_source


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_lots_do_not_follow_labels_drawn_with_a_common_seed(seed):
    drawn = np.random.default_rng(seed).random(400)
    source = open_source(TensorDataset(torch.zeros(400, 3), torch.from_numpy(drawn)))
    assert abs(np.corrcoef(lots(source.identities), drawn)[0, 1]) < 0.2
