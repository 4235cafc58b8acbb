"""Read and write users' tables: codes files, and the labels of their images."""

from lightning_corrdis.io.tables.cells import as_text
from lightning_corrdis.io.tables.codes import CodesFile, as_codes, read_codes
from lightning_corrdis.io.tables.writing import write_codes

__all__ = ["CodesFile", "as_codes", "as_text", "read_codes", "write_codes"]
