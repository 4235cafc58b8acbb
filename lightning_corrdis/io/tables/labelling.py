"""Turn columns into labels: classes in their natural order, or continuous values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.tables.cells import Column, from_text
from lightning_corrdis.io.tables.roles import choose, require_distinct_names
from lightning_corrdis.text.phrases import listing, quoted

MAX_FACTORS = 256
MAX_CLASSES = 1000
MAX_FRACTIONAL_CLASSES = 64

# Among fewer labels than this, a real factor may well never repeat.
_ENOUGH_TO_REPEAT = 20
_MOST_NAMED_STEPS = 12
_MOST_STEPS = 40
_WORD = r"(?i)(.*[^a-z])?({})s?([^a-z].*)?"
_QUANTITY = re.compile(_WORD.format("age|year|count|weight|income|price|duration|temperature|bmi"))
_CATEGORY = re.compile(
    _WORD.format(
        "class|classe|label|target|y|id|identity|category|type|kind|code|group|cluster|specie|"
        "object|instance|subject|person|patient|speaker|site|batch|character"
    )
)


def natural_key(text: str) -> str:
    """Sort text regardless of letter case, with the numbers in it by value.

    >>> sorted(["B10", "b9", "a"], key=natural_key)
    ['a', 'b9', 'B10']
    """
    return re.sub(r"0*(\d+)", lambda run: f"{len(run[1]):03}{run[1]}", text.casefold())


def _spelling(text: str) -> str:
    """What the spellings of one class share. Single letters, which may be glyphs, stay apart."""
    if len(text) == 1:
        return text
    return " ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".").split())


def _is_quantity(name: str, distinct: FloatArray, rows: int) -> bool:
    """Whether whole numbers measure something, as ages do, rather than number classes or rows.

    >>> [_is_quantity(name, np.arange(1.0, 90), 3000) for name in ("level", "speaker_id")]
    [True, False]
    """
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    if (distinct % 1).any() or _CATEGORY.fullmatch(name):
        return False
    if _QUANTITY.fullmatch(name):
        return len(distinct) > _MOST_NAMED_STEPS
    even = len(set(np.diff(distinct))) == 1
    numbering = even and (len(distinct) == rows or (distinct[0] == 0 and name[:7] == "factor_"))
    most = MAX_FRACTIONAL_CLASSES if even and distinct[0] <= 1 else _MOST_STEPS
    return len(distinct) > most and not numbering


@dataclass(frozen=True)
class _Factor:
    name: str
    values: FloatArray
    classes: tuple[str, ...] | None
    ordered: bool


@dataclass
class Labeller:
    """Reads factors from columns, and notes each choice that it makes for the user.

    Attributes:
        continuous: Factors that the user declared continuous.
        discrete: Factors that the user declared discrete.
        flag: What the names of those two flags start with.
        strict: Whether a column that cannot be a factor is an error. If not, it is left out.
        quantities: Whether whole numbers with many values are continuous.
        notes: Sentences for the output.
    """

    continuous: Sequence[str] = ()
    discrete: Sequence[str] = ()
    flag: str = "--"
    strict: bool = True
    quantities: bool = True
    notes: list[str] = field(default_factory=list)

    def read(self, columns: Sequence[Column], rows: int) -> Labels:
        """The labels of `rows` rows, with one factor for each column."""
        require_distinct_names(columns)
        if len(columns) > MAX_FACTORS:
            raise CorrdisError(
                f"{columns[0].file} has {len(columns):,} factors: keep {MAX_FACTORS} or fewer"
            )
        continuous = {c.name for c in choose(columns, self.continuous, f"{self.flag}continuous")}
        discrete = {c.name for c in choose(columns, self.discrete, f"{self.flag}discrete")}
        if both := sorted(continuous & discrete):
            raise CorrdisError(
                f"{listing(both)} cannot be both continuous and discrete: "
                f"name it in only one of {self.flag}continuous and {self.flag}discrete"
            )
        read = (self._factor(c, c.name in continuous, c.name in discrete) for c in columns)
        factors = [factor for factor in read if factor]
        values = np.stack([f.values for f in factors], axis=1) if factors else np.empty((rows, 0))
        return Labels(
            tuple(f.name for f in factors),
            values,
            tuple(f.classes for f in factors),
            tuple(f.ordered for f in factors),
        )

    def _factor(self, column: Column, continuous: bool, discrete: bool) -> _Factor | None:
        labelled = int((~column.missing).sum())
        if not labelled:
            self.notes.append(f"Column {quoted(column.name)} is empty, and was left out.")
            return None
        words = np.isnan(column.numbers) & ~column.missing
        if not words.any():
            factor = self._numeric(column, continuous, discrete)
        elif continuous or (not discrete and words.sum() < labelled / 2):
            row = int(words.argmax())
            remedy = "" if continuous else f", or pass {self.flag}discrete to read them all as text"
            raise column.error(f"{column.shown(row)} where numbers belong: mend it{remedy}", row)
        else:
            factor = self._textual(column, merge_case=not discrete)
        problem = self._problem(factor, labelled)
        if problem is None:
            if factor.classes and not factor.ordered:
                self.notes.append(
                    f"Factor {quoted(factor.name)} is text, and its classes have no order: "
                    f"{listing(factor.classes)}."
                )
            if labelled < len(column):
                counts = f"{labelled:,} of the table's {len(column):,} rows"
                self.notes.append(f"Factor {quoted(factor.name)} is labelled in {counts}.")
            return factor
        cause, remedies = problem
        if self.strict:
            remedies = [*remedies, f"leave it out of {self.flag}factors"]
            raise column.error(f"{cause}: {', or '.join(remedies)}")
        remedy = "".join(f": {remedy}" for remedy in remedies)
        self.notes.append(f"Column {quoted(column.name)} {cause}, and was left out{remedy}.")
        return None

    def _problem(self, factor: _Factor, labelled: int) -> tuple[str, list[str]] | None:
        """Why a column cannot be a factor, and what would make it one."""
        if np.nanmin(factor.values) == np.nanmax(factor.values):
            value = factor.classes[0] if factor.classes else np.nanmin(factor.values)
            return f"is constant (every label is {quoted(value)})", []
        if factor.classes is None:
            return None
        count = len(factor.classes)
        remedies = [f"pass {self.flag}continuous if it is a quantity"] if factor.ordered else []
        if count == labelled >= _ENOUGH_TO_REPEAT:
            return f"has as many values as rows ({count:,}), like an id", remedies
        if count > MAX_CLASSES:
            return f"has {count:,} classes, past the limit of {MAX_CLASSES:,}", remedies
        return None

    def _numeric(self, column: Column, continuous: bool, discrete: bool) -> _Factor:
        if (infinite := np.isinf(column.numbers)).any():
            row = int(infinite.argmax())
            raise column.error(f"{column.shown(row)}: give a finite number", row)
        known = ~column.missing
        distinct, inverse = np.unique(column.numbers[known], return_inverse=True)
        fractional = bool((distinct % 1).any())
        if fractional and not continuous and len(distinct) <= 4 * MAX_CLASSES:
            # 0.1 + 0.2 and 0.3 are one class, and a float32 0.1 is called 0.1.
            digits = 7 if column.cells.dtype == np.float32 else 12
            rounded = [float(f"{value:.{digits}g}") for value in distinct]
            distinct, merged = np.unique(rounded, return_inverse=True)
            inverse = merged[inverse]
        many = len(distinct) > min(MAX_FRACTIONAL_CLASSES, 0.8 * len(inverse))
        if continuous or (fractional and many and not discrete):
            if not continuous:
                self.notes.append(
                    f"Factor {quoted(column.name)} was taken as continuous: "
                    f"it has fractional values, {len(distinct):,} distinct ones."
                )
            return _Factor(column.name, column.numbers, None, True)
        if self.quantities and not discrete and _is_quantity(column.name, distinct, len(inverse)):
            self.notes.append(
                f"Factor {quoted(column.name)} was taken as a quantity, since it has "
                f"{len(distinct):,} values. If they number classes, pass {self.flag}discrete."
            )
            return _Factor(column.name, column.numbers, None, True)
        if MAX_FRACTIONAL_CLASSES < len(distinct) <= MAX_CLASSES and not discrete:
            self.notes.append(
                f"Factor {quoted(column.name)} was taken as {len(distinct):,} classes. "
                f"If it is a quantity, pass {self.flag}continuous."
            )
        values = np.full(len(column), np.nan)
        values[known] = inverse
        classes = tuple(repr(value + 0.0).removesuffix(".0") for value in distinct.tolist())
        return _Factor(column.name, values, classes, True)

    def _textual(self, column: Column, merge_case: bool) -> _Factor:
        known = ~column.missing
        cells = column.cells[known]
        names: dict[str, str] = {}
        class_of = {}
        for cell, _ in Counter(cells).most_common():
            text = from_text(cell)
            class_of[cell] = names.setdefault(_spelling(text) if merge_case else text, text)
        if merged := [cell for cell, name in class_of.items() if from_text(cell) != name]:
            self.notes.append(
                f"In factor {quoted(column.name)}, spellings such as {quoted(merged[0])} and "
                f"{quoted(class_of[merged[0]])} were taken as one class. "
                f"Pass {self.flag}discrete to keep them apart."
            )
        classes = tuple(sorted(sorted(names.values()), key=natural_key))
        index = {name: i for i, name in enumerate(classes)}
        values = np.full(len(column), np.nan)
        values[known] = [index[class_of[cell]] for cell in cells]
        truth = {name.casefold() for name in classes} == {"false", "true"}
        return _Factor(column.name, values, classes, truth)
