import numpy as np
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.unsupervised import udr

X = np.linalg.qr(np.random.default_rng(0).normal(size=(4000, 3)))[0]
TURNED = X[:, :2] @ [[1, 1], [1, -1]]


def test_it_has_its_closed_form_on_a_turned_code():
    # On uncorrelated latents the lasso's weights are the correlations less 0.1.
    scores = udr([X[:, :2], -5 * X[:, 1::-1], TURNED], np.ones((3, 2)))
    matched, turned = 0.9, (0.5**0.5 - 0.1) / 2
    assert scores == pytest.approx([(matched + turned) / 2] * 2 + [turned], abs=1e-3)


def test_it_cannot_see_an_entanglement_that_all_seeds_share():
    assert udr([TURNED, TURNED], np.ones((2, 2))) == pytest.approx([0.9, 0.9], abs=1e-3)


def test_latents_without_kl_are_left_out():
    assert udr([X, X[:, :2]], [[1, 1, 0], [1, 1]]) == pytest.approx([0.9, 0.9], abs=1e-3)
    assert udr([X, X], [[0, 0, 0], [1, 1, 1]]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("codes", "kl"), [([X], [[1] * 3]), ([X, X[1:]], [[1] * 3] * 2), ([X, X], [[1]] * 2)]
)
def test_codes_that_cannot_be_compared_are_refused(codes, kl):
    with pytest.raises(CorrdisError):
        udr(codes, kl)
