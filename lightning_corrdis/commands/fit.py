"""`corrdis fit`: train a model and score it, or resume a run."""

from lightning_corrdis.training.session import Session


def main(argv: list[str]) -> None:
    Session("fit", argv).run()
