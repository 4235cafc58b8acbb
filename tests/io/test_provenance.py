"""Hashes of a user's classes."""

import importlib
import sys

import pytest

from lightning_corrdis.io.provenance import changes, hash_classes

FILES = {
    "method.py": '''
import torch
from torch.nn.functional import relu as act
from tools import Base


def unused():
    return 11


def norm(x):
    return x.abs()


class Sparse(Base):
    """Words."""

    def regularizer(self, latents, weight=3):
        return weight * norm(act(latents))  # a comment
''',
    "tools/__init__.py": "from .bases import Base\n",
    "tools/bases.py": "from torch import nn\nclass Base(nn.Module):\n    width = 64\n",
}
RELEASED = {
    "method.Sparse": "caad3fd6285885c6",
    "method.norm": "c666d536956457f4",
    "tools.bases.Base": "c25fceaf5bd11387",
}
"""What release 0.2.0 recorded for these files."""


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


def test_a_class_its_base_and_its_helper_hash_as_released(edit):
    importlib.import_module("method")
    try:
        named = ["method.Sparse", "torch.optim.AdamW", "lightning_corrdis.models.VAE"]
        assert hash_classes(named) == RELEASED
    finally:
        for name in ("method", "tools", "tools.bases"):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("method.py", "weight=3", "weight=4", "method.Sparse"),
        ("method.py", "relu as act", "gelu as act", "method.Sparse"),
        ("method.py", "abs", "exp", "method.norm"),
        ("tools/bases.py", "64", "32", "tools.bases.Base"),
        ("method.py", "a comment", "another\n\n\n        # and more", None),
        ("method.py", '"""Words."""', "", None),
        ("method.py", "(act(latents))", "(\n    act(latents),\n)", None),
        ("method.py", "import torch\n", "import os, torch\n", None),
        ("method.py", "11", "12", None),
    ],
)
def test_only_a_change_of_meaning_is_named_and_nothing_is_imported(edit, file, old, new, named):
    edit(file, old, new)
    found = " ".join(changes({"code": RELEASED}))
    assert [name for name in RELEASED if name in found] == ([named] if named else [])
    assert not {"method", "tools"} & sys.modules.keys()


def test_what_was_not_recorded_or_is_not_here_is_no_change():
    today = {"source": "a.npz", "fingerprint": "new"}
    assert changes({"source": "a.npz", "code": {"absent_file.Model": "c0"}}, today) == []
    for then in {"data": {"fingerprint": "old"}}, today | {"trained_on": {"fingerprint": "0"}}:
        (change,) = changes(then, today)
        assert "a.npz" in change
