"""The figures of Träuble et al. (ICML 2021), and how a family's protocol differs from theirs."""

from lightning_corrdis.study.report.cohorts import Family, along

SIGMAS = ("0.2", "0.4", "0.7", "inf")
VARIANTS = {
    "A": ("shapes3d", {"object_size", "azimuth"}),
    "B": ("dsprites", {"orientation", "position_x"}),
    "C": ("mpi3d_real", {"horizontal_axis", "vertical_axis"}),
    "D": ("shapes3d", {"object_color", "object_size"}),
    "E": ("shapes3d", {"object_color", "azimuth"}),
}
PROTOCOL = {
    "resolution": 64,
    "kernel": "band",
    "steps": 300_000,
    "batch_size": 64,
    "learning_rate": 1e-4,
    "network": "paper",
    "prior": "standard",
    "precision": 32,
    "train_rows": 10_000,
    "test_rows": 5_000,
    "trees": "sklearn",
}

# By variant: the correlated pair's mean at each of SIGMAS, then the median of the other pairs.
Table = dict[str, tuple[tuple[float, ...], tuple[float, ...]]]

# Table 4, over 180 models a cell.
FROM_TREES: Table = {
    "A": ((0.38, 0.26, 0.13, 0.08), (0.09, 0.09, 0.09, 0.08)),
    "B": ((0.17, 0.16, 0.14, 0.11), (0.13, 0.13, 0.13, 0.13)),
    "C": ((0.20, 0.19, 0.17, 0.16), (0.16, 0.16, 0.15, 0.15)),
    "D": ((0.29, 0.28), (0.07, 0.07)),
    "E": ((0.25, 0.23), (0.10, 0.09)),
}
FROM_INFORMATION: Table = {
    "A": ((0.28, 0.25, 0.20, 0.17), (0.20, 0.20, 0.19, 0.18)),
    "B": ((0.34, 0.31, 0.24, 0.14), (0.16, 0.18, 0.19, 0.15)),
    "C": ((0.54, 0.52, 0.50, 0.49), (0.25, 0.25, 0.26, 0.25)),
    "D": ((0.38, 0.31), (0.11, 0.11)),
    "E": ((0.43, 0.30), (0.15, 0.15)),
}

# Table 5, from the trees, over 30 models a cell.
BY_METHOD: dict[str, Table] = {
    "BetaVAE": {
        "A": ((0.38, 0.25, 0.14, 0.08), (0.08, 0.09, 0.09, 0.07)),
        "B": ((0.18, 0.16, 0.14, 0.12), (0.14, 0.14, 0.14, 0.12)),
        "C": ((0.22, 0.19, 0.18, 0.16), (0.16, 0.15, 0.15, 0.14)),
        "D": ((0.28, 0.3), (0.08, 0.07)),
        "E": ((0.24, 0.25), (0.11, 0.09)),
    },
    "FactorVAE": {
        "A": ((0.48, 0.3, 0.1, 0.03), (0.07, 0.06, 0.07, 0.04)),
        "B": ((0.23, 0.2, 0.16, 0.12), (0.14, 0.15, 0.14, 0.13)),
        "C": ((0.23, 0.22, 0.19, 0.18), (0.15, 0.15, 0.14, 0.15)),
        "D": ((0.36, 0.33), (0.02, 0.03)),
        "E": ((0.3, 0.28), (0.1, 0.08)),
    },
    "AnnealedVAE": {
        "A": ((0.32, 0.25, 0.13, 0.11), (0.09, 0.09, 0.11, 0.1)),
        "B": ((0.17, 0.16, 0.14, 0.1), (0.14, 0.15, 0.14, 0.15)),
        "C": ((0.17, 0.17, 0.15, 0.15), (0.15, 0.15, 0.15, 0.14)),
        "D": ((0.33, 0.28), (0.07, 0.08)),
        "E": ((0.25, 0.19), (0.1, 0.1)),
    },
    "BetaTCVAE": {
        "A": ((0.41, 0.26, 0.09, 0.05), (0.07, 0.09, 0.06, 0.05)),
        "B": ((0.18, 0.15, 0.13, 0.11), (0.14, 0.14, 0.13, 0.12)),
        "C": ((0.24, 0.22, 0.19, 0.17), (0.18, 0.17, 0.15, 0.15)),
        "D": ((0.3, 0.29), (0.05, 0.06)),
        "E": ((0.23, 0.23), (0.09, 0.07)),
    },
    "DIPVAE-I": {
        "A": ((0.38, 0.24, 0.14, 0.07), (0.1, 0.1, 0.11, 0.09)),
        "B": ((0.13, 0.13, 0.12, 0.11), (0.11, 0.11, 0.11, 0.11)),
        "C": ((0.16, 0.15, 0.14, 0.14), (0.13, 0.13, 0.13, 0.13)),
        "D": ((0.27, 0.25), (0.06, 0.06)),
        "E": ((0.22, 0.22), (0.1, 0.1)),
    },
    "DIPVAE-II": {
        "A": ((0.28, 0.23, 0.19, 0.14), (0.12, 0.11, 0.11, 0.11)),
        "B": ((0.14, 0.14, 0.13, 0.12), (0.14, 0.14, 0.13, 0.13)),
        "C": ((0.22, 0.21, 0.18, 0.17), (0.15, 0.14, 0.15, 0.15)),
        "D": ((0.23, 0.2), (0.13, 0.12)),
        "E": ((0.23, 0.19), (0.12, 0.13)),
    },
}

