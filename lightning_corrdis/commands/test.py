"""`corrdis test`: compute every metric for a checkpoint."""

from lightning_corrdis.training.session import Session


def main(argv: list[str]) -> None:
    Session("test", argv).run()
