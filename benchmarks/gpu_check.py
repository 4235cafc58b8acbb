"""Run the GPU tests and two short benchmarks, and write one table with the card's name.

    python benchmarks/gpu_check.py [--out runs/gpu-check.md]

Each part has a limit of time, and the limits add up to under ten minutes. Their output is kept
beside the table.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytorch_lightning
import torch

from lightning_corrdis.io.atomic import atomic

ROOT = Path(__file__).parents[1]
TESTS = "-m pytest -q tests/training/test_gpu.py -k"


class Part(NamedTuple):
    """Python's arguments, the most seconds, and which of its output's lines are results."""

    name: str
    arguments: list[str]
    seconds: int
    is_result: Callable[[str], bool]


def parts(cards: int) -> list[Part]:
    def is_outcome(line: str) -> bool:
        return line.startswith(("FAILED", "ERROR")) or " passed" in line or " failed" in line

    step = "benchmarks/speed.py --device cuda --few --steps 50 --rounds 5 --verbose"
    stacks = "benchmarks/stacking.py --seeds 4 --steps 2000 --few-rows"
    two = Part("Two devices", [*TESTS.split(), "two_gpus"], 80, is_outcome)
    return [
        Part("Tests", [*TESTS.split(), "not two_gpus"], 170, is_outcome),
        *[two] * (cards > 1),
        Part("A step", step.split(), 120, lambda line: "(target" in line and "not me" not in line),
        Part("Stacks", stacks.split(), 200, lambda line: "models an hour" in line),
    ]


def run(part: Part, log: Path) -> tuple[bool, list[str]]:
    """Whether it succeeded, and its results."""
    with log.open("w", encoding="utf-8") as output:
        command = [sys.executable, *part.arguments]
        process = subprocess.Popen(
            command, cwd=ROOT, stdout=output, stderr=output, start_new_session=True
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(part.seconds)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # A study's runs stop with their launcher.
    lines = [*filter(part.is_result, log.read_text("utf-8", "replace").splitlines())]
    if process.returncode == 0 and lines:
        return True, lines
    ending = f"STOPPED after {part.seconds} s" if process.returncode is None else "FAILED"
    return False, [f"{ending}: see {log.name}", *lines]


def rows(chosen: list[Part], out: Path) -> Iterator[tuple[bool, str]]:
    for number, part in enumerate(chosen, 1):
        print(f"{part.name}, for up to {part.seconds} s", file=sys.stderr)
        start = time.monotonic()
        succeeded, lines = run(part, out.with_name(f"{out.stem}-{number}.txt"))
        cell = "<br>".join(line.replace("|", "/") for line in lines)
        yield succeeded, f"| {part.name} | {time.monotonic() - start:.0f} | {cell} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.md"))
    out = parser.parse_args().out
    if not torch.cuda.is_available():
        print(f"torch {torch.__version__} can use no GPU, so nothing was checked.")
        return
    cards = torch.cuda.device_count()
    out.parent.mkdir(parents=True, exist_ok=True)
    outcomes, lines = zip(*rows(parts(cards), out), strict=True)
    versions = f"torch {torch.__version__}, Lightning {pytorch_lightning.__version__}"
    head = f"| {cards} x {torch.cuda.get_device_name()}, {versions} | Seconds | Result |"
    table = "\n".join([head, "|---|---|---|", *lines, ""])
    with atomic(out) as partial:
        partial.write_text(table, encoding="utf-8")
    print(f"{table}\nTable: {out}")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
