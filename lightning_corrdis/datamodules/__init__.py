"""The datamodules."""

from lightning_corrdis.datamodules.conditional import ConditionalDataModule
from lightning_corrdis.datamodules.correlated import CorrelatedDataModule
from lightning_corrdis.datamodules.paired import PairedDataModule
from lightning_corrdis.datamodules.steps import StepDataModule

__all__ = ["ConditionalDataModule", "CorrelatedDataModule", "PairedDataModule", "StepDataModule"]