# Tables 3 and 6: the pair's score by the number of labels, for (variant, map, σ).
ADAPTED = {
    ("A", "linear", "0.2"): {"0": 0.38, "100": 0.17, "1000": 0.15, "10000": 0.15},
    ("A", "linear", "0.4"): {"0": 0.26, "100": 0.10, "1000": 0.10, "10000": 0.10},
    ("A", "mlp", "0.2"): {"0": 0.37, "1000": 0.26},
    ("D", "mlp", "0.2"): {"0": 0.30, "1000": 0.16},
    ("E", "mlp", "0.2"): {"0": 0.25, "1000": 0.20},
}


def variant_of(family: Family) -> str | None:
    """The paper's variant with this pair, on this dataset or its rendered look-alike."""
    protocol = family.runs[0].protocol
    source = str(protocol.get("source")).removesuffix("_rendered")
    pair = protocol.get("pair")
    names = set(map(str, pair)) if isinstance(pair, list) else None
    return next((name for name, data in VARIANTS.items() if data == (source, names)), None)


def by_sigma(table: Table, variant: str | None) -> tuple[dict[str, float], dict[str, float]]:
    """A table's figures for the pair and for the others, by σ; none where it has no such row."""
    pair, others = table.get(variant or "", ((), ()))
    return dict(zip(SIGMAS, pair, strict=False)), dict(zip(SIGMAS, others, strict=False))


def differences(family: Family) -> list[tuple[str, str, str]]:
    """Each way in which the unsupervised runs depart from the paper: what, here, and there."""
    variant = variant_of(family)
    runs = [run for run in family.runs if not run.paired]
    if variant is None or not runs:
        return []
    rows = []
    for key, theirs in ({"source": VARIANTS[variant][0]} | PROTOCOL).items():
        ours = {str(run.protocol.get(key, "not recorded")).removesuffix("-true") for run in runs}
        if ours != {str(theirs)}:
            rows.append((key, ", ".join(sorted(ours)), str(theirs)))
    methods = along(runs, lambda run: run.method)
    if methods.keys() != BY_METHOD.keys():
        rows.append(("methods", ", ".join(methods), ", ".join(BY_METHOD)))
    counts = sorted({len(same) for same in along(runs, lambda run: run.sigma).values()})
    if counts != [180]:
        ours_in_words = " to ".join(map(str, sorted({counts[0], counts[-1]})))
        rows.append(
            ("runs at each σ", ours_in_words, "180: six methods, six strengths, five seeds")
        )
    return rows
