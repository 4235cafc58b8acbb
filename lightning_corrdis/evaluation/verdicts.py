# ruff: noqa
from lightning_corrdis.text.verdicts import interval, size, shouted
