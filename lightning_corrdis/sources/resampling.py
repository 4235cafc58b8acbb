"""Whether a source's rows are resampled: a benchmark's by default, a user's only on request."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.joint import Joint, Kernel, PairNames, Widths
from lightning_corrdis.io.archives import open_archive
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.official import NAMES, RESERVED, formats
from lightning_corrdis.sources.population import Rows
from lightning_corrdis.text.phrases import listing

Sigma = float | list[float] | Literal["auto"] | None
BENCHMARK_SIGMA = 0.2

_REAL_ROWS = ("digits", "breast_cancer")


def is_benchmark(source: Any, labels: Any = None) -> bool:
    """Whether `open_source` finds a benchmark, by its name or in its official layout."""
    if isinstance(source, Source):
        return isinstance(source, GridSource) or is_benchmark(source.name, labels)
    if labels is not None or not isinstance(source, str | Path):
        return False
    if source in RESERVED or not (path := Path(source).expanduser()).exists():
        return str(source).casefold() in {*NAMES} - {*_REAL_ROWS}
    archive = formats.read_folder(path) if path.is_dir() else open_archive(path)
    return archive is not None and formats.read_labels(archive) is not None


def settled_sigma(sigma: Sigma, source: Any, labels: Any = None) -> float | list[float] | None:
    """What `auto` means for a source.

    >>> settled_sigma("auto", "dsprites"), settled_sigma("auto", "breast_cancer")
    (0.2, None)
    """
    if sigma != "auto":
        return sigma
    return BENCHMARK_SIGMA if is_benchmark(source, labels) else None


def joint_of(
    source: Source,
    pair: PairNames | None,
    sigma: Widths,
    kernel: Kernel = "gaussian",
    *,
    invert: bool = False,
    confounder: str | None = None,
    table: ArrayLike | None = None,
    legacy: bool = False,
) -> Joint:
    """`Joint.named`, where a kernel needs classes in an order. Stored runs took the alphabet's."""
    joint = Joint.named(
        source.space, pair, sigma, kernel, invert=invert, confounder=confounder, table=table
    )
    if legacy or table is not None or not joint.pairs or is_benchmark(source):
        return joint
    if invert and not joint.tables:
        raise CorrdisError("--data.invert turns a correlation that is made here: add --data.sigma")
    labels = source.labels(np.arange(1))
    unordered = [factor for factor in joint.columns if not labels.ordered[factor]]
    if unordered and any(map(np.ptp, joint.tables)):
        name, classes = labels.names[unordered[0]], labels.classes[unordered[0]]
        raise CorrdisError(
            f"the classes of {name} ({listing(classes or (), 6)}) have no order for a σ to follow: "
            "leave --data.sigma out, number them, or weigh each combination in --data.table"
        )
    return joint


def describe_resampling(source: Source, joint: Joint, training: Rows) -> tuple[str, ...]:
    """A sentence for the user, if rows that are no complete grid are resampled."""
    if isinstance(source, GridSource) or not joint.tables:
        return ()
    names = listing([source.space.names[factor] for factor in joint.columns])
    how = "by your table" if joint.sigma is None else f"at {joint.width}"
    return (
        f"Rows are resampled {how} on {names}, so {len(training):,} training rows act as "
        f"{training.effective_size:,.0f}. Correlations are the training distribution's, "
        "not the data's.",
    )
