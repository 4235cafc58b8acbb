"""Measure the conversion of a full-size Shapes3D file, and a run's start and batches after it.

    python benchmarks/conversion.py [FOLDER]

The file is written from the renderer, with the official chunks. FOLDER needs 8 GB, which are
freed at the end; without it, only the rendered sources are measured. Each stage runs in a process
of its own, so that its peak memory is its own.
"""

import argparse
import itertools
import multiprocessing
import resource
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import torch

from lightning_corrdis.sources import Source, open_source
from lightning_corrdis.sources.official import DATASETS

DEPTH, TILE = 15_000, 4


def write_file(cache: Path) -> str:
    """Write the rendered images as the official file stores them, at gzip level 1."""
    source = open_source("shapes3d_rendered", 64)
    path = DATASETS["shapes3d"].location(cache)
    path.parent.mkdir(parents=True)
    factors = source.factors(np.arange(len(source)))
    labels = [0, 0, 0, 0.75, 0, -30] + factors * [0.1, 0.1, 0.1, 0.5 / 7, 1, 60 / 14]
    tiles = 64 // TILE
    band = torch.empty((tiles, tiles, 3, DEPTH, TILE, TILE), dtype=torch.uint8)
    with h5py.File(path, "w") as file:
        file["labels"] = labels
        images = file.create_dataset(
            "images", (len(source), 64, 64, 3), "u1", chunks=(DEPTH, TILE, TILE, 1), compression=1
        )
        for start in range(0, len(source), DEPTH):
            for row in range(0, DEPTH, 30):
                batch = source.images(start + row + np.arange(30)).mul_(255).round_().byte()
                batch = batch.view(30, 3, tiles, TILE, tiles, TILE)
                band[:, :, :, row : row + 30] = batch.permute(2, 4, 1, 0, 3, 5)
            for y, x, channel in itertools.product(range(tiles), range(tiles), range(3)):
                chunk = zlib.compress(band[y, x, channel].numpy(), 1)
                images.id.write_direct_chunk((start, y * TILE, x * TILE, channel), chunk)
    return f"wrote {path.stat().st_size / 1e6:.0f} MB"


def convert(cache: Path, side: int) -> str:
    """Convert the file."""
    start = time.process_time()
    open_source("shapes3d", side, cache=str(cache)).prepare()
    seconds = time.process_time() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return f"{side} px: converted in {seconds:.1f} CPU-s, peak memory {peak / 1e6:.0f} MB"


def use(cache: Path, side: int) -> str:
    """Start as a run does, draw random batches, and check them against the renderer."""
    start = time.process_time()
    source = open_source("shapes3d", side, cache=str(cache))
    source.prepare()
    source.images(np.arange(64))
    seconds = time.process_time() - start
    rendered = open_source("shapes3d_rendered", side)
    rows = np.random.default_rng(1).integers(len(source), size=1024)
    error = 255 * (source.images(rows) - rendered.images(rows)).abs().max()
    return (
        f"{side} px: first batch after {seconds:.3f} CPU-s, then {batch_cost(source):.2f} ms a "
        f"batch; at most {error:.1f} / 255 from the renderer"
    )


def render(name: str, side: int) -> str:
    """The same for a rendered source."""
    start = time.process_time()
    source = open_source(name, side)
    source.prepare()
    seconds = time.process_time() - start
    return f"{name}, {side} px: ready in {seconds:.2f} CPU-s, {batch_cost(source):.2f} ms a batch"


def batch_cost(source: Source) -> float:
    """The median CPU milliseconds of 64 random rows."""
    costs = []
    for rows in np.random.default_rng(0).integers(len(source), size=(200, 64)):
        start = time.process_time()
        source.images(rows)
        costs.append(time.process_time() - start)
    return 1000 * float(np.median(costs))


def report(stage: Callable[..., str], *arguments: object) -> None:
    """Run a stage in a fresh process, on one thread."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, torch.set_num_threads, (1,)) as pool:
        print(pool.submit(stage, *arguments).result(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, help="where to keep the files meanwhile")
    if folder := parser.parse_args().folder:
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            report(write_file, Path(cache))
            for side in (64, 32):
                report(convert, Path(cache), side)
                report(use, Path(cache), side)
    for name, side in itertools.product(("shapes3d_rendered", "dsprites_rendered"), (64, 32)):
        report(render, name, side)


if __name__ == "__main__":
    main()
