"""The flags of the commands that start without Lightning."""

import argparse
from typing import Any, NoReturn

from lightning_corrdis.errors import CorrdisError


class CommandParser(argparse.ArgumentParser):
    """The parser of `corrdis COMMAND`, which reports a mistake in one line."""

    def __init__(self, command: str = "", description: str | None = None, **options: Any) -> None:
        options.setdefault("prog", f"corrdis {command}")
        super().__init__(description=description, **options)

    def error(self, message: str) -> NoReturn:
        raise CorrdisError(f"{message}: see {self.prog} --help")
