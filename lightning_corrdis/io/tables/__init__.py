"""Read and write users' tables: codes files, tables of features, and the labels of images."""

from lightning_corrdis.io.tables.codes import (
    MIN_ROWS,
    as_codes,
    given_codes,
    read_codes,
)
from lightning_corrdis.io.tables.codes_file import (
    CodesFile,
    first_copies,
    split_of,
    write_codes,
    write_table,
)
from lightning_corrdis.io.tables.declared import Declared, as_subjects
from lightning_corrdis.io.tables.features import feature_names
from lightning_corrdis.io.tables.joining import join_labels
from lightning_corrdis.io.tables.reading import (
    TABLE_SUFFIXES,
    archive_table,
    read_table,
    read_weights,
)
from lightning_corrdis.io.tables.roles import roles_of, settle
from lightning_corrdis.io.tables.text import MAX_COLUMNS
from lightning_corrdis.io.tables.values import (
    as_text,
    column_error,
    finite,
    is_missing,
    is_number,
    label_table,
    natural_key,
    numbers,
    texts,
)

__all__ = [
    "MAX_COLUMNS", "MIN_ROWS", "TABLE_SUFFIXES", "CodesFile", "Declared", "archive_table",
    "as_codes", "as_subjects", "as_text", "column_error", "feature_names", "finite", "first_copies",
    "given_codes", "is_missing", "is_number", "join_labels", "label_table", "natural_key",
    "numbers", "read_codes", "read_table", "read_weights", "roles_of", "settle", "split_of",
    "texts", "write_codes", "write_table",
]  # fmt: skip
