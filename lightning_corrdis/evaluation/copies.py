# ruff: noqa
from lightning_corrdis.io.tables import first_copies
