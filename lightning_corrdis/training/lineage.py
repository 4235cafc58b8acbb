"""Give a model its first weights, and find what its record must say of where they came from."""

import warnings
from dataclasses import dataclass, field
from typing import Any

from lightning_corrdis.callbacks.divergence import DIVERGED
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io import origins
from lightning_corrdis.training.departure import Departure
from lightning_corrdis.training.origin import Origin
from lightning_corrdis.training.replacing import holds_other_results

_CODED = ("model", "data", "optimizer", "lr_scheduler")


@dataclass
class Lineage:
    """What a command's results descend from.

    Attributes:
        facts: For the provenance: the run's `parent`, its `code`, and the `changes` on its way.
        notes: Sentences for the user.
        is_apart: Whether the results are not those of the checkpoint's own run.
        is_guest: Whether the checkpoint's folder holds the results of another checkpoint.
    """

    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_apart: bool = False
    is_guest: bool = False

    @classmethod
    def take_up(cls, command: str, origin: Origin, model: Any, data: Any) -> "Lineage":
        """Load the weights, and refuse what would lose a result or pass one off as another."""
        lineage, config = cls(), origin.config
        if origin.left_out:
            lineage.notes.append(
                "Left out, since the checkpoint may be someone else's (--trust keeps them): "
                f"{'; '.join(origin.left_out)}."
            )
        if origin.parent:
            lineage.notes.append(origin.parent.hand_down(model))
            lineage.facts["parent"] = origin.parent.record
        if origin.path:
            lineage._go_on(command == "fit", origin, model, data)
        if command == "fit":
            named = [*map(config.get, _CODED), config["trainer"]["callbacks"]]
            if code := origins.fingerprint_code(named):
                lineage.facts[origins.CODE] = code
        else:
            model.provenance |= lineage.facts
        if command in ("validate", "predict") and DIVERGED in model.provenance:
            warnings.warn(model.provenance[DIVERGED], CorrdisWarning, stacklevel=1)
        return lineage

    def _go_on(self, training: bool, origin: Origin, model: Any, data: Any) -> None:
        assert origin.path
        try:
            model.restore(origin.checkpoint)
        except CorrdisError as error:
            anew = ", or start a new run from those that do fit with --init_from"
            raise CorrdisError(f"{error}{anew if training else ''}") from error
        found = Departure.between(origin.before, origin.config, model.provenance, data.protocol)
        if training:
            found.check_resuming(origin.path, origin.is_in_place, origin.accepts_changes)
        else:
            found.check_scoring(origin.accepts_changes)
        model.check_features(getattr(getattr(data, "source", None), "feature_names", None))
        self.is_guest = holds_other_results(origin, model)
        self.is_apart = found.is_another_run and not (training and origin.is_in_place)
        when = f"At step {origin.step:,}" if training else "After training"
        if changes := [f"{when}, {change}." for change in found.sentences(training)]:
            self.facts["changes"] = [*model.provenance.get("changes", ()), *changes]
            self.notes += changes
        if found.is_other_data and not training:
            data.score_all_rows()
            self.notes.append("These are other data, so none of their rows counts as trained on.")
