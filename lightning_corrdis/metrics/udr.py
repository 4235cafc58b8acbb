"""The old home of `unsupervised.udr`, until the study's report imports it from there."""

from lightning_corrdis.metrics.unsupervised import udr as udr
