"""The speed of `encode` on a folder of photos, against a bare loop over ready tensors.

    python benchmarks/encoding.py speed [--pictures 512] [--repeats 3] [--encoders timm own vae]
    python benchmarks/encoding.py memory [--pictures 20000 200000]

Nothing is downloaded: the weights are random. The time of `encode` includes loading the weights,
reading, decoding and resizing the files, and writing the codes.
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
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from lightning_corrdis.encoding import encode

BATCH, PHOTO = 32, (500, 375)
DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
Contender = tuple[Any, nn.Module, tuple[int, int, int]]
"""What `encode` is given, the same network for the bare loop, and the shape of its input."""


def write_photos(folder: Path, count: int, size: tuple[int, int]) -> None:
    """JPEG files with coarse shapes and fine grain, which take as long to decode as photos do."""
    rng, files = np.random.default_rng(0), [io.BytesIO() for _ in range(20)]
    for file in files:
        shapes = Image.fromarray(rng.integers(200, size=(12, 16, 3), dtype=np.uint8)).resize(size)
        grain = rng.integers(25, size=(size[1], size[0], 1), dtype=np.uint8)
        Image.fromarray(np.asarray(shapes) + grain).save(file, "JPEG", quality=85)
    folder.mkdir()
    for row in range(count):
        (folder / f"{row:06}.jpg").write_bytes(files[row % len(files)].getvalue())


def timm_resnet(folder: Path) -> Contender:
    """ResNet-18 at 224 px, from a local folder."""
    import timm

    timm.models._hub.save_for_hf(timm.create_model("resnet18"), folder, safe_serialization=True)
    return f"timm:{folder}", timm.create_model("resnet18", num_classes=0), (3, 224, 224)


def own_network(folder: Path) -> Contender:
    """A plain network with the layers and the cost of ResNet-18."""
    layers = [nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    widths = np.repeat([64, 128, 256, 512], 4).tolist()
    for before, width in zip([64, *widths], widths, strict=False):
        convolution = nn.Conv2d(before, width, 3, width // before, 1)
        nn.init.kaiming_normal_(convolution.weight)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
    network: Any = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))
    network.input_shape = (3, 224, 224)
    return network, network, network.input_shape


def small_vae(folder: Path) -> Contender:
    """The paper's VAE at 64 px, which costs far less than decoding a photo."""
    from lightning_corrdis.models import VAE

    model = VAE()
    return model, model, (3, 64, 64)


CONTENDERS = {"timm": timm_resnet, "own": own_network, "vae": small_vae}


@torch.no_grad()
def bare_loop(network: nn.Module, tensors: Tensor) -> Tensor:
    return torch.cat([network(batch.to(DEVICE)).cpu() for batch in tensors.split(BATCH)])


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """Wall time and CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def speed(folder: Path, pictures: int, repeats: int, names: list[str]) -> None:
    write_photos(folder / "photos", pictures, PHOTO)
    print(f"{pictures} photos of {PHOTO}, on {DEVICE} with {torch.get_num_threads()} threads")
    for name in names:
        encoder, network, shape = CONTENDERS[name](folder / name)
        tensors, times = torch.rand(pictures, *shape), []
        bare_loop(network.to(DEVICE).eval(), tensors[:BATCH])
        for repeat in range(repeats):
            files = folder / "photos", folder / "codes.npz"
            # A cache of its own, so that every repeat checks and decodes the files anew.
            ours = partial(encode, encoder, *files, cache=folder / f"cache-{name}-{repeat}")
            times.append([seconds(partial(bare_loop, network, tensors)), seconds(ours)])
        bare, whole = np.median(times, axis=0)
        wall, cpu = bare / whole
        rates = f"{pictures / whole[0]:.0f} against {pictures / bare[0]:.0f} pictures a second"
        print(f"{name:<5} {wall:.0%} of the bare loop's speed ({rates}); {cpu:.0%} by CPU time")


def peak_mb(folder: Path) -> float:
    """The rise in peak memory while a folder is encoded into 2,048 dimensions."""
    network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 2048))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    encode(network, folder, folder.with_suffix(".npz"), cache=folder.parent / "cache")
    unit = 1 if sys.platform == "darwin" else 1024
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * unit / 1e6


def memory(folder: Path, counts: list[int]) -> None:
    for count in counts:
        write_photos(photos := folder / str(count), count, (8, 8))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peak = process.submit(peak_mb, photos).result()
        size = photos.with_suffix(".npz").stat().st_size / 1e6
        print(f"{count:>9,} pictures: {peak:.0f} MB above the imports, for {size:,.0f} MB of codes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "memory"], nargs="?", default="speed")
    parser.add_argument("--pictures", type=int, nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    here = [name for name in CONTENDERS if name != "timm" or find_spec("timm")]
    parser.add_argument("--encoders", nargs="+", choices=CONTENDERS, default=here)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.measure == "memory":
            memory(Path(folder), args.pictures or [20_000, 200_000])
        else:
            speed(Path(folder), (args.pictures or [512])[0], args.repeats, args.encoders)


if __name__ == "__main__":
    main()
