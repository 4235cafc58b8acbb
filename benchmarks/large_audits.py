"""Audit wide codes and a factor of 1,000 classes, here and in another checkout, in CPU time.

    python benchmarks/large_audits.py [--against CHECKOUT] [--first]

Each audit is `corrdis audit` in a process of its own on one thread, with its start-up and its
figures. The other checkout's is stopped once it has taken twelve times as long as ours.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
CASES = {
    "10,000 rows x 768 latents": (10_000, 768, 2),
    "5,000 rows x 4,096 latents": (5_000, 4_096, 2),
    "10,000 rows, 1,000 classes": (10_000, 10, 1_000),
}
"""Rows, latents and classes. The first should be twice as fast as release 0.2.0, in under 1 GB."""
MOST_TIMES = 12


def write_codes(path: Path, rows: int, latents: int, classes: int) -> None:
    """Noisy codes of two factors, of which the second follows the first in nine rows of ten."""
    rng = np.random.default_rng(0)
    first = rng.integers(classes, size=rows)
    second = (first + (rng.random(rows) < 0.1)) % 2
    effects = rng.normal(size=(classes, latents))[first] + np.outer(
        second, rng.normal(size=latents)
    )
    codes = 0.3 * effects + rng.normal(size=(rows, latents))
    np.savez(path, codes=codes.astype("f4"), factors=np.c_[first, second], factor_names=["a", "b"])


def audit(checkout: Path, file: Path, most_seconds: int) -> tuple[float, float, bool]:
    """Its CPU-seconds, its peak megabytes, and whether it ended by itself."""
    with tempfile.TemporaryDirectory() as out:
        process = subprocess.Popen(
            [sys.executable, checkout / "cli.py", "audit", file, "--pair", "a", "b", "--out", out],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (most_seconds,) * 2),
        )
        _, status, usage = os.wait4(process.pid, 0)
    if os.WIFEXITED(status) and status:
        raise SystemExit(f"the audit of {checkout} failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return usage.ru_utime + usage.ru_stime, megabytes, not status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--first", action="store_true", help="only the first case")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, sizes in [*CASES.items()][: 1 if args.first else None]:
            write_codes(file := Path(scratch, "codes.npz"), *sizes)
            ours, megabytes, _ = audit(ROOT, file, 3_600)
            print(f"{name}: {ours:.1f} CPU-seconds, {megabytes:.0f} MB", flush=True)
            if args.against:
                theirs, _, ended = audit(args.against, file, round(MOST_TIMES * ours))
                bound = "" if ended else "more than "
                print(f"  {bound}{theirs / ours:.1f} times as fast as {args.against}", flush=True)


if __name__ == "__main__":
    main()
