"""The `corrdis` command. A subcommand is imported only when it runs: Lightning takes seconds."""

import importlib
import io
import sys
import warnings
from pathlib import Path
from typing import Any

from lightning_corrdis import __version__
from lightning_corrdis.errors import CorrdisError, CorrdisWarning, DivergedError

COMMANDS = {
    "fit": "train a model and score it, or resume a run",
    "validate": "print a checkpoint's loss on the validation rows",
    "test": "compute every metric for a checkpoint",
    "predict": "write a checkpoint's codes to a file that audit reads",
    "encode": "write the codes of pictures, by a checkpoint, timm or your own encoder",
    "audit": "score any model's codes from a file",
    "adapt": "disentangle a pair of factors with a few labels",
    "example": "find and mend a shortcut in bundled pictures, with any encoder",
    "study": "run a grid of models, here or on Slurm",
    "report": "write a table and a page for a folder of runs",
    "dashboard": "build a Weights & Biases workspace that compares sigmas",
    "data": "list, download or show datasets",
}

USAGE = "\n".join(
    [
        "usage: corrdis COMMAND [--help] ...\n",
        "Learn and audit disentangled representations of correlated data.\n",
        *(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items()),
        "\nStart with: corrdis fit --config quickstart",
    ]
)


def main(argv: list[str] | None = None) -> None:
    """Run a subcommand. A user's mistake ends in one line on standard error, and exit code 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A terminal may lack a name's letters.
            stream.reconfigure(errors="backslashreplace")
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(f"corrdis {__version__}" if name == "--version" else USAGE)
        return
    # A console script lacks the current folder, where a user's own model lies.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    _show_warnings_plainly()
    try:
        if name not in COMMANDS:
            raise CorrdisError(f"unknown command {name!r}: choose from {', '.join(COMMANDS)}")
        if name in ("fit", "validate", "test", "predict"):
            importlib.import_module(f"{__name__}.fit").main(arguments, name)
        else:
            importlib.import_module(f"{__name__}.{name}").main(arguments)
    except CorrdisError as error:
        _fail(str(error), 3 if isinstance(error, DivergedError) else 2)
    except OSError as error:
        if error.filename is None and error.errno is None:
            raise
        _fail(f"{error}: mend that and run again", 2)
    except KeyboardInterrupt:
        _fail("interrupted", 130)


def _fail(message: str, code: int) -> None:
    print(f"corrdis: {' '.join(message.split())}", file=sys.stderr)
    raise SystemExit(code)


def _show_warnings_plainly() -> None:
    """Show each of our warnings once, as one line without its place in the code."""
    shown, show_other = set(), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if not issubclass(category, CorrdisWarning):
            show_other(message, category, *args, **kwargs)
        elif str(message) not in shown:
            shown.add(str(message))
            print(f"corrdis: warning: {message}", file=sys.stderr)

    warnings.showwarning = show
