"""How often `corrdis report --baseline` calls two equal methods different, on simulated studies.

    python benchmarks/false_differences.py

Both methods draw each score from one distribution, so every difference that is called is false.
A study counts if it has any. The last rows give the share of true differences that are found.
"""

import argparse

import numpy as np

from lightning_corrdis.study.report.statistics import (
    ALPHA,
    FEWEST_SEEDS,
    LARGEST_LEAK,
    holm,
    p_value,
)

SCORES = 10


def two_solutions(rng: np.random.Generator, shape: tuple[int, ...], shared: bool) -> np.ndarray:
    """A run ends in one of two places, ten deviations apart: in all its scores, or each anew."""
    ends = rng.random((*shape[:-2], 1 if shared else SCORES, shape[-1])) < 0.5
    return ends + 0.1 * rng.normal(size=shape)


DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "normal, scores correlated": lambda rng, shape: (
        rng.normal(size=shape) + 2 * rng.normal(size=(*shape[:-2], 1, shape[-1]))
    ),
    "skewed and capped, as a leak": lambda rng, shape: rng.lognormal(size=shape).clip(
        max=LARGEST_LEAK
    ),
    "heavy tails": lambda rng, shape: rng.standard_t(2, size=shape),
    "two solutions a run": lambda rng, shape: two_solutions(rng, shape, shared=True),
    "two solutions a score": lambda rng, shape: two_solutions(rng, shape, shared=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=20_000)
    studies, rng = parser.parse_args().studies, np.random.default_rng(0)
    counts = (3, FEWEST_SEEDS, 10)
    print(f"{SCORES} scores at each σ. The report makes no test below {FEWEST_SEEDS} seeds.")
    print(f"{'':<40}" + "".join(f"{seeds:>4} seeds" for seeds in counts))
    for name, draw in DRAWS.items():
        for sigmas in (1, 4):
            shares = []
            for seeds in counts:
                ours, theirs = draw(rng, (2, studies, sigmas, SCORES, seeds))
                p = holm(p_value(ours - theirs).reshape(studies, -1))
                shares.append((p <= ALPHA).any(axis=1).mean())
            print(f"{f'{name}, {sigmas} σ':<40}" + "".join(f"{share:10.1%}" for share in shares))
    for shift in (2, 4):
        shares = []
        for seeds in counts:
            paired = rng.normal(size=(studies, SCORES, seeds))
            paired[:, 0] += shift
            shares.append((holm(p_value(paired))[:, 0] <= ALPHA).mean())
        name = f"found: {shift} deviations of a difference"
        print(f"{name:<40}" + "".join(f"{share:10.1%}" for share in shares))


if __name__ == "__main__":
    main()
