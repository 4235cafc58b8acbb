"""A factor's values in a few named groups, for a table, a figure or a sentence."""

from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.factors.labels import Labels


@dataclass(frozen=True, eq=False)
class Groups:
    """Call it on a factor's values (rows) to get their groups, from 0.

    Attributes:
        starts: The least value of each group but the first.
        names: Each group's class, or its range.
    """

    starts: FloatArray
    names: tuple[str, ...]

    @classmethod
    def of(cls, labels: Labels, factor: int, most: int, ranges: int | None = None) -> "Groups":
        """A group for each class, or ranges of about equal size where there is an order.

        Args:
            labels: The rows, of which those without this label are passed over.
            factor: Its column.
            most: The most ordered classes that stay apart. Classes without an order always do.
            ranges: How many ranges take their place; by default `most`.

        >>> ages = Labels(("age",), np.arange(10.0, 70)[:, None], (None,), (True,))
        >>> Groups.of(ages, 0, 3).names
        ('10 to 29', '30 to 49', '50 to 69')
        """
        classes, values = labels.classes[factor], labels.values[:, factor]
        if classes is not None and (len(classes) <= most or not labels.ordered[factor]):
            return cls(np.arange(1.0, len(classes)), classes)
        values, count = np.sort(values[~np.isnan(values)]), ranges or most
        starts = np.unique(values[np.arange(count) * len(values) // count])
        if len(starts) == 1 and values[-1] > values[0]:
            starts = np.unique(values)[:2]
        ends = values[[*values.searchsorted(starts[1:]) - 1, -1]]

        def text(value: float) -> str:
            return f"{value:.3g}" if classes is None else classes[int(value)]

        spans = zip(map(text, starts), map(text, ends), strict=True)
        return cls(starts[1:], tuple(a if a == b else f"{a} to {b}" for a, b in spans))

    def __call__(self, values: FloatArray) -> IntArray:
        return self.starts.searchsorted(values, side="right")

    def __len__(self) -> int:
        return len(self.names)


def places_in_groups(groups: IntArray, keys: FloatArray | IntArray) -> IntArray:
    """Each row's place in its own group, from 0, where the rows are sorted by their keys.

    >>> places_in_groups(np.array([7, 3, 7, 7]), np.array([0.9, 0.5, 0.1, 0.4]))
    array([2, 0, 0, 1])
    """
    order = np.lexsort((keys, groups))
    return (np.arange(len(groups)) - groups[order].searchsorted(groups[order]))[order.argsort()]
