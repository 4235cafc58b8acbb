"""Share a global batch among the processes of a distributed run."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError, SharedError

Batched = TypeVar("Batched", Tensor, Array)
_PATIENCE = timedelta(hours=12)


def share(values: Batched, rank: int, world: int) -> Batched:
    """One rank's consecutive part of a global batch."""
    size = len(values) // world
    return values[rank * size : (rank + 1) * size]


def gather(local: Tensor, rank: int, world: int) -> Tensor:
    """Every rank's rows in order, for a loss that each rank then computes alike.

    DDP averages gradients, while each rank holds the gradient of such a loss for its own rows
    only. Scaling that by the number of ranks turns the average into the sum that is wanted, with
    no communication in the backward pass.
    """
    if world == 1:
        return local
    parts = [torch.empty_like(local) for _ in range(world)]
    dist.all_gather(parts, local.detach())
    parts[rank] = local.detach() + world * (local - local.detach())
    return torch.cat(parts)


class RankGroup:
    """The ranks, on a channel of their own that outlasts any scoring. It has the trainer's backend.

    Every rank must create it at the same point.
    """

    def __init__(self, rank: int, world: int) -> None:
        self.rank, self.world = rank, world
        self._group = dist.new_group(timeout=_PATIENCE) if world > 1 else None

    def broadcast(self, value: Any = None) -> Any:
        """Rank 0's value."""
        box = [value]
        if self.world > 1:
            dist.broadcast_object_list(box, src=0, group=self._group)
        return box[0]

    def lead(self, work: Callable[[Array], Array], task: Callable[[Callable], Any]) -> Any:
        """Run `task` on rank 0 and give every rank its result.

        The task gets a function that equals `work` but splits its rows over the ranks. The
        others serve those calls until the task ends.
        """
        if self.rank > 0:
            while isinstance(message := self.broadcast(), np.ndarray):
                self._split(work, message)
        else:
            try:
                message = task(lambda rows: self._split(work, self.broadcast(rows)))
            except CorrdisError as error:
                message = SharedError(error.args[0])
            except BaseException:  # NCCL would not tell the others that this rank has gone.
                self.broadcast(SharedError("rank 0 has stopped"))
                raise
            self.broadcast(message)
        if isinstance(message, SharedError):
            raise message
        return message

    def _split(self, work: Callable[[Array], Array], rows: Array) -> Array:
        if self.world == 1 or len(rows) < self.world:
            return work(rows)
        parts: list[Any] = [None] * self.world
        failure: BaseException | None = None
        try:
            part: Any = work(np.array_split(rows, self.world)[self.rank])
        except BaseException as error:  # Every rank must still take part.
            failure, part = error, f"rank {self.rank} failed: {error}"
        dist.gather_object(part, parts if self.rank == 0 else None, dst=0, group=self._group)
        if failure and self.rank == 0:
            raise failure
        if causes := [each for each in parts if isinstance(each, str)]:
            raise CorrdisError(causes[0])
        return np.concatenate(parts) if self.rank == 0 else part
