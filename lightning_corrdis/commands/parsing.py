"""The flags of the commands that start without Lightning."""

import argparse
from typing import Any, NoReturn

from lightning_corrdis.errors import CorrdisError

_COLUMN_FLAGS = {
    "codes": "the code columns, a pattern such as 'mu_*', or an array (default: z0, z1, ...)",
    "factors": "the columns that are factors (default: all that can be)",
    "continuous": "factors to take as quantities, whatever their values",
    "discrete": "factors to take as classes, whatever their values",
    "ignore": "columns to leave out, such as a model's predictions",
}


class CommandParser(argparse.ArgumentParser):
    """The parser of `corrdis COMMAND`, which reports a mistake in one line."""

    def __init__(self, command: str = "", description: str | None = None, **options: Any) -> None:
        options.setdefault("prog", f"corrdis {command}")
        super().__init__(description=description, **options)

    def error(self, message: str) -> NoReturn:
        raise CorrdisError(f"{message}: see {self.prog} --help")

    def add_column_flags(self, codes: bool = True) -> None:
        """Add the flags that say how a table is read. `column_options` gives their values."""
        add = self.add_argument_group("columns").add_argument
        for name, purpose in _COLUMN_FLAGS.items():
            if codes or name != "codes":
                add(f"--{name}", nargs="+", action="extend", metavar="NAME", help=purpose)
        no_label = "values that mean no label, such as -1, or size=99 in one column"
        add("--missing", nargs="+", action="extend", metavar="VALUE", help=no_label)
        add(
            "--subject",
            metavar="COLUMN",
            help="whose row each is, or none (default: a column named like patient_id)",
        )
        add("--exact-labels", action="store_true", default=None, help="the labels have no errors")
        add("--encoding", metavar="NAME", help="of a text table that is not UTF-8, such as cp1252")


def column_options(args: argparse.Namespace) -> dict[str, Any]:
    """The column flags that the user gave, as keywords of `read_codes` or `open_source`."""
    names = (*_COLUMN_FLAGS, "missing", "subject", "exact_labels", "encoding")
    given = {name: getattr(args, name, None) for name in names}
    return {name: value for name, value in given.items() if value is not None}
