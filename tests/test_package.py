"""What is installed, and under which names."""

import configparser
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import lightning_corrdis
from lightning_corrdis import aliases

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


@pytest.mark.parametrize(("old", "new"), aliases.MOVED.items())
def test_an_old_import_path_leads_to_the_present_module(old, new):
    before, now = (pkgutil.resolve_name(f"lightning_corrdis.{path}") for path in (old, new))
    names = [] if before is now else [name for name in vars(now) if name[0] != "_"]
    assert before is now or (":" not in old and names)
    assert all(getattr(before, name) is getattr(now, name) for name in names)
