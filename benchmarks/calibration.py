"""How often the verdict is right on codes of known truth, beside the paper's score.

python benchmarks/calibration.py leak      The leak, with exact labels and independent rows.
python benchmarks/calibration.py real      The default verdict, on rows as people have them.
python benchmarks/calibration.py paper     The leak and the paper's rule, on the same codes.
python benchmarks/calibration.py wide      The angle and the probe's leak, on rotated codes.
python benchmarks/calibration.py trained RUN/checkpoints/last.ckpt ...
python benchmarks/calibration.py time
"""

import argparse
import itertools
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from constructions import EXTRAS, FAULTS, KINDS, Construction, construct, embed, real_rows
from tqdm import tqdm

from lightning_corrdis import audit, metrics
from lightning_corrdis.metrics.leak import conditional_leak, score_leak
from lightning_corrdis.metrics.probe import fit_probe
from lightning_corrdis.metrics.readout import effect_angles

R, NOISE, LEAKS = (0, 0.5, 0.8, 0.95), (0.1, 0.5, 1), (0, 0, 0.3, 0.6)
REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "reference"


def judged(rows: tuple[int, ...], repeats: int, seed: int, paper: bool) -> pd.DataFrame:
    """A row for each construction. Each draws one of the extras at random."""
    rng, found = np.random.default_rng(seed), []
    grid = list(itertools.product(KINDS, R, NOISE, rows, LEAKS)) * repeats
    for kind, r, noise, count, leak in tqdm(grid, mininterval=30):
        extra = str(rng.choice(EXTRAS))
        code = construct(kind, r, noise, count, leak, extra, rng)
        options = {"continuous": code.continuous, "exact_labels": True}
        own = conditional_leak(code.codes, code.factors, pairs=[(0, 1)], **options)
        found.append(
            {"kind": kind, "r": r, "noise": noise, "rows": count, "extra": extra, "truth": leak}
            | {"verdict": own[0, 1].verdict, "held": own[0, 1].low <= leak <= own[0, 1].high}
            | ({"paper": papers_verdict(code)} if paper else {})
        )
    return pd.DataFrame(found)


