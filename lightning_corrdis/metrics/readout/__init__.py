"""What linear read-outs make of a code. No rotation of the code changes any of it."""

from lightning_corrdis.metrics.readout.accuracies import GroupAccuracy, group_accuracy
from lightning_corrdis.metrics.readout.angles import Angle, effect_angles
from lightning_corrdis.metrics.readout.frame import WIDE
from lightning_corrdis.metrics.readout.probe import Probe, fit_probe

__all__ = [
    "WIDE",
    "Angle",
    "GroupAccuracy",
    "Probe",
    "effect_angles",
    "fit_probe",
    "group_accuracy",
]
