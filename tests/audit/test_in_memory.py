import numpy as np
import pandas as pd
import pytest
import torch

from lightning_corrdis import audit
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import as_codes

PAIR = ["pet", "side"]
RNG = np.random.default_rng(0)
LABELS = RNG.integers(2, size=(400, 2))
CODES = LABELS @ [[1, 1, 0], [1, -1, 0]] + 0.1 * RNG.normal(size=(400, 3))
SPLIT = np.where(np.arange(400) % 2, "test", "train")
FRAME = pd.DataFrame(LABELS, columns=PAIR)
EMBEDDING = pd.DataFrame(CODES, columns=["x", "y", "w"])
WHOLE = pd.concat([pd.DataFrame(CODES).add_prefix("z"), FRAME], axis=1)


def audited(data, **options):
    return audit(data, PAIR, metrics=["leak"], **options)


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "codes.npz"
    np.savez(path, codes=CODES, factors=LABELS, factor_names=PAIR, split=SPLIT)
    return audited(path)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (CODES, {"factors": LABELS, "factor_names": PAIR, "split": SPLIT}),
        (torch.tensor(CODES, requires_grad=True), {"factors": dict(FRAME), "split": list(SPLIT)}),
        (EMBEDDING, {"factors": FRAME, "split": pd.Series(SPLIT)}),
        (WHOLE.assign(split=SPLIT), {}),
        (WHOLE.assign(other=SPLIT[::-1] == "x"), {"factors": FRAME.columns, "split": SPLIT}),
        (EMBEDDING.join(FRAME), {"codes": ["x", "y", "w"], "split": SPLIT}),
        ({"codes": CODES, "factors": FRAME, "split": SPLIT}, {}),
        (as_codes(CODES, FRAME, split=SPLIT), {}),
    ],
)
def test_codes_in_memory_score_as_their_file_does(from_file, data, options):
    record = audited(data, **options)
    assert record.scores == from_file.scores
    assert record.protocol["source"] == "the data in memory"


def test_the_result_is_a_record_that_prints_its_verdict(from_file):
    assert isinstance(from_file, Record)
    assert from_file.verdicts[0]["verdict"] == "entangled"
    assert "entangled" in str(from_file).lower()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: audit(CODES, LABELS), "factors=labels"),
        (lambda: audit(CODES, factors=PAIR), "factors=labels"),
        (lambda: audit("codes.npz", factors=LABELS), "holds its own labels"),
        (lambda: audit(EMBEDDING, factors=FRAME[::-1]), "different orders"),
        (lambda: audit(WHOLE, factors=WHOLE[PAIR]), "'pet' is both a code and a factor"),
        (lambda: audit(CODES, factors=LABELS[:300]), "400 rows"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(CorrdisError, match=cause):
        call()
