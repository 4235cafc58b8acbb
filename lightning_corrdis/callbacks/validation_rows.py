"""Collect the codes and factors of a validation, from any module's batches and from every rank."""

import math
from collections.abc import Callable, Mapping, Sequence, Sized
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed
from torch.utils._pytree import tree_flatten, tree_unflatten
from torch.utils.data import DistributedSampler

from lightning_corrdis.arrays import Array, BoolArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.batches import Batch

_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples spread evenly over [0, 1), so even a sorted loader gives every class its share."""
_REMEDY = "pass encode=, a function from the module and a batch to (codes, factors)"


class ValidationRows:
    """The rows of one pass over a loader: the same ones each time, on any number of ranks.

    Args:
        names: The factors.
        encode: From the module and a batch, or from a batch alone, to codes, factors and perhaps
            subjects.
        most: About how many rows to keep.
        loader: The loader, as Lightning runs it.
        batches: How many of its batches this rank will get.
    """

    def __init__(
        self, names: Sequence[str], encode: Callable | None, most: int, loader: Any, batches: float
    ) -> None:
        self._names, self._encode, self._most, self._batches = names, encode, most, batches
        batching = getattr(loader, "batch_sampler", None)
        samplers = getattr(loader, "sampler", None), getattr(batching, "sampler", None)
        self._sampler: Any = next((s for s in samplers if isinstance(s, DistributedSampler)), None)
        dataset = getattr(self._sampler or loader, "dataset", None)
        self._length = len(dataset) if isinstance(dataset, Sized) else math.inf
        self._seen, self._share = 0, 1.0
        self._parts: list[list[Array]] = []

    def add(self, module: Any, batch: Any) -> None:
        """Encode the chosen rows of the next batch."""
        leaves, form = tree_flatten(batch)
        sizes = {v.shape[:1] if isinstance(v, Tensor) else () for v in leaves if v is not None}
        if len(sizes) != 1 or not (size := sizes.pop()):  # Only the user can take it apart.
            found = self._encoded(module, batch)
            kept = self._chosen(len(found[0]))
            self._parts.append([part[kept] for part in found])
        elif (kept := self._chosen(size[0])).any():
            rows = torch.from_numpy(np.flatnonzero(kept))
            some = [leaf if leaf is None else leaf[rows] for leaf in leaves]
            self._parts.append(self._encoded(module, tree_unflatten(some, form)))

    def gathered(self) -> list[Array]:
        """All ranks' codes, factors and any subjects, or nothing. Every rank must call it."""
        ranks = [[*map(np.concatenate, zip(*self._parts, strict=True))]]
        if distributed.is_available() and distributed.is_initialized():
            own, ranks = ranks[0], ranks * distributed.get_world_size()
            distributed.all_gather_object(ranks, own)
            if not self._sampler:  # Each rank may then have been given every row.
                ranks = [*{b"".join(a.tobytes() for a in rank): rank for rank in ranks}.values()]
        return [*map(np.concatenate, zip(*filter(None, ranks), strict=True))]

    def _chosen(self, count: int) -> BoolArray:
        sampler = self._sampler
        rank, world = (sampler.rank, sampler.num_replicas) if sampler else (0, 1)
        if not self._seen and (rows := min(self._length, self._batches * count * world)) < math.inf:
            self._share = self._most / rows
        # A distributed sampler deals rows in turn, and then deals some again to even the ranks out.
        places = (self._seen + np.arange(count)) * world + rank
        self._seen += count
        is_repeat = places >= (self._length if sampler else math.inf)
        return (places * _GOLDEN % 1 < self._share) & ~is_repeat

    def _encoded(self, module: Any, batch: Any) -> list[Array]:
        if self._encode:
            own = signature(self._encode).parameters.values()
            takes_module = sum(each.default is each.empty for each in own) > 1
            found = self._encode(module, batch) if takes_module else self._encode(batch)
        else:
            inputs, labels = _taken_apart(batch, self._names)
            found = getattr(module, "represent", module)(inputs), labels
        if not isinstance(found, tuple | list) or len(found) not in (2, 3):
            raise CorrdisError(f"encode gave a {type(found).__name__}: return (codes, factors)")
        if not isinstance(found[0], Tensor | np.ndarray):
            raise CorrdisError(
                f"the codes are a {type(found[0]).__name__}, not a tensor: {_REMEDY}"
            )
        codes, factors = _table(found[0]), _table(found[1], self._names)
        if factors.shape != (len(codes), len(self._names)):
            raise CorrdisError(
                f"a batch has {len(codes)} codes and factors of the shape {factors.shape}, but "
                f"factor_names has {len(self._names)}: name each column, or {_REMEDY}"
            )
        subjects = (own.numpy(force=True) if isinstance(own, Tensor) else own for own in found[2:])
        return [codes, factors, *map(np.asarray, subjects)]


def _taken_apart(batch: Any, names: Sequence[str]) -> tuple[Any, Any]:
    """The inputs and the factors of (x, y), of (x, a, b), or of a dict with the factors' names."""
    if isinstance(batch, Batch):
        return batch.images, batch.labels
    if isinstance(batch, Mapping) and len(rest := batch.keys() - {*names}) == 1:
        return batch[rest.pop()], batch
    if isinstance(batch, tuple | list) and len(batch) > 1:
        return batch[0], batch[1:]
    raise CorrdisError(f"a batch is not (inputs, factors): {_REMEDY}")


def _table(values: Any, names: Sequence[str] = ()) -> Array:
    """Numbers (rows, columns) from a tensor, or from several in a list or by name."""
    if isinstance(values, Mapping):
        if lacking := [name for name in names if name not in values]:
            raise CorrdisError(f"a batch has no factor {lacking[0]!r}: mend factor_names")
        values = [values[name] for name in names]
    if isinstance(values, tuple | list) and values:
        return np.hstack([_table(part, names) for part in values])
    if not isinstance(values, Tensor | np.ndarray):
        raise CorrdisError(
            f"a factor is a {type(values).__name__}: number its classes, or {_REMEDY}"
        )
    return torch.as_tensor(values).detach().cpu().double().reshape(len(values), -1).numpy()
