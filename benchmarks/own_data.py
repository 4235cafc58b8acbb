"""Peak memory and CPU time of converting a user's images, at two numbers of them.

    python benchmarks/own_data.py [--images 20000 200000] [--side 16]

Each conversion runs in a process of its own, whose peak is given above that after its imports.
"""

import argparse
import io
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image


def write(folder: Path, count: int, side: int) -> None:
    """The same RGB images with three factors, as npz, as HDF5 and as PNG files with a table."""
    rng = np.random.default_rng(0)
    distinct = rng.integers(256, size=(100, side, side, 3), dtype=np.uint8)
    which = rng.integers(100, size=count)
    factors = np.stack([which % 4, which // 10, rng.random(count)], axis=1)
    np.savez(folder / "images.npz", images=distinct[which], factors=factors)
    with h5py.File(folder / "images.h5", "w") as file:
        file["images"], file["factors"] = distinct[which], factors
    encoded = [io.BytesIO() for _ in distinct]
    for image, stream in zip(distinct, encoded, strict=True):
        Image.fromarray(image).save(stream, "PNG")
    (folder / "png").mkdir()
    with (folder / "png" / "labels.csv").open("w") as table:
        print("file,shape,size,mass", file=table)
        for row, (shape, size, mass) in enumerate(factors):
            (folder / "png" / f"{row:06}.png").write_bytes(encoded[which[row]].getvalue())
            print(f"{row:06}.png,shape {shape:.0f},{size:.0f},{mass:.4f}", file=table)


def peak_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(path: Path, side: int) -> str:
    from lightning_corrdis.sources import open_source

    baseline, seconds = peak_mb(), []
    for _ in ("convert", "open again"):
        start = time.process_time()
        open_source(path, side, cache=path.parent / "cache").prepare()
        seconds.append(time.process_time() - start)
        if len(seconds) == 1:
            peak = peak_mb() - baseline
    return f"{baseline:.0f} MB | +{peak:.0f} MB | {seconds[0]:.1f} s | {seconds[1]:.1f} s"


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--side", type=int, default=16)
    options = parser.parse_args()
    print("| Input | Images | Pixels | After imports | Peak | First time | From the cache |")
    for count in options.images:
        with tempfile.TemporaryDirectory() as folder:
            apart(write, Path(folder), count, options.side)
            size = f"{count * 3 * options.side**2 / 1e6:.0f} MB"
            for name in ("images.npz", "images.h5", "png"):
                figures = apart(measure, Path(folder, name), options.side)
                print(f"| {name} | {count:,} | {size} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
