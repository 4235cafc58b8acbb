"""The maps by name: fit one, and keep it as an npz file of plain arrays."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.adaptation.balancing import Eraser, Reweighter
from lightning_corrdis.adaptation.base import CodeMap, TrainingSet, target_columns
from lightning_corrdis.adaptation.regression import Map
from lightning_corrdis.adaptation.unmixing import Unmixer
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.archives import Npz
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.metrics.checks import as_floats, as_sample, require_columns
from lightning_corrdis.metrics.last_layer import RECIPES, WITHOUT_GROUPS

MAPS: dict[str, type[CodeMap]] = {
    **dict.fromkeys(("linear", "mlp", "gp"), Map),
    "unmix": Unmixer,
    **dict.fromkeys(("reweight", *RECIPES), Reweighter),
    "erase": Eraser,
}
"""The class of each kind of map."""

FEWEST_LABELS, MOST_LABELS, MOST_BUDGETS = 10, 50_000, 12


def fit_map(
    codes: ArrayLike,
    labels: Labels,
    kind: str = "linear",
    *,
    code_names: Sequence[str] = (),
    backend: Backend = "xgboost",
    seed: int = 0,
    unlabelled: ArrayLike | None = None,
    held_out: ArrayLike = False,
) -> CodeMap:
    """Learn a map from some labelled rows. No other label reaches it.

    Args:
        codes: The labelled rows' codes (rows, latents).
        labels: Their labels of the two factors. A last layer and `erase` protect the first,
            and `jtt` and `afr` need only that. Unless they are exact, `unmix` corrects only what
            no errors in them could explain.
        kind: A name in `MAPS`.
        code_names: The latents' names, if not `z0`, `z1` and so on.
        backend: What builds the trees that choose the latents to replace.
        seed: Seeds the trees and the predictors.
        unlabelled: The codes of other rows of the data that the labelled ones were chosen from.
            `unmix` gains much from a few thousand, and `reweight` takes its scale from them.
        held_out: (rows,) which are validation rows. These choose a last layer's settings.
    """
    cls = map_class(kind)
    checked_budgets(len(labels))
    needed = labels.select([0, 0]) if kind in WITHOUT_GROUPS else labels
    codes, _ = as_sample(codes, needed.values)
    if (varying := np.count_nonzero(np.ptp(codes, axis=0))) < 2:
        raise CorrdisError(f"{varying} latents vary over the labelled rows: give a code with more")
    _require_contrast(needed, apart=cls is not Map and needed is labels)
    if labels.subjects is not None and len(np.unique(labels.subjects)) < 2:
        raise CorrdisError("the labelled rows are all of one subject: label rows of others too")
    names = tuple(code_names or (f"z{latent}" for latent in range(codes.shape[1])))
    others = codes[:0]
    if unlabelled is not None and np.size(unlabelled):
        require_columns(others := as_floats(unlabelled, "codes"), len(names), "unlabelled codes")
    apart = np.broadcast_to(np.asarray(held_out, bool), len(codes))
    return cls.fit(TrainingSet(codes, labels, others, kind, names, backend, seed, apart))


def save_map(path: str | Path, fitted: CodeMap) -> None:
    """Write a map, whole or not at all."""
    with atomic(path) as partial, partial.open("wb") as stream:
        arrays: Any = fitted._arrays() | {"encoder": fitted.encoder}
        np.savez(stream, map_format=fitted.file_format, **arrays)


def load_map(path: str | Path) -> CodeMap:
    """Read a map of this release or an earlier one. Nothing is unpickled."""
    npz = Npz(Path(path))
    if "map_format" not in npz:
        raise CorrdisError(f"{path} is no saved map: give a map_*.npz that corrdis adapt wrote")
    cls = MAPS.get(str(npz.read("kind")))
    if cls is None or str(npz.read("map_format")) != str(cls.file_format):
        raise CorrdisError(f"{path} is a map of a later format: upgrade lightning-corrdis")
    with suppress(LookupError, TypeError, ValueError):
        fitted = replace(
            cls._read(npz), encoder=str(npz.read("encoder")) if "encoder" in npz else ""
        )
        # One row finds arrays that do not fit each other.
        if np.isfinite(fitted(np.zeros((1, len(fitted.code_names))))).all() and fitted.describe():
            return fitted
    raise CorrdisError(f"the map in {path} is damaged: run corrdis adapt again")


def map_class(kind: str) -> type[CodeMap]:
    """The class of a map that the user named."""
    if kind not in MAPS:
        raise CorrdisError(f"unknown map {kind!r}: choose from {', '.join(MAPS)}")
    return MAPS[kind]


def checked_budgets(labels: int | Sequence[int]) -> list[int]:
    """The distinct numbers of labels, from the smallest."""
    budgets = np.ravel(labels).tolist()
    if not 1 <= len(budgets) <= MOST_BUDGETS or not all(
        isinstance(count, int) and FEWEST_LABELS <= count <= MOST_LABELS for count in budgets
    ):
        raise CorrdisError(
            f"cannot adapt on {labels} labels: give --labels up to {MOST_BUDGETS} whole numbers "
            f"from {FEWEST_LABELS} to {MOST_LABELS:,}, such as 100"
        )
    return sorted(set(budgets))


def _require_contrast(labels: Labels, apart: bool) -> None:
    """Refuse labels in which a factor never changes, or if need be never `apart` from the other."""
    if len(labels.names) != 2:
        raise CorrdisError(f"a map takes two factors, but got {len(labels.names)}: select a pair")
    rows = f"the {len(labels):,} labelled rows"
    for name, values in zip(labels.names, labels.values.T, strict=True):
        if not np.ptp(values):
            raise CorrdisError(f"{name!r} has one value on {rows}: label more rows")
    columns = [target_columns(labels, factor) for factor in (0, 1)]
    first, second = ((own - own.mean(0)) / own.std(0) for own in columns)
    for own, other in (first, second), (second, first):
        if apart and np.allclose(other @ np.linalg.lstsq(other, own)[0], own):
            raise CorrdisError(
                f"on {rows}, one of {labels.names[0]!r} and {labels.names[1]!r} determines the "
                "other: label rows in which they disagree, which --suggest looks for"
            )
