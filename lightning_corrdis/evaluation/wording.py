# ruff: noqa
from lightning_corrdis.metrics import pair_latents
from lightning_corrdis.text.phrases import wrapped
holdings = lambda *_: {}
summary = lambda _, record: record.text()
