"""`corrdis fit`, `validate`, `test` and `predict`."""

from lightning_corrdis.study.launch import stop_with_launcher
from lightning_corrdis.training.command_line import CorrdisCLI


def main(argv: list[str], command: str) -> None:
    stop_with_launcher()
    CorrdisCLI([command, *argv])
