"""Codes whose leak is known by construction. The benchmark and the tests both draw from here."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm

KINDS = (
    "continuous",
    "ordered",
    "binary",
    "rare",
    "unordered",
    "one-hot",
    "curve",
    "combination",
    "combination of classes",
)
EXTRAS = ("none", "dead", "repeated", "heavy-tailed", "third factor")


@dataclass(frozen=True)
class Construction:
    """Codes, with the true leak of the second factor into the first, or their true angle."""

    codes: np.ndarray
    factors: np.ndarray
    continuous: list[bool]
    truth: float
    effects: np.ndarray | None = None
    """What each standardised factor adds to a rotated code (2, width)."""


def construct(
    kind: str, r: float, noise: float, rows: int, leak: float, extra: str, rng: np.random.Generator
) -> Construction:
    """Two factors of one kind, correlated by `r`, and a third that has a clean latent."""
    (a, b), continuous = _pair(kind, r, rows, rng)
    if kind in ("unordered", "one-hot", "combination of classes"):
        first, second, other = (_standard(rng.standard_normal(10)[f]) for f in (a, b, b))
    else:
        first, second, other = _standard(a), _standard(b), _standard(b)
    own = [first + leak * other]
    if kind.startswith("combination"):
        own = [first + leak * first * second]
    elif kind == "curve":
        angle = 2 * np.pi * norm.cdf(a)
        own = [_standard(np.cos(angle)), _standard(np.sin(angle)) + leak * other]
    elif kind == "one-hot":
        own = [_standard(a == value) + leak * other * (value == 3) for value in range(10)]

    third = rng.standard_normal(rows)
    if extra == "third factor":
        third = 0.7 * _standard(first + second) + 0.7 * third
    third = np.digitize(third, [-0.8, -0.25, 0.25, 0.8])
    clean = np.column_stack([*own, second, _standard(third)])
    if extra == "heavy-tailed":
        codes = clean + noise * rng.standard_t(3, clean.shape) / np.sqrt(3)
        codes = np.column_stack([codes, rng.standard_cauchy((rows, 2))])
    else:
        codes = clean + noise * rng.standard_normal(clean.shape)
    if extra == "dead":
        codes = np.column_stack([codes, np.zeros(rows), 1e-3 * rng.standard_normal((rows, 4))])
    if extra == "repeated":
        codes = np.column_stack(
            [codes, -2 * codes, clean + noise * rng.standard_normal(clean.shape)]
        )
    factors = np.column_stack([a, b, third])
    return Construction(rng.permutation(codes, axis=1), factors, [continuous] * 2 + [False], leak)


def _pair(kind: str, r: float, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """Quantities and ordered classes follow a Gaussian. Other classes agree in a share r."""
    if kind in ("continuous", "ordered", "curve", "combination"):
        values = rng.multivariate_normal([0, 0], [[1, r], [r, 1]], rows).T
        if kind == "ordered":
            return (norm.cdf(values) * [[8], [6]]).astype(int), False
        return values, True
    chances = {"binary": [0.5, 0.5], "rare": [0.98, 0.02]}.get(kind, [0.1] * 10)
    while True:
        a, b = rng.choice(len(chances), (2, rows), p=chances)
        b = np.where(rng.random(rows) < r, a, b)
        if np.ptp(a) and np.ptp(b):
            return np.stack([a, b]), False


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def embed(
    kind: str,
    r: float,
    degrees: float,
    rows: int,
    width: int,
    signal: float,
    rng: np.random.Generator,
) -> Construction:
    """A rotated code in which two factors' effects lie `degrees` apart, in units of its noise.

    The second factor's effect is three times the first one's `signal`, as a background's may be,
    and eight directions have five times the noise of the rest.
    """
    (a, b), continuous = _pair(kind, r, rows, rng)
    count = 3 if kind == "unordered" else 1
    if kind == "unordered":
        first, second = (_white(rng.standard_normal((10, count))[f]) for f in (a, b))
    else:
        first, second = _standard(a)[:, None], _standard(b)[:, None]
    codes, angle = rng.standard_normal((rows, width)), np.radians(degrees)
    codes[:, :count] += signal * (first + 3 * np.cos(angle) * second)
    codes[:, count : 2 * count] += signal * 3 * np.sin(angle) * second
    codes[:, -8:] *= 5
    effects = signal * np.array([[1, 0], [3 * np.cos(angle), 3 * np.sin(angle)]])
    rotation, factors = _rotation(width), np.column_stack([a, b])
    return Construction(
        codes @ rotation, factors, [continuous] * 2, degrees, effects @ rotation[[0, count]]
    )


@cache
def _rotation(width: int) -> np.ndarray:
    return np.linalg.qr(np.random.default_rng(width).standard_normal((width, width)))[0]


def _white(values: np.ndarray) -> np.ndarray:
    return np.linalg.qr(values - values.mean(0))[0] * np.sqrt(len(values))


FAULTS = (
    "30 subjects",
    "100 subjects",
    "1,000 subjects",
    "wrong classes",
    "wrong classes, one way",
    "noisy quantity",
    "quantity in bins",
    "output as a column",
    "one of ten sites",
    "none",
)


def real_rows(
    fault: str, r: float, noise: float, leak: float, rng: np.random.Generator
) -> pd.DataFrame:
    """A table of 3,000 rows as people have them, whose factor `b` leaks into `a`'s latent `z0`.

    With subjects, `noise` is the size of each one's offset. With sites, the leak is at one alone.
    """
    rows = 3000
    units = int(fault.split()[0].replace(",", "")) if "subjects" in fault else rows
    kinds = ["binary", "ordered", "unordered"] if "classes" in fault else ["continuous"]
    kind = rng.choice(kinds if "classes" in fault or "quantity" in fault else ["binary", *kinds])
    who = rng.permutation(rows) % units
    a, b = _pair(kind, r, units, rng)[0][:, who]
    looks = rng.permutation(10) if kind == "unordered" else None
    first, second = (_standard(f if looks is None else looks[f]) for f in (a, b))
    table = {"site": rng.integers(10, size=rows)} if "sites" in fault else {}
    codes = np.zeros((rows, 6))
    codes[:, 0], codes[:, 1] = first + leak * second * (table.get("site", 0) == 0), second
    codes += noise * rng.standard_normal((units, 6))[who]
    if units < rows:
        codes, table["subject"] = codes + 0.3 * rng.standard_normal(codes.shape), who
    if "output" in fault:
        score = codes @ np.linalg.lstsq(codes, first)[0]
        table["output"] = [expit(3 * score), score, score > 0][rng.integers(3)]
    labels = {"a": _spoiled(a, fault, rng), "b": _spoiled(b, fault, rng) if rng.integers(2) else b}
    return pd.DataFrame(codes).add_prefix("z").assign(**labels, **table)


def _spoiled(values: np.ndarray, fault: str, rng: np.random.Generator) -> np.ndarray:
    """The labels of a factor: up to 5% wrong, with a reliability down to 0.8, or in bins."""
    if "classes" in fault:
        count, wrong = values.max() + 1, rng.random(len(values)) < rng.choice([0.02, 0.05])
        if "one way" in fault:
            return np.where(wrong, (values + 1) % count if count > 2 else 1, values)
        return np.where(wrong, (values + rng.integers(1, count, len(values))) % count, values)
    if fault == "noisy quantity":
        return values + np.sqrt(1 / rng.choice([0.8, 0.9]) - 1) * rng.standard_normal(len(values))
    if fault == "quantity in bins":
        edges = [[0.0], [0.8], [-0.5, 0.5], [-0.8, -0.25, 0.25, 0.8]]
        return np.digitize(values, edges[rng.integers(len(edges))])
    return values
