import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def known():
    """The benchmark's codes of known truth."""
    path = Path(__file__).parents[2] / "benchmarks" / "constructions.py"
    return SimpleNamespace(**runpy.run_path(str(path), run_name=__name__))
