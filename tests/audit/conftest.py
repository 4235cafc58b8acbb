import numpy as np
import pytest

from lightning_corrdis.evaluation import Evaluation, Sample
from lightning_corrdis.factors.labels import Labels

SIZES = (4, 4, 3, 2)


class World:
    """Four factors, of which the first two may agree, and codes that are a linear map of them."""

    names = ("size", "angle", "shape", "side")
    sizes = SIZES
    ideal = np.eye(4)
    turned = np.array([[1, 1, 0, 0], [0.25, -0.25, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]).T
    no_angle = np.diag([1.0, 0, 1, 1])

    def factors(self, rows, rng, agree=0.7):
        factors = rng.integers(SIZES, size=(rows, 4))
        factors[:, 1] = np.where(rng.random(rows) < agree, factors[:, 0], factors[:, 1])
        return factors

    def sample(self, mixing, rows, seed, agree=0.7):
        rng = np.random.default_rng(seed)
        factors = self.factors(rows, rng, agree)
        classes = tuple(tuple(map(str, range(size))) for size in SIZES)
        labels = Labels(self.names, factors.astype(float), classes, (True,) * 4)
        return Sample(factors @ mixing + 0.05 * rng.normal(size=(rows, mixing.shape[1])), labels)

    def evaluation(self, mixing, agree=0.7, pairs=((0, 1),), rows=1000, **options):
        train, test = (self.sample(mixing, rows, seed, agree) for seed in (0, 1))
        return Evaluation(train, test, pairs, **options)


@pytest.fixture(scope="session")
def world():
    return World()
