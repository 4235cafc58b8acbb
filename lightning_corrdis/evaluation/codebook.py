# ruff: noqa
from lightning_corrdis.evaluation.plan import CodeBook, Represent, encode_rows
