"""The files that releases without a manifest wrote, known by their names and by one another."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lightning_corrdis.io.run_folders import CONFIG, CURVES, LAST, LOCK, SCORES, scored_protocol

_FIGURES = re.compile(
    r"(adapted_\d+_|ood_)?("
    r"leak|groups|probe_leak|importance|dendrogram|pair_latents|unfairness|parity"
    r"|adaptation|completions|joint|latents|loss_curves|reconstructions|traversals)"
)


def earlier_files(folder: Path, command: str) -> Iterator[Path]:
    """What an earlier release's command left in a folder. `fit` stands for `test` too."""
    if command == "report":
        yield from _report(folder)
    elif command == "report --plots":
        yield from (path for path in folder.glob("[1-9]*-*.png") if _holds(path, b"Matplotlib"))
    elif command == "encode" and (folder / LAST).exists():
        yield from (path for path in folder.glob("codes.npz") if _holds(path, b"format.npy"))
    elif command in ("fit", "audit", "adapt"):
        protocol = scored_protocol(folder)
        is_scored = bool(protocol) and protocol.get("command", "fit") == command
        is_run = command == "fit" and any((folder / name).exists() for name in (LAST, LOCK))
        if is_scored:
            yield folder / SCORES
        if is_run:
            marks = {folder / CONFIG: b"class_path", folder / CURVES: b"step"}
            yield from (path for path, mark in marks.items() if _holds(path, mark))
        if is_scored or is_run:
            yield from _figures(folder / "figures")
        if is_scored and command == "adapt":
            yield from _maps(folder)


def _figures(folder: Path) -> Iterator[Path]:
    """Ours come as a PNG and a PDF, and unlike matplotlib's default the PDF has no date."""
    for png in folder.glob("*.png"):
        pdf = png.with_suffix(".pdf")
        is_undated = _holds(pdf, b"Matplotlib") and not _holds(pdf, b"/CreationDate")
        if _FIGURES.fullmatch(png.stem) and is_undated and _holds(png, b"Matplotlib"):
            yield from (png, pdf)


def _maps(folder: Path) -> Iterator[Path]:
    for codes in folder.glob("adapted_*"):
        named = re.fullmatch(r"adapted_(\d+)\.(npz|csv)", codes.name)
        if named and _holds(saved := folder / f"map_{named[1]}.npz", b"map_format"):
            yield from (codes, saved)


def _report(folder: Path) -> Iterator[Path]:
    if not _holds(page := folder / "report.html", b'name="generator" content="lightning-corrdis'):
        return
    yield page
    if _holds(table := folder / "results.csv", b"run,finished,method,strength,sigma,seed"):
        yield table
    with suppress(OSError, ValueError, TypeError):
        listed = set(json.loads((folder / "export/.written.json").read_bytes()))
        yield from (path for path in folder.glob("export/*") if path.name in listed)


def _holds(path: Path, mark: bytes) -> bool:
    return path.is_file() and mark in path.read_bytes()
