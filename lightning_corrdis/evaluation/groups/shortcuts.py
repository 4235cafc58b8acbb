# ruff: noqa
from lightning_corrdis.evaluation.probes import probed_rows
