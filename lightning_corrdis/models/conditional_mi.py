"""The supervised baseline for a shifted correlation (Funke et al., 2022)."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models.inputs import in_range, one_of
from lightning_corrdis.models.vae import VAE
from lightning_corrdis.nn.adversaries import Discriminator
from lightning_corrdis.nn.batches import Latents

Independence = Literal["conditional", "unconditional", "none"]


class ConditionalMI(VAE):
    """Each labelled factor has a block of latents that predicts it, and an adversary.

    The adversary tells true rows from rows whose other blocks are shuffled among those with the
    same value of its factor. That estimates the blocks' mutual information given the factor. The
    remaining latents and the decoder are a plain VAE's, which its authors do without.

    Args:
        gamma: The weight of the mutual information.
        independence: The two controls shuffle among all rows, or have no adversary.
        head_weight: The weight of the predictions' cross-entropy.
        block: The latents of each factor.
        classes: For each of the labels' columns that is used, how many classes it has. The command
            line takes those of `--data.pair`.
    """

    needs_labels = True
    strength_argument = "gamma"

    def __init__(
        self,
        gamma: float = 300.0,
        independence: Independence = "conditional",
        head_weight: float = 100.0,
        block: int = 1,
        classes: dict[int, int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.gamma, self.head_weight = (
            in_range("gamma", gamma),
            in_range("head_weight", head_weight),
        )
        self.independence = one_of("independence", independence, Independence)
        self.classes, self.block = classes or {0: 2, 1: 2}, in_range("block", block, 1)
        in_range("latents", self.latents, tied := block * len(self.classes))
        self.heads = nn.ModuleList(nn.Linear(block, count) for count in self.classes.values())
        self.adversaries = nn.ModuleList(
            Discriminator(tied + count, 64, 2, self.learning_rate)
            for count in (self.classes.values() if independence != "none" else ())
        )

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        if latents.labels is None:
            raise CorrdisError("ConditionalMI needs labels: have the loader give (x, factors)")
        blocks = latents.z.split(self.block, 1)[: len(self.classes)]
        terms = dict.fromkeys(["heads", "information", "adversaries"], latents.kl.new_zeros(()))
        for place, (column, count) in enumerate(self.classes.items()):
            y = latents.labels[:, column].nan_to_num(-1).long()
            errors = cross_entropy(
                self.heads[place](blocks[place]), y, ignore_index=-1, reduction="none"
            )
            terms["heads"] = terms["heads"] + self.head_weight * errors.mean()
            if self.adversaries:
                given = y if self.independence == "conditional" else torch.zeros_like(y)
                partners = shuffle_within(given)
                mixed = [z if at == place else z[partners] for at, z in enumerate(blocks)]
                one_hot = given[:, None] == torch.arange(count, device=y.device)
                rows = (torch.cat([*each, one_hot.to(errors)], 1) for each in (blocks, mixed))
                information, loss = self.adversaries[place].contest(*rows)  # type: ignore[operator]
                terms["information"] = terms["information"] + self.gamma * information
                terms["adversaries"] = terms["adversaries"] + loss
        return {"kl": latents.kl, **terms}

    @torch.no_grad()
    def classify(self, codes: Any) -> dict[int, Any]:
        """For each labelled column, the classes (rows) that its head reads from its own block."""
        blocks = self._as_tensor(codes).split(self.block, 1)
        each = zip(self.classes, self.heads, blocks, strict=False)
        return {column: head(z).argmax(1).numpy(force=True) for column, head, z in each}

    def check_data(self, datamodule: Any) -> None:
        super().check_data(datamodule)
        if hasattr(datamodule, "joint") and self.classes != (
            own := self.arguments_for(datamodule)["classes"]
        ):
            raise CorrdisError(f"the pair of these data needs ConditionalMI(classes={own})")

    @classmethod
    def arguments_for(cls, datamodule: Any) -> dict[str, Any]:
        arguments, columns = super().arguments_for(datamodule), datamodule.joint.columns
        known = datamodule.source.labels(datamodule.population.training.numbers[:1]).classes
        if not columns or not all(known[column] for column in columns):
            raise CorrdisError(
                "ConditionalMI predicts the classes of a pair: name two factors in --data.pair, "
                "and any that is a quantity in --data.discrete"
            )
        return arguments | {"classes": {column: len(known[column]) for column in columns}}

    @property
    def protocol(self) -> dict[str, Any]:
        control = "" if self.independence == "conditional" else f"-{self.independence}"
        own = {"method": type(self).__name__ + control}
        return super().protocol | own | ({} if self.adversaries else {"strength": None})


def shuffle_within(groups: Tensor) -> Tensor:
    """A random permutation of the rows that keeps each in its group, which is a whole number."""
    first, second = (groups + torch.rand(2, len(groups), device=groups.device) / 2).argsort()
    return second[first.argsort()]
