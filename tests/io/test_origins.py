import importlib
import sys

import pytest

from lightning_corrdis.io.origins import changed_code, changes, fingerprint_code

FILES = {
    "method.py": '''
import torch
import tools.norms
from torch.nn.functional import relu as act
from lightning_corrdis.models import VAE
from tools import Base
from starred import *

raise SystemExit("this file was run")
SCALE = {"l1": 1.0}
SCALE["l2"] = 2.0
weight = 7


def unused():
    return 11


class Sparse(Base):
    """Words."""

    def regularizer(self, latents, weight=3):
        from late import shift  # a comment

        return SCALE["l1"] * weight * tools.norms.l1(act(latents)) + shift() + floor()


if __name__ == "__main__":
    SCALE = 13
''',
    "tools/__init__.py": "from .bases import Base\n",
    "tools/bases.py": "from . import norms\nclass Base:\n    width = 64\n    f = norms.l2\n",
    "tools/norms.py": "def l1(x): return x.abs()\ndef l2(x): return x**2\ndef l3(x): return x**3\n",
    "late.py": "def shift(): return 0.5\n",
    "starred.py": "def floor(): return 0.25\n",
}


@pytest.fixture
def edit(tmp_path, monkeypatch):
    (tmp_path / "tools").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def replace(name, old, new):
        assert old in FILES[name]
        (tmp_path / name).write_text(FILES[name].replace(old, new))

    return replace


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("method.py", "* weight *", "* weight**2 *", "method.Sparse"),
        ("method.py", "weight=3", "weight=4", "method.Sparse"),
        ("method.py", "relu as act", "gelu as act", "method.Sparse"),
        ("method.py", "1.0", "1.5", "method.SCALE"),
        ("method.py", "2.0", "2.5", "method.SCALE"),
        ("tools/bases.py", "64", "32", "tools.bases.Base"),
        ("tools/norms.py", "abs", "exp", "tools.norms.l1"),
        ("tools/norms.py", "**2", "**4", "tools.norms.l2"),
        ("tools/norms.py", "def l2", "def other", "tools.norms.l2"),
        ("late.py", "0.5", "0.6", "late.shift"),
        ("starred.py", "0.25", "0.2", "starred.floor"),
    ],
)
def test_a_change_to_what_a_class_rests_on_is_named(edit, file, old, new, named):
    recorded = fingerprint_code({"model": {"class_path": "method.Sparse"}})
    assert changes({"code": recorded}) == []
    edit(file, old, new)
    assert changes({"code": recorded}) == [f"the code of {named} has changed"]
    assert fingerprint_code("method.Sparse") != recorded
    assert not {"method", "tools"} & sys.modules.keys()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("method.py", "a comment", "another\n\n\n        # and more"),
        ("method.py", '"""Words."""', ""),
        ("method.py", "(act(latents))", "(\n    act(latents),\n)"),
        ("method.py", "\n", "\r\n"),
        ("method.py", "import torch\n", "import os, torch\n"),
        ("method.py", "11", "12"),
        ("method.py", "13", "14"),
        ("method.py", "weight = 7", "weight = 8"),
        ("tools/norms.py", "**3", "**5"),
    ],
)
def test_layout_and_unused_code_do_not_count(edit, file, old, new):
    recorded = fingerprint_code("method.Sparse")
    edit(file, old, new)
    assert fingerprint_code("method.Sparse") == recorded


def test_a_class_gives_what_its_path_gives(edit):
    try:
        base = importlib.import_module("tools").Base
        assert fingerprint_code(base) == fingerprint_code("tools.Base")
        assert list(fingerprint_code(base)) == ["tools.bases.Base", "tools.norms.l2"]
    finally:
        for name in ("tools", "tools.bases", "tools.norms"):
            del sys.modules[name]


def test_an_installed_package_counts_if_it_builds_on_this_one(tmp_path, monkeypatch):
    package = tmp_path / "site-packages" / "lab"
    package.mkdir(parents=True)
    (package / "nets.py").write_text("class Net: pass\n")
    (package / "vae.py").write_text("import lightning_corrdis\nfrom .nets import Net\nA = Net\n")
    monkeypatch.syspath_prepend(package.parent)
    assert fingerprint_code("lab.nets.Net", "lightning_corrdis.models.BetaVAE") == {}
    recorded = fingerprint_code("lab.vae.A")
    (package / "nets.py").write_text("class Net: depth = 2\n")
    assert changed_code(recorded) == ["lab.nets.Net"]


def test_what_was_not_recorded_or_is_not_here_is_no_change():
    today = {"source": "a.npz", "fingerprint": "new"}
    assert changes({"source": "a.npz", "code": {"absent_file.Model": "c0"}}, today) == []
    for recorded in (
        {"data": {"fingerprint": "old"}},
        today | {"trained_on": {"fingerprint": "0"}},
    ):
        assert changes(recorded, today) == ["the data in a.npz have changed"]
