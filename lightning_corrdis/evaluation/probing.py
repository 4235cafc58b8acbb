# ruff: noqa
from lightning_corrdis.evaluation.probes import ProbeReport
