"""Compare encoders or layers by their classifiers, on the same test rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.shortcuts import Classifier, urgency
from lightning_corrdis.factors.joint import cells
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import CodesFile, label_table, split_of
from lightning_corrdis.metrics.harm import changes


def on_the_same_rows(files: Mapping[str, CodesFile], seed: int) -> dict[str, CodesFile]:
    """The files in the first one's order of rows, with its labels and its split."""
    (name, first), found = next(iter(files.items())), {}
    for other, file in files.items():
        order = np.arange(len(file.codes))
        if first.ids and file.ids and first.ids != file.ids and len({*file.ids}) == len(order):
            places = {id_: place for place, id_ in enumerate(file.ids)}
            order = np.array([places.get(id_, -1) for id_ in first.ids])
        is_alike = len(file.codes) == len(first.codes) and order.min() >= 0
        if is_alike and file.labels.names:
            is_alike = label_table(file.labels[order]).equals(label_table(first.labels))
        if is_alike and file.split is not None and first.split is not None:
            is_alike = np.array_equal(file.split[order], first.split)
        if not is_alike:
            raise CorrdisError(
                f"{other} and {name} differ in their rows, labels or split: encode the same source "
                "with the same flags, or audit each by itself"
            )
        own: dict[str, Any] = {"code_names": file.code_names, "encoder": file.encoder}
        found[other] = replace(first, codes=file.codes[order], split=split_of(first, seed), **own)
    return found


def compare(files: Mapping[str, CodesFile], evaluations: Mapping[str, Evaluation]) -> Record:
    """Each file's scores under its name, and their paired differences from the first file's.

    Groups are those of the attribute that does most harm in any file.
    """
    first = next(iter(evaluations.values()))
    target = cast(int, first.target)
    base = cast(Classifier, first.classifier(target))
    record = first.record(())
    for name, evaluation in evaluations.items():
        record.shortcuts += [entry | {"file": name} for entry in evaluation.shortcuts]
    record.shortcuts.sort(key=urgency)
    attribute = first.names.index(record.shortcuts[0]["attribute"]) if record.shortcuts else target
    both = np.c_[base.groups(target, base.test), base.groups(attribute, base.test)]
    known = (both >= 0).all(axis=1)
    groups, subjects = cells(both[known]), base.test.labels[known].subjects
    hits: dict[str, dict[str, Any]] = {}
    for name, evaluation in evaluations.items():
        # Each file finds its own copies, so the first says which rows are tested.
        rows = replace(base.test, codes=files[name].codes[base.test.rows])
        own_classifier = replace(cast(Classifier, evaluation.classifier(target)), test=rows)
        hits[name] = {"": own_classifier.right, "mended_": own_classifier.mended(attribute)}
    for name, own_hits in hits.items():
        for stage, right in own_hits.items():
            if right is None:
                continue
            accuracy = np.bincount(groups, right[known]) / np.bincount(groups)
            keys = [f"{name}/{stage}{key}" for key in ("worst_group", "balanced_accuracy")]
            record.add(dict(zip(keys, (accuracy.min(), accuracy.mean()), strict=True)))
            if own_hits is not (before := next(iter(hits.values()))):
                paired = before[stage][known], right[known], groups, (np.min, np.mean), subjects
                for key, change in zip(keys, changes(*paired, len(hits) - 1), strict=True):
                    record.add(
                        dict(zip(("", "_low", "_high"), change, strict=True)), f"{key}_change"
                    )
    names = [first.names[factor] for factor in dict.fromkeys([target, attribute])]
    record.protocol |= {"command": "compare", "files": [*evaluations], "grouped_by": names}
    return record
