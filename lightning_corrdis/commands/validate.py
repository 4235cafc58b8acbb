"""`corrdis validate`: print a checkpoint's loss on the validation rows."""

from lightning_corrdis.training.command_line import CorrdisCLI


def main(argv: list[str]) -> None:
    CorrdisCLI(["validate", *argv])
