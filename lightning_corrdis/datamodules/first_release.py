"""`split: by_position`: the rows that the first release held out, which its stored runs keep."""

from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.datamodules.examples import Arrays
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import TEST
from lightning_corrdis.io.archives import open_archive
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.parts import Parts
from lightning_corrdis.streams import Stream

_MOST_HELD_OUT, _MOST_VALIDATION = 15_000, 5_000


def parts(count: int, held_out: float, groups: IntArray | None) -> Parts:
    """An autoencoder's rows. The data's own split was passed over, and a group stayed together."""
    held, rng = min(round(held_out * count), _MOST_HELD_OUT), Stream.SHUFFLE.rng()
    if not 6 <= held < count:
        raise CorrdisError(f"{count:,} rows are too few to split: add rows, or change held_out")
    groups = np.arange(count) if groups is None else groups
    order = np.lexsort((rng.random(count), rng.random(count)[groups]))
    validation, test, training = np.split(order, [held - held // 3, held])
    return Parts(np.sort(training), validation, test, "by_position")


def conditional_parts(data: Source | Arrays, held_out: float, validation: float) -> list[IntArray]:
    """A conditional VAE's rows. MNIST's test rows were obeyed, and the array `is_test`."""
    if isinstance(data, Arrays):
        file = open_archive(Path(data.name), "x")
        marked = file.read("is_test").ravel().astype(bool) if file and "is_test" in file else None
    else:
        marked = None if data.split is None else data.split == TEST
    order = Stream.SHUFFLE.rng().permutation(len(data))
    if marked is None:
        test, rest = np.split(order, [min(round(held_out * len(order)), _MOST_HELD_OUT)])
    else:
        test, rest = order[marked[order]], order[~marked[order]]
    count = min(round(validation * len(rest)), _MOST_VALIDATION)
    return [rest[count:], rest[:count], test]
