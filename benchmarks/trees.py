"""The default trees against scikit-learn's, in CPU time and in their scores.

    python benchmarks/trees.py compare [FILE ...]
    python benchmarks/trees.py scale

`compare` audits each codes file or checkpoint (by default, the four reference files) once with each
back end, which takes about four minutes a file. `scale` audits 15,000 rows and 150,000. Every audit
is a process of its own on one thread, with its start-up and its figures.
"""

import argparse
import importlib
import json
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis import commands, metrics
from lightning_corrdis.io.record import read_scores

REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "reference"
LIBRARIES = {"xgboost": "xgboost", "sklearn": "sklearn.ensemble"}
DCI = ("disentanglement", "completeness", "informativeness")


@dataclass(frozen=True)
class Audit:
    """CPU-seconds, peak memory, and the results under the names of the reference's files."""

    trees: float
    whole: float
    megabytes: float
    results: dict[str, Any]


def audit_here(file: Path, backend: str) -> Audit:
    """Run `corrdis audit` in this process, with a clock around its one fit of the trees."""
    importlib.import_module(LIBRARIES[backend])  # Counted in the audit, and not in the trees.
    fit_trees, seconds = metrics.fit_trees, []

    def timed(*args: Any, **kwargs: Any) -> metrics.Trees:
        start = time.process_time()
        trees = fit_trees(*args, **kwargs)
        seconds.append(time.process_time() - start)
        return trees

    metrics.fit_trees = timed
    with (
        tempfile.TemporaryDirectory() as out,
        tempfile.TemporaryFile("w") as quiet,
        redirect_stdout(quiet),
    ):
        commands.main(["audit", str(file), "--trees", backend, "--out", out])
        record = read_scores(Path(out) / "scores.json")
    results = {f"dci_{name}": record["scores"][f"dci/{name}"] for name in DCI}
    results["importance"] = record["matrices"]["importance"]
    results["pairwise_gbt"] = record["matrices"]["entanglement"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    return Audit(sum(seconds), time.process_time(), megabytes, results)


def audit(file: Path, backend: str) -> Audit:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(audit_here, file, backend).result()


def export_codes(checkpoint: Path, file: Path) -> None:
    """Save the codes that `corrdis test` scores on the correlated distribution."""
    from lightning_corrdis.encoding.loop import encode_rows
    from lightning_corrdis.training.runs import load_run

    run = load_run(checkpoint)
    source = run.population.source
    train, test = run.plan.rows(run.population, run.population.correlated)
    rows = np.concatenate([train, test])
    codes = encode_rows(run.model.represent, source, rows)
    np.savez(
        file, codes=codes, factors=source.factors(rows), is_test=np.arange(len(rows)) >= len(train)
    )


def print_gaps(label: str, one: dict[str, Any], other: dict[str, Any]) -> None:
    gaps = {key: np.abs(np.subtract(value, other[key])).max() for key, value in one.items()}
    print(f"  {label:<27}", ", ".join(f"{key} {gap:.4f}" for key, gap in gaps.items()), flush=True)


def compare(path: Path, scratch: Path) -> None:
    file = path
    if path.suffix == ".ckpt":
        export_codes(path, file := scratch / "codes.npz")
    ours, theirs = map(partial(audit, file), ("xgboost", "sklearn"))
    print(f"{path}: DCI {theirs.results['dci_disentanglement']:.3f}")
    for part, target in ("trees", 30), ("whole", 10):
        fast, slow = getattr(ours, part), getattr(theirs, part)
        verdict = "met" if slow >= target * fast else "MISSED"
        print(
            f"  {part}: {fast:.1f} against {slow:.1f} CPU-seconds, {slow / fast:.1f} times faster "
            f"(target {target}: {verdict})"
        )
    print_gaps("xgboost against sklearn", ours.results, theirs.results)
    if path.parent.resolve() == REFERENCE.resolve():
        stored = json.loads(path.with_suffix(".json").read_text())
        print_gaps("xgboost against reference", ours.results, stored)
        print_gaps("sklearn against reference", theirs.results, stored)


def scale(scratch: Path) -> None:
    """Audit rows drawn from a reference file, with a little noise so that none repeats."""
    with np.load(REFERENCE / "codes_entangled.npz") as file:
        codes, factors = file["codes"], file["factors"]
    rng, audits = np.random.default_rng(0), []
    for count in 15_000, 150_000:
        rows = rng.permutation(np.arange(count) % len(codes))
        noise = 0.05 * codes.std(0) * rng.normal(size=(count, codes.shape[1]))
        np.savez(scratch / "codes.npz", codes=codes[rows] + noise, factors=factors[rows])
        audits.append(audit(scratch / "codes.npz", "xgboost"))
    for part, unit in ("trees", "CPU-seconds"), ("whole", "CPU-seconds"), ("megabytes", "at peak"):
        few, many = (getattr(one, part) for one in audits)
        print(
            f"{part}: {few:.1f} at 15,000 rows, {many:.1f} at 150,000 ({unit}): x{many / few:.1f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=("compare", "scale"))
    parser.add_argument(
        "files", type=Path, nargs="*", default=sorted(REFERENCE.glob("codes_*.npz"))
    )
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        if args.what == "scale":
            scale(Path(scratch))
        else:
            for path in args.files:
                compare(path, Path(scratch))


if __name__ == "__main__":
    main()
