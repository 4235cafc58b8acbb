"""Make an example's pictures, encode them, and show its shortcut before and after a remedy."""

import argparse
import importlib
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path

from lightning_corrdis.commands.encode import ENCODERS
from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.run_folders import new_folder

_NO_DOWNLOAD = "lightning_corrdis.encoding.RandomFeatures"


def _parser() -> argparse.ArgumentParser:
    parser = CommandParser("example", __doc__)
    add = parser.add_argument
    add("name", choices=["shortcut"], help="digits whose background gives their class away")
    add(
        "--encoder",
        default=_NO_DOWNLOAD,
        help=f"{ENCODERS} (default: a small one of random weights, which needs no download)",
    )
    add("--out", type=Path, metavar="DIR", help="where to write (default: a new folder in runs/)")
    add("--seed", type=int, default=0, metavar="N", help="seeds which digits train, and the remedy")
    return parser


def main(argv: list[str]) -> None:
    """Run `corrdis example`."""
    args = _parser().parse_args(argv)
    if args.seed < 0:
        raise CorrdisError(f"the seed is {args.seed}: give a whole number from 0")
    from lightning_corrdis.encoding.two_backgrounds import PAIR, write_pictures

    out = args.out or new_folder(f"example-{args.name}")
    pictures, codes = out / "pictures", out / "codes.npz"
    print(f"Drawing 2,200 digits on land and water in {pictures}", file=sys.stderr)
    write_pictures(pictures, args.seed)
    with redirect_stdout(sys.stderr):
        _run("encode", args.encoder, pictures, "--exact-labels", "--out", codes)
    remedy = ("--map", "reweight", "--seed", args.seed, "--out", out / "reweight")
    _run("adapt", codes, "--pair", *PAIR, *remedy)
    if args.encoder == _NO_DOWNLOAD:
        print("\nThis encoder has random weights. For a real one: --encoder timm:resnet18.a1_in1k")


def _run(command: str, *arguments: object) -> None:
    """Run another command, and show it, so that the user can do the same with other data."""
    words = list(map(str, arguments))
    print(f"\n$ corrdis {command} {shlex.join(words)}", file=sys.stderr, flush=True)
    importlib.import_module(f"lightning_corrdis.commands.{command}").main(words)
