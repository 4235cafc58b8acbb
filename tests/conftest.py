"""Keep every test offline, seeded and on one thread, so that two can run side by side."""

import gc
import os
import signal
from pathlib import Path

os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB_X_DISABLE_STATS="true",
    WANDB_X_DISABLE_META="true",
    WANDB_X_DISABLE_MACHINE_INFO="true",
    OMP_NUM_THREADS="1",
)
os.environ.pop("DISENTANGLEMENT_LIB_DATA", None)

import pytest
from hypothesis import settings
from matplotlib.figure import Figure
from PIL import Image

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of inputs with the values that disentanglement_lib computes on them."""
    return Path(__file__).parent / "data" / "reference"


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["CORRDIS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def _frozen_heap():
    """Parsing makes much garbage, and each collection would walk all that torch has imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _blank_figures(request, monkeypatch):
    """Figures are built, but saved as one pixel unless a test is marked `draws`."""

    def savefig(figure, to, real=Figure.savefig, **options):
        if not isinstance(to, Path) or to.suffix not in (".png", ".pdf"):
            return real(figure, to, **options)
        return Image.new("RGB", (1, 1)).save(to)

    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr(Figure, "savefig", savefig)
