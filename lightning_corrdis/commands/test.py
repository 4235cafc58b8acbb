"""`corrdis test`: compute every metric for a checkpoint."""

from lightning_corrdis.training.command_line import CorrdisCLI


def main(argv: list[str]) -> None:
    CorrdisCLI(["test", *argv])
