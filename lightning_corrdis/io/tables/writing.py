"""The text of labels."""

import math

from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.tables.codes_file import write_codes

__all__ = ["label_cells", "write_codes"]


def label_cells(labels: Labels) -> list[list[str]]:
    """For each factor, the text of its labels, which is empty where a row has none."""
    return [
        [
            "" if math.isnan(value) else repr(value) if classes is None else classes[int(value)]
            for value in values.tolist()
        ]
        for values, classes in zip(labels.values.T, labels.classes, strict=True)
    ]
