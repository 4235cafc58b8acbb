"""Write a codes file."""

from lightning_corrdis.io.tables.codes_file import write_codes

__all__ = ["write_codes"]
