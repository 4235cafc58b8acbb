"""Measure fast adaptation on the reference codes, and time the gp map at 10,000 labels.

Run `python benchmarks/adaptation.py [linear] [gp] [time]`; all three by default.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_corrdis.adaptation import adapt_codes, fit_map
from lightning_corrdis.adaptation.fits import on_factors
from lightning_corrdis.adaptation.maps import Kind
from lightning_corrdis.evaluation.audit import evaluate_codes
from lightning_corrdis.evaluation.wording import pair_latents
from lightning_corrdis.factors.space import find_pair
from lightning_corrdis.io.tables import CodesFile, read_codes

REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "reference"
PAIR = ("object_size", "azimuth")
DRAWS, LABELS = 10, 100


def turned(file: CodesFile) -> CodesFile:
    """The file with the pair's two latents standardised and turned by 45°."""
    evaluation = evaluate_codes(file, PAIR)
    latents = list(pair_latents(evaluation.trees.importance, evaluation.pairs[0]))
    codes = file.codes.copy()
    standard = (codes[:, latents] - codes[:, latents].mean(0)) / codes[:, latents].std(0)
    codes[:, latents] = standard @ np.array([[1, -1], [1, 1]]) / np.sqrt(2)
    return replace(file, codes=codes)


def measure(title: str, file: CodesFile, kind: Kind, target: float) -> None:
    """Print every draw of labels, and their median beside the target."""
    print(f"{title}: {kind} map, {LABELS} labels", flush=True)
    after = []
    for seed in range(DRAWS):
        result = adapt_codes(file, LABELS, PAIR, kind, seed=seed)
        scores, prefix = result.record.scores, f"adapted_{LABELS}/"
        after.append(scores[f"{prefix}entanglement/pair"])
        keys = [f"accuracy/{name}" for name in file.labels.names]
        worst = min(keys, key=lambda key: scores[prefix + key] - scores[key])
        print(
            f"  seed {seed}: pair {scores['entanglement/pair']:.3f} to {after[-1]:.3f}, latents "
            f"{result.largest.map.latents}, worst change {worst} "
            f"{scores[worst]:.2f} to {scores[prefix + worst]:.2f}",
            flush=True,
        )
    median = np.median(after)
    print(f"  median {median:.3f}, target {target:.2f}: {'met' if median <= target else 'MISSED'}")


def time_gp(file: CodesFile) -> None:
    """Print the CPU time to choose the latents and fit the map, and to apply it."""
    labels = on_factors(file.labels, find_pair(PAIR, file.labels.names))
    start = time.process_time()
    fitted = fit_map(file.codes[:10_000], labels[:10_000], "gp")
    middle = time.process_time()
    adapted = fitted(file.codes)
    errors = (adapted[10_000:, fitted.latents] - labels.values[10_000:]) ** 2
    print(
        f"gp map, 10,000 labels: {middle - start:.1f} CPU-seconds to fit (target 60), "
        f"{time.process_time() - middle:.1f} to apply to {len(adapted):,} rows; R² on the other "
        f"rows {(1 - errors.mean(0) / labels.values[10_000:].var(0)).round(3).tolist()}"
    )


if __name__ == "__main__":
    parts = sys.argv[1:] or ["linear", "gp", "time"]
    entangled = read_codes(REFERENCE / "codes_entangled.npz")
    if "linear" in parts:
        aligned = read_codes(REFERENCE / "codes_aligned.npz")
        measure("codes_aligned.npz turned by 45°", turned(aligned), "linear", 0.10)
    if "gp" in parts:
        measure("codes_entangled.npz", entangled, "gp", 0.17)
    if "time" in parts:
        time_gp(entangled)
