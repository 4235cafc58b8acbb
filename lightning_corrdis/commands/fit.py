"""`corrdis fit`: train a model and score it, or resume a run."""

from lightning_corrdis.study.launch.tether import stop_with_launcher
from lightning_corrdis.training.command_line import CorrdisCLI


def main(argv: list[str]) -> None:
    stop_with_launcher()
    CorrdisCLI(["fit", *argv])