def papers_verdict(code: Construction) -> str:
    """Entangled where the pair's score leads the other pairs' median by more than 0.1."""
    rows = slice(2 * len(code.codes) // 3)
    trees = metrics.fit_trees(code.codes[rows], code.factors[rows], continuous=code.continuous)
    matrix = metrics.pairwise_entanglement(trees.importance)
    return (
        "entangled" if matrix[0, 1] > metrics.median_other(matrix, [(0, 1)]) + 0.1 else "separate"
    )


def rates(table: pd.DataFrame, column: str = "verdict") -> pd.Series:
    """The four rates that the verdict is held to, in percent."""
    verdict, clean = table[column], table.truth == 0
    usual = (table.rows == 3000) & (table.r <= 0.8)
    shares = {
        "no leak, called entangled": (verdict[clean] == "entangled").mean(),
        "a leak, called separate": (verdict[~clean] == "separate").mean(),
        "undecided, 3,000 rows, r <= 0.8": (verdict[usual] == "undecided").mean(),
        "undecided, all": (verdict == "undecided").mean(),
        "not held": (verdict == "not_held").mean(),
        "interval holds the truth": table.held.mean() if column == "verdict" else np.nan,
    }
    return (100 * pd.Series(shares)).round(1)


def leak(args: argparse.Namespace) -> None:
    table = judged((300, 1000, 3000, 30000), args.repeats, args.seed, paper=False)
    print(f"{len(table):,} codes, in percent", rates(table).to_string(), sep="\n")
    for key in "kind", "extra", "r", "noise", "rows":
        print(
            "",
            pd.DataFrame({k: rates(own) for k, own in table.groupby(key)}).T.to_string(),
            sep="\n",
        )


def real(args: argparse.Namespace) -> None:
    rng, found = np.random.default_rng(args.seed), []
    grid = itertools.product(FAULTS, (0.3, 0.6, 0.8), (0.1, 0.3, 0.5), (0, 0.6))
    for fault, r, noise, leak in tqdm([*grid] * 10 * args.repeats, mininterval=30):
        table = real_rows(fault, r, noise, 1 if leak and "sites" in fault else leak, rng)
        verdict = audit(table, ["a", "b"], metrics=["leak"]).verdicts[0]["verdict"]
        found.append({"fault": fault, "r": r, "noise": noise, "leak": leak, "verdict": verdict})
    table = pd.DataFrame(found)
    print(f"{len(table):,} codes, in percent")
    for rows in [table.fault], [table.r, table.noise]:
        counts = pd.crosstab([table.leak, *rows], table.verdict, normalize="index")
        print("", (100 * counts).round(1).to_string(), sep="\n")


def paper(args: argparse.Namespace) -> None:
    table = judged((3000,), args.repeats, args.seed, paper=True)
    for name, own in [("all", table), *table.groupby("r")]:
        both = pd.DataFrame({"leak": rates(own), "paper's score": rates(own, "paper")})
        print(f"r = {name}, {len(own):,} codes, in percent", both.to_string(), "", sep="\n")


def wide(args: argparse.Namespace) -> None:
    rng, found = np.random.default_rng(args.seed), []
    kinds, widths = ("binary", "continuous", "unordered"), [64] * 5 + [512]
    grid = list(itertools.product(kinds, (0, 0.8, 0.95), (0, 30, 90), widths))
    grid += itertools.product(["binary"], (0, 0.8, 0.95), (0, 30, 90), [2048])
    for kind, r, degrees, width in tqdm(grid * args.repeats, mininterval=30):
        code = embed(kind, r, degrees, 4000, width, rng.choice([1, 2]), rng)
        angle = effect_angles(
            code.codes, code.factors, continuous=code.continuous, exact_labels=True
        )[0]
        row = {"width": width, "r": r, "truth": degrees, "read": angle.degrees}
        row |= {"interval holds the truth": angle.low <= degrees <= angle.high}
        row |= {name: angle.verdict == name for name in ("entangled", "separate", "undecided")}
        found.append(row | (probe_leak(code) if kind == "binary" else {}))
    table = pd.DataFrame(found)
    print(f"{len(table):,} codes of 4,000 rows; means")
    for keys in ["truth"], ["truth", "width"], ["truth", "r"]:
        print("", table.groupby(keys).mean().round(3).to_string(), sep="\n")


def probe_leak(code: Construction) -> dict[str, float]:
    """The first factor's probe. Its true leak follows from its weights and the code's effects."""
    half = len(code.codes) // 2
    probe = fit_probe(code.codes[:half], code.factors[:half, 0])
    found = score_leak(probe.scores(code.codes[half:]), code.factors[half:], 0, 1)
    by_target, by_source = code.effects * probe.frame.scale @ probe.weights[:, 0]
    holds = found.low <= abs(by_source / by_target) <= found.high
    return {"probe's leak": found.leak, "its interval holds the truth": float(holds)}


def trained(args: argparse.Namespace) -> None:
    from lightning_corrdis.evaluation import score
    from lightning_corrdis.training.runs import load_run

    for path in args.checkpoints:
        run = load_run(path)
        joint = run.population.joint
        arguments = run.data.source, joint.pair_names, joint.sigma, joint.kernel
        scores = score(run.model.represent, *arguments, groups=["leak"], plan=run.plan).scores
        ends = [
            [scores.get(f"{prefix}leak/pair{end}", np.nan) for end in ("", "_low", "_high")]
            for prefix in ("", "independent/")
        ]
        (one, low, high), (other, its_low, its_high) = ends
        agree = abs(one - other) <= 0.15 or (low <= its_high and its_low <= high)
        print(path, *np.round(ends, 2), "agree" if agree else "DIFFER")


def timing(_: argparse.Namespace) -> None:
    for path in sorted(REFERENCE.glob("codes_*.npz")):
        codes, factors, is_test = map(np.load(path).get, ("codes", "factors", "is_test"))
        work = partial(conditional_leak, codes, factors)
        own = min(seconds(work) for _ in range(3))
        trees = seconds(partial(metrics.fit_trees, codes[~is_test], factors[~is_test]))
        print(
            f"{path.stem}: all 15 pairs {own:.2f} s, trees {trees:.2f} s, ratio {own / trees:.3f}"
        )


def seconds(work: partial) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    parts = {"leak": leak, "real": real, "paper": paper, "wide": wide}
    parts |= {"trained": trained, "time": timing}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("checkpoints", nargs="*")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
