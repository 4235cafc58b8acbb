"""Time a training step on the paper's network: ours, a plain loop's and disent's, interleaved.

    python benchmarks/speed.py [--disent PYTHON] [--compile] [--device cuda]

Each contender is a process that trains in turn while the others wait, all on the same 64 px RGB
images in batches of 64. A ratio is the median over rounds. Run it on an idle machine.
"""

import argparse
import platform
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from lightning_corrdis.sources import open_source
from lightning_corrdis.training.trainers import native_precision

GFLOP = 5.94
OURS, BF16, BARE = "BetaVAE", "BetaVAE, bf16", "BetaVAE, arithmetic alone"
PLAIN, DISENT = "plain loop", "disent, the paper's encoder"
RENDERED, JPEGS = "BetaVAE, rendering its images", "BetaVAE, decoding JPEGs"
FACTOR, PLAIN_FACTOR = "FactorVAE", "plain FactorVAE loop"
TARGETS = [(BF16, PLAIN, 2.5), (BF16, DISENT, 3), (OURS, PLAIN, 1.8), (FACTOR, PLAIN_FACTOR, 1.3)]


def contenders(args: argparse.Namespace) -> dict[str, list[str]]:
    """Each one's Python and arguments."""

    def ours(kind: str, model: str, *flags: str, precision: str = "32") -> list[str]:
        return [sys.executable, kind, "--model", model, "--trainer.precision", precision, *flags]

    found = {PLAIN: [sys.executable, "plain"], PLAIN_FACTOR: [sys.executable, "plain_factor"]}
    if args.disent:
        found[DISENT] = [args.disent, "disent"]
    found |= {BARE: ours("bare", OURS), OURS: ours("fit", OURS), FACTOR: ours("fit", FACTOR)}
    found[RENDERED] = ours("fit", OURS, "--data.source", "shapes3d_rendered")
    dataset = "--data.source", "__main__.Jpegs", "--data.source.data", "DATA"
    found[JPEGS] = ours("fit", OURS, *dataset)
    if (best := native_precision(args.device)) == "bf16-mixed":
        found[BF16] = ours("fit", OURS, precision=best)
    for precision in dict.fromkeys(["32-true", best]) if args.compile else ():
        name = "BetaVAE, compiled" + ", bf16" * (precision == "bf16-mixed")
        found[name] = ours("fit", OURS, "--model.compile", "true", precision=precision)
    if not args.few:
        others = "AnnealedVAE", "BetaTCVAE", "DIPVAE", "HFSVAE"
        found |= {model: ours("fit", model) for model in others}
        pairs = "--data", "PairedDataModule", "--data.batch_size", "32"
        found["AdaGVAE, 32 pairs"] = ours("fit", "AdaGVAE", *pairs)
    return found


def write_images(path: Path) -> None:
    """Every size, shape and azimuth of rendered Shapes3D, in 30 colourings."""
    source = open_source("shapes3d_rendered", 64)
    source.prepare()
    rows = np.arange(30 * 480)
    parts = [(source.images(part) * 255).round().byte() for part in np.split(rows, 30)]
    images = torch.cat(parts).permute(0, 2, 3, 1).contiguous().numpy()
    names = source.space.names[1:]
    np.savez(path, images=images, factors=source.factors(rows)[:, 1:], factor_names=names)


def matrix_rate(device: str, dtype: torch.dtype) -> float:
    """The best rate of large matrix products, in GFLOP/s."""
    side = 8192 if device == "cuda" else 2048
    matrix, times = torch.randn(side, side, device=device).to(dtype), []
    for _ in range(8):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times) / 1e9


def next_round(name: str, process: subprocess.Popen) -> float:
    for line in process.stdout or ():
        if line.startswith("round"):
            return float(line.split()[1])
    raise SystemExit(f"{name} failed: run this again with --verbose")


def race(args: argparse.Namespace, data: Path) -> dict[str, np.ndarray]:
    """Each contender's seconds a step, in each round after the first."""
    script, running = Path(__file__).with_name("contenders.py"), {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    errors = None if args.verbose else subprocess.DEVNULL
    with ExitStack() as stack:
        for name, (python, *options) in contenders(args).items():
            command = [python, script, str(args.steps), args.device, data, *options]
            running[name] = stack.enter_context(subprocess.Popen(command, stderr=errors, **pipes))
        for name, process in running.items():
            next_round(name, process)
        times: dict[str, list[float]] = {name: [] for name in running}
        for _ in range(args.rounds):
            for name, process in running.items():
                print(file=process.stdin)
                times[name].append(next_round(name, process))
    return {name: np.array(seconds) for name, seconds in times.items()}


def report(times: dict[str, np.ndarray], device: str) -> None:
    def ratio(slow: str, fast: str) -> float:
        return float(np.median(times[slow] / times[fast]))

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{named[1] if named else platform.processor()}, {torch.get_num_threads()} threads"
    kind = torch.cuda.get_device_name() if device == "cuda" else cpu
    rates = {False: matrix_rate(device, torch.float32)}
    rates |= {True: matrix_rate(device, torch.bfloat16)} if BF16 in times else {}
    print(f"{kind}, {torch.backends.cpu.get_cpu_capability()}; native bf16: {BF16 in times}")
    print(f"Matrix products: {' and '.join(f'{r:.0f}' for r in rates.values())} GFLOP/s\n")
    print(f"{'':<32}{'ms a step':>10}{'x plain':>9}{'of that rate':>14}")
    for name, seconds in times.items():
        step = np.median(seconds)
        share = GFLOP / step / rates[name.endswith("bf16")]
        print(f"{name:<32}{1000 * step:10.1f}{ratio(PLAIN, name):9.2f}{share:14.0%}")
    print()
    for fast, slow, target in TARGETS:
        found = f"{ratio(slow, fast):.2f}x" if {fast, slow} <= set(times) else "not measured"
        print(f"{fast} against {slow}: {found} (target {target}x on a CPU)")
    step = f"a step of {1000 * np.median(times[OURS]):.1f} ms"
    print(f"Batches, Lightning and logging: {1 - ratio(BARE, OURS):.1%} of {step} (target 5%)")
    print(f"The same with rendered images: {1 - ratio(BARE, RENDERED):.1%}")
    print(f"The same with a Dataset of JPEGs: {1 - ratio(BARE, JPEGS):.1%}")
    if "HFSVAE" in times:
        print(f"HFS over BetaVAE: {ratio('HFSVAE', OURS) - 1:.1%} (target 15%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--disent", metavar="PYTHON", help="of an environment with disent 0.8.0")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--steps", type=int, help="in a round (default: 10, or 500 on a GPU)")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--few", action="store_true", help="only the models that have a target")
    parser.add_argument("--compile", action="store_true", help="also time --model.compile true")
    parser.add_argument("--verbose", action="store_true", help="show the contenders' messages")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        print("Skipped: there is no GPU.")
        return
    args.steps = args.steps or (500 if args.device == "cuda" else 10)
    with tempfile.TemporaryDirectory() as folder:
        write_images(data := Path(folder, "images.npz"))
        report(race(args, data), args.device)


if __name__ == "__main__":
    main()
