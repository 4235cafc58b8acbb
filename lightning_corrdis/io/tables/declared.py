"""What the user said of a table's columns, and which column says whose row each is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import NO_SUBJECT
from lightning_corrdis.factors.splits import words
from lightning_corrdis.io.archives import as_array
from lightning_corrdis.io.tables.values import is_missing, texts
from lightning_corrdis.text.phrases import listing, quoted

_SUBJECT = re.compile(r"(subject|patient|donor|participant|speaker)s? ?(ids?)?( array)?")


@dataclass(frozen=True)
class Declared:
    """What the user said of a table's columns. A name may be a pattern, such as `mu_*`.

    Attributes:
        codes: The code columns. By default `z0`, `z1` and so on.
        factors: The factors. By default all the columns that can be.
        continuous: Factors to take as quantities, whatever their values.
        discrete: Factors to take as classes, whatever their values.
        encoding: Of a text file that is not UTF-8.
        prefix: What the names of these flags start with, for messages.
        subject: The column that says whose row each is, a value for each row, or `none`. By
            default a column with a name such as `patient_id`.
        exact_labels: Whether the labels have no errors.
        ignore: Columns to leave out.
        pair: Columns that will be judged, and so are factors. Other names are passed over.
        missing: Values that mean "no label", such as -1.
        legacy: Whether to read the columns as earlier releases did, for their stored runs.
    """

    codes: Sequence[str] = ()
    factors: Sequence[str] | None = None
    continuous: Sequence[str] = ()
    discrete: Sequence[str] = ()
    encoding: str | None = None
    prefix: str = "--"
    subject: Any = None
    exact_labels: bool = False
    ignore: Sequence[str] = ()
    pair: Sequence[Any] | None = None
    missing: Sequence[str | float] = ()
    legacy: bool = False

    @property
    def subject_name(self) -> str | None:
        """The subject's column, if the user named one."""
        named = isinstance(self.subject, str) and self.subject.casefold() != "none"
        return self.subject if named else None

    @property
    def no_label(self) -> list[Any]:
        """The values of `missing`, of which one may be given by itself."""
        return [] if self.missing is None else list(np.ravel(np.array(self.missing, object)))

    def columns(self, flag: str, table: pd.DataFrame, strict: bool = True) -> list[str]:
        """The columns that a flag names, in its order. If `strict`, each name must find one."""
        wanted = self.subject_name if flag == "subject" else getattr(self, flag)
        names = list(table.columns)
        chosen: list[str] = []
        for given in map(str, np.ravel([] if wanted is None else wanted)):
            listed = _matching(given, names) or "," not in given
            for name in [given] if listed else filter(None, given.split(",")):
                if not (found := _matching(name.strip(), names)) and strict:
                    raise CorrdisError(
                        f"{self.prefix}{flag} names {quoted(name)}, which is no such column: "
                        + (f"choose from {listing(names, 20)}" if names else "there are none")
                    )
                chosen += found
        return list(dict.fromkeys(chosen))

    def named(self, table: pd.DataFrame, strict: bool = True) -> list[str]:
        """The columns that `factors`, `continuous` or `discrete` calls a factor."""
        flags = ("factors", "continuous", "discrete")
        return [name for flag in flags for name in self.columns(flag, table, strict)]

    def meant(self, table: pd.DataFrame) -> list[str]:
        """Those columns and the pair's, as far as this table has them."""
        return self.named(table, strict=False) + self.columns("pair", table, strict=False)

    def subject_columns(self, table: pd.DataFrame) -> list[str]:
        """The columns that say whose row each is: by the user's word, or else by their names."""
        if self.subject is not None:
            return self.columns("subject", table, strict=False)
        taken = {*self.meant(table), *self.columns("ignore", table, strict=False)}
        return [n for n in table if names_subject(n) and n not in taken and repeats(table[n])]

    def set_aside(self, table: pd.DataFrame) -> list[str]:
        """The columns that are no codes or features, being the subject or ignored."""
        aside = {*self.subject_columns(table), *self.columns("ignore", table, strict=False)}
        return [name for name in table if name in aside]

    def subjects(self, table: pd.DataFrame) -> Array | None:
        """Whose each of a table's rows is, if anything says."""
        flag = f"{self.prefix}subject"
        if self.subject is not None and not isinstance(self.subject, str):
            if (given := as_array(self.subject)).shape not in ((len(table),), (len(table), 1)):
                raise CorrdisError(
                    f"subject has shape {given.shape} but there are {len(table):,} rows: "
                    "give it a value for each row, or a column's name"
                )
            return as_subjects(given.ravel(), len(table))
        names = self.columns("subject", table) or self.subject_columns(table)
        found = [as_subjects(table[name], len(table)) for name in names]
        if len({pd.factorize(subjects)[0].tobytes() for subjects in found}) > 1:
            raise CorrdisError(
                f"{table.attrs.get('file', 'the table')}: {listing(names)} group the rows "
                f"differently: name one in {flag}, or pass {flag} none"
            )
        return found[0] if found else None


NOTHING = Declared(subject="none")


def names_subject(name: str) -> bool:
    """Whether a column or an array is called what a subject is.

    >>> [names_subject(name) for name in ("PatientID", "speaker-id", "donor", "patient_age")]
    [True, True, True, False]
    """
    return _SUBJECT.fullmatch(words(str(name))) is not None


def repeats(column: pd.Series) -> bool:
    """Whether a column has several values, and one of them more than once."""
    known = column[~is_missing(column)]
    return bool(1 < known.nunique() < len(known))


def as_subjects(values: Any, rows: int) -> Array:
    """Subjects as text. A row with an empty one, or past the last, is its own.

    >>> as_subjects(["ann", "", "ann"], 4).tolist()
    ['ann', '(row 1)', 'ann', '(row 3)']
    """
    column = pd.Series(values)
    subjects = np.array([f"{NO_SUBJECT}{row})" for row in range(rows)], object)
    known = np.flatnonzero(~is_missing(column))
    subjects[known] = texts(column.iloc[known])
    return subjects.astype(str)


def _matching(wanted: str, names: list[str]) -> list[str]:
    if wanted in names:
        return [wanted]
    same = [name for name in names if name.casefold() == wanted.casefold()]
    same = same or [name for name in names if fnmatchcase(name.casefold(), wanted.casefold())]
    # A column of lists is read as a column for each place in them.
    return same or [name for name in names if re.fullmatch(rf"{re.escape(wanted)}_\d+", name)]
