"""A reader's terminal in a scratch folder, where every command is made small enough to be quick."""

import argparse
import io
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from matplotlib.figure import Figure

from lightning_corrdis.commands import main
from lightning_corrdis.metrics import fairness
from lightning_corrdis.metrics.trees import boosting
from lightning_corrdis.study import grid, launch

ROOT = Path(__file__).parents[2]
TINY = {
    "data.resolution": 8,
    "data.batch_size": 8,
    "trainer.max_steps": 4,
    "trainer.accelerator": "cpu",
    "trainer.precision": 32,
    "trainer.logger": False,
    "evaluation.train_rows": 200,
    "evaluation.test_rows": 100,
    "evaluation.independent": False,
    "evaluation.figures": False,
}
"""Flags that follow a page's own in each new run."""
LIGHTNING = ("fit", "validate", "test", "predict")
CODES_ROWS = 750


class Parsed(BaseException):
    """Ends a command once it has accepted its arguments."""


class Terminal:
    """Runs a page's commands, and keeps what they print and what its snippets define."""

    def __init__(self, shared):
        self.tiny, self.study_runs, self.output = dict(TINY), 2, ""
        self.variables = {"__name__": "__main__"}
        self._shared = shared

    def run(self, line):
        """Run one line of a shell. `corrdis` runs in this process."""
        words, target = _split(line)
        if words[:1] != ["corrdis"]:
            if words:
                path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
                subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path})
            return
        asks = any(word.endswith("help") or "--print_config" in word for word in words)
        if words[1] == "fit" and not asks and "--ckpt_path" not in line:
            words += grid.as_arguments(self._tiny)
        printed = _corrdis(words[1:])
        self.output += printed
        if target:
            Path(target).write_text(printed)

    def parse(self, line):
        """Check a line's syntax, its flags if it is ours, and the repository's files in it."""
        words, _ = _split(line)
        for word in words:
            if word.startswith(("benchmarks/", "examples/", "tests/")):
                assert (ROOT / word.split("::")[0]).exists(), f"{word} does not exist"
        if words[:1] != ["corrdis"]:
            subprocess.run(["sh", "-n", "-c", line], check=True)
        elif words[1] in LIGHTNING:
            _corrdis([*words[1:], "--print_config"])
        else:
            parse_args = argparse.ArgumentParser.parse_args

            def stop(*args):
                parse_args(*args)
                raise Parsed

            with mock.patch.object(argparse.ArgumentParser, "parse_args", stop), suppress(Parsed):
                _corrdis(words[1:])

    def trained_run(self, folder):
        """Put a copy of a finished quickstart run in `folder`."""
        run = self._shared / "run"
        if not run.exists():
            flags = {"config": "quickstart", "trainer.default_root_dir": str(run)} | TINY
            _corrdis(["fit", *grid.as_arguments(flags)])
        shutil.copytree(run, folder)

    def read_study(self, name, read=grid.read_study):
        study = read(name)
        points = [grid.Point(point.part, point.flags | self._tiny) for point in study.points]
        return grid.Study(study.name, points)

    def run_locally(self, tasks, places):
        for task in [task for task in tasks if not task.finished()][: self.study_runs]:
            _corrdis(["fit", *task.arguments, "--trainer.default_root_dir", str(task.folder)])
        return launch.Outcome()

    @property
    def _tiny(self):
        return {key: value for key, value in self.tiny.items() if value is not None}


def _split(line):
    """A line's words, and the file that takes its output."""
    words = shlex.split(line, comments=True)
    if words[:2] == ["python", "cli.py"]:
        words[:2] = ["corrdis"]
    return (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)


def _corrdis(arguments):
    with redirect_stdout(io.StringIO()) as printed:
        try:
            main(arguments)
        except SystemExit as ending:
            assert not ending.code, f"this failed: corrdis {shlex.join(arguments)}"
    return printed.getvalue()


@pytest.fixture(scope="session")
def shared(tmp_path_factory, reference):
    """A folder for what is made once, with fewer rows of the repository's sample codes."""
    folder = tmp_path_factory.mktemp("docs")
    (folder / "reference").mkdir()
    for path in reference.glob("codes_*.npz"):
        with np.load(path) as file:
            rows = len(file["codes"])
            kept = {k: v[:: rows // CODES_ROWS] if len(v) == rows else v for k, v in file.items()}
        np.savez(folder / "reference" / path.name, **kept)
    return folder


@pytest.fixture
def terminal(tmp_path, monkeypatch, shared):
    """A terminal in what looks like a fresh clone.

    The slowest scores are cut short, and figures are built but saved as empty files.
    """
    shutil.copytree(shared / "reference", tmp_path / "tests/data/reference")
    for name in ("benchmarks", "configs", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    terminal = Terminal(shared)
    monkeypatch.setattr(boosting, "ROUNDS", 3)
    monkeypatch.setattr(fairness, "DRAWS", 1)
    monkeypatch.setattr(fairness, "ROWS_PER_VALUE", 10)
    monkeypatch.setattr(grid, "read_study", terminal.read_study)
    monkeypatch.setattr(launch, "run_locally", terminal.run_locally)
    monkeypatch.setattr(
        Figure, "savefig", lambda _, to, **__: hasattr(to, "write") or Path(to).touch()
    )
    yield terminal
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)
