"""The figures of Träuble et al. (ICML 2021), and the runs to which they apply."""

from lightning_corrdis.study.report.cohorts import Series
from lightning_corrdis.study.report.results import RunRecord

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
    "steps": 300_000,
    "batch_size": 64,
    "learning_rate": 1e-4,
    "network": "paper",
    "precision": 32,
    "train_rows": 10_000,
    "test_rows": 5_000,
    "trees": "sklearn",
}

# By variant: the correlated pair's mean at each of SIGMAS, then the median of the other pairs.
Figures = dict[str, tuple[tuple[float, ...], tuple[float, ...]]]

# Table 4, from mutual information, over 180 models a cell.
FROM_INFORMATION: Figures = {
    "A": ((0.28, 0.25, 0.20, 0.17), (0.20, 0.20, 0.19, 0.18)),
    "B": ((0.34, 0.31, 0.24, 0.14), (0.16, 0.18, 0.19, 0.15)),
    "C": ((0.54, 0.52, 0.50, 0.49), (0.25, 0.25, 0.26, 0.25)),
    "D": ((0.38, 0.31), (0.11, 0.11)),
    "E": ((0.43, 0.30), (0.15, 0.15)),
}

# Table 5, from the trees, over 30 models a cell.
BY_METHOD: dict[str, Figures] = {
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


def variant_of(series: Series) -> str | None:
    """The paper's variant that a series repeats, on its dataset or the rendered look-alike.

    A user's class is none of the paper's methods, whatever it is called.
    """
    run = series.runs[0]
    methods = {"AdaGVAE"} if run.paired else BY_METHOD.keys()
    if run.method not in methods or "." in str(run.settings.get("model")):
        return None
    if run.protocol.get("prior", "standard") != "standard" or _departs(run):
        return None
    source = str(run.protocol.get("source")).removesuffix("_rendered")
    pairs = [set(pair) for pair in run.pairs]
    return next(
        (v for v, (data, pair) in VARIANTS.items() if (data, [pair]) == (source, pairs)), None
    )


def comparable(series: Series) -> str | None:
    """The variant whose figures may stand beside a series. Its σ must mean what theirs does."""
    run = series.runs[0]
    return variant_of(series) if not run.paired and run.protocol.get("kernel") == "band" else None


def pair_scores(series: Series) -> dict[str, float]:
    """The published score of the pair at each σ, for this method over its six strengths."""
    variant = comparable(series)
    return by_sigma(BY_METHOD[series.method][variant][0]) if variant else {}


def by_sigma(row: tuple[float, ...]) -> dict[str, float]:
    """A row of figures by σ. Variants D and E have only the first two."""
    return dict(zip(SIGMAS, row, strict=False))


def differences(compared: list[Series]) -> list[list[str]]:
    """Each way in which comparable series depart from the paper: what, here, and there."""
    runs = [run for series in compared for run in series.runs]
    source = VARIANTS[str(comparable(compared[0]))][0]
    rows = []
    for key, theirs in ({"source": source} | PROTOCOL).items():
        ours = {str(run.protocol.get(key, "not recorded")).removesuffix("-true") for run in runs}
        if ours != {str(theirs)}:
            rows.append([key, ", ".join(sorted(ours)), str(theirs)])
    return rows


def _departs(run: RunRecord) -> bool:
    """Whether it had labels, other weights to start from, or another kind of correlation."""
    keys = ("data.invert", "data.confounder", "data.table", "data.labelled", "init_from")
    return any(map(run.settings.get, keys)) or run.protocol.get("pairing") == "listed"
