"""Compare the rendered sources with real images.

    python benchmarks/likeness.py --dsprites FILE.npz --frames FRAMES.png --sweep SWEEP.png

`--dsprites` is any part of the real dSprites that has `latents_values`. `--frames` is a mosaic of
unlabelled real Shapes3D images, 64 pixels each, and each is compared with the nearest of the
480,000 rendered ones. `--sweep` is such a mosaic of the official animation: a small cube through
the 15 azimuths, then the other 3 shapes, then the other 7 sizes.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from lightning_corrdis.factors.space import DSPRITES, SHAPES3D
from lightning_corrdis.sources import Source, open_source

SCENES, PALETTES = 480, 1000


def pixels(source: Source, rows: np.ndarray) -> np.ndarray:
    """Images as (rows, height, width, channels)."""
    return source.images(rows).permute(0, 2, 3, 1).numpy()


def compare_dsprites(path: Path) -> None:
    """Print the overlap of the real and the rendered sprites."""
    rendered = open_source("dsprites_rendered", 64)
    with np.load(path) as file:
        real, values = file["imgs"], file["latents_values"][:, -5:]
    low, high = np.array([[1, 0.5, 0, 0, 0], [3, 1, 2 * np.pi, 1, 1]])
    factors = np.rint((values - low) / (high - low) * (np.array(DSPRITES.sizes) - 1)).astype(int)
    both, either = np.zeros((2, len(real)))
    for part in np.array_split(np.arange(len(real)), len(real) // 256 + 1):
        ours, theirs = pixels(rendered, DSPRITES.rows(factors[part]))[..., 0] > 0.5, real[part] > 0
        both[part], either[part] = (ours & theirs).sum((1, 2)), (ours | theirs).sum((1, 2))
    for shape, name in enumerate(("square", "ellipse", "heart")):
        if (rows := factors[:, 0] == shape).any():
            print(
                f"dSprites {name}: IoU {both[rows].sum() / either[rows].sum():.4f} over "
                f"{rows.sum():,} images, {(both / either)[rows].min():.3f} in the worst"
            )


def tiles(path: Path) -> np.ndarray:
    """The images (n, 64, 64, 3) of a mosaic, from 0 to 1."""
    mosaic = np.asarray(Image.open(path).convert("RGB"), np.float32) / 255
    return (
        mosaic.reshape(-1, 64, mosaic.shape[1] // 64, 64, 3).swapaxes(1, 2).reshape(-1, 64, 64, 3)
    )


def nearest_rows(source: Source, frames: np.ndarray) -> np.ndarray:
    """For each frame, search the palettes and the scenes in turn, twice."""
    rows = np.full(len(frames), SCENES // 2)
    for index, frame in enumerate(frames):
        for _ in range(2):
            palettes = np.arange(PALETTES) * SCENES + rows[index] % SCENES
            rows[index] = _nearest(source, frame, palettes)
            scenes = rows[index] // SCENES * SCENES + np.arange(SCENES)
            rows[index] = _nearest(source, frame, scenes)
    return rows


def _nearest(source: Source, frame: np.ndarray, candidates: np.ndarray) -> int:
    errors = []
    for part in candidates.reshape(-1, 20):
        difference = (pixels(source, part) - frame).reshape(len(part), -1)
        errors.extend(np.vecdot(difference, difference))
    return candidates[np.argmin(errors)]


def compare_frames(path: Path, out: Path | None) -> None:
    """Print the distance from real frames to their nearest rendered images."""
    source, real = open_source("shapes3d_rendered", 64), tiles(path)
    ours = pixels(source, nearest_rows(source, real))
    for name, part in (("even", slice(0, None, 2)), ("odd", slice(1, None, 2))):
        error = 255 * np.abs(ours - real)[part]
        print(
            f"Shapes3D, {len(error)} {name} frames: mean error {error.mean():.1f} / 255, "
            f"PSNR {10 * np.log10(255**2 / (error**2).mean()):.1f} dB"
        )
    if out:
        sheet = np.vstack([np.hstack(list(real)), np.hstack(list(ours))])
        Image.fromarray(np.rint(255 * sheet).astype(np.uint8)).save(out)


def compare_sweep(path: Path) -> None:
    """Print how often the nearest rendered image has the animation's own factors."""
    expected = [(0, 0, azimuth) for azimuth in range(15)]
    expected += [(0, shape, 14) for shape in (1, 2, 3)] + [(size, 3, 14) for size in range(1, 8)]
    rows = nearest_rows(open_source("shapes3d_rendered", 64), tiles(path))
    misses = np.abs(SHAPES3D.factors(rows)[:, 3:] - expected)
    for name, miss in zip(SHAPES3D.names[3:], misses.T, strict=True):
        print(f"Shapes3D {name}: right in {(miss == 0).sum()} of 25, at most {miss.max()} off")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag in ("--dsprites", "--frames", "--sweep"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--out", type=Path, help="a PNG of the frames above their rendered matches")
    args = parser.parse_args()
    if not (args.dsprites or args.frames or args.sweep):
        parser.error("give --dsprites, --frames or --sweep")
    if args.dsprites:
        compare_dsprites(args.dsprites)
    if args.frames:
        compare_frames(args.frames, args.out)
    if args.sweep:
        compare_sweep(args.sweep)


if __name__ == "__main__":
    main()
