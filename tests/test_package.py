"""What is installed, and under which names."""

import configparser
import subprocess
import sys
from pathlib import Path

import lightning_corrdis

ROOT = Path(__file__).parents[1]


def test_the_wheel_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {
        ".".join(p.parent.relative_to(ROOT).parts)
        for p in ROOT.glob("lightning_corrdis/**/__init__.py")
    }
    assert set(setup["options"]["packages"].split()) == found | {"lightning_corrdis.configs"}


def test_the_roots_names_exist_and_cost_nothing_until_used():
    assert all(callable(getattr(lightning_corrdis, name)) for name in lightning_corrdis.__all__)
    check = "import sys, lightning_corrdis; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
