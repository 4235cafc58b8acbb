"""`corrdis predict`: write a checkpoint's codes to a file that `audit` reads."""

from lightning_corrdis.training.command_line import CorrdisCLI


def main(argv: list[str]) -> None:
    CorrdisCLI(["predict", *argv])
