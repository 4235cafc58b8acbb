"""List, download and look at datasets."""

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lightning_corrdis.commands.parsing import CommandParser, column_options
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.cache import cache_folder
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.sources.official import DATASETS
from lightning_corrdis.text.phrases import aligned

_DOWNLOADS = ", ".join(name for name, dataset in DATASETS.items() if dataset.downloads)


def main(argv: list[str]) -> None:
    """Run `corrdis data`."""
    args = _parser().parse_args(argv)
    args.run(args)


def _list(args: argparse.Namespace) -> None:
    cache = cache_folder(args.cache)
    sizes = [(name, f"{d.rows:,}", str(len(d.space))) for name, d in DATASETS.items()]
    states = ["State", *(dataset.state(cache) for dataset in DATASETS.values())]
    for line, state in zip(aligned([("Source", "Images", "Factors"), *sizes]), states, strict=True):
        print(f"{line}  {state}")
    print(f"\nAny other source is a path, or the class path of a Dataset. The cache is {cache}")


def _download(args: argparse.Namespace) -> None:
    if unknown := [name for name in args.names if name not in DATASETS]:
        raise CorrdisError(f"no dataset is called {unknown[0]!r}: choose from {_DOWNLOADS}")
    from lightning_corrdis.sources.official.sources import fetch
    from lightning_corrdis.sources.opening import checked_size, open_source

    for side in args.resolution:
        checked_size(side)
    for name in args.names:
        if not DATASETS[name].downloads:
            print(f"{name} needs no download")
            continue
        print(f"{name} is at {fetch(DATASETS[name], cache_folder(args.cache))}")
        for side in args.resolution:
            open_source(name, side, cache=args.cache).prepare()
            print(f"{name} is ready at {side} px")


def _show(args: argparse.Namespace) -> None:
    from lightning_corrdis.sources.opening import open_source
    from lightning_corrdis.sources.overview import SHEET_ENDING, contact_sheet, describe, is_sheet

    place = Path(args.source).resolve()
    out = args.out or Path(place.stem + SHEET_ENDING)
    # Among a folder's images, a sheet is looked for only under this ending.
    ending = SHEET_ENDING if place in out.resolve().parents else ".png"
    if not out.name.lower().endswith(ending):
        raise CorrdisError(f"the sheet cannot go to {out}: give --out a name ending in {ending}")
    output = Output(out.parent, "data show", [args.source, args.labels], is_earlier=is_sheet)
    if args.out or out.exists():  # Vectors have no sheet, so they need no folder to write to.
        output.require(out.name)
    options = column_options(args)
    for flag in {"factors", "continuous", "discrete", "ignore"} & options.keys():
        options[flag] = _items(",".join(options[flag]))
    options |= {flag: getattr(args, flag) for flag in ("cache", "labels", "layout", "framing")}
    sys.path.append(str(Path.cwd()))  # A Dataset's class may lie in the current folder.
    source = open_source(args.source, args.resolution, **options)
    source.prepare()
    print(describe(source))
    if len(source.shape) == 1:
        return
    try:
        with warnings.catch_warnings():
            # A letter that the font lacks shows as a box, and is in the lines just printed.
            warnings.filterwarnings("ignore", r"Glyph \d+ |Matplotlib currently does not support")
            out = output.write(out.name, partial(contact_sheet(source).savefig, dpi="figure"))
    except OSError as error:
        raise CorrdisError(
            f"cannot write {out} ({error.strerror or error}): choose another --out"
        ) from error
    print(f"\nContact sheet: {out}")


def _items(text: str) -> list[str]:
    """The items of a list, also of one that is written as `corrdis fit` takes it.

    >>> _items("age,height") == _items("[age, height]") == ["age", "height"]
    True
    """
    text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    return [item.strip() for item in text.split(",") if item.strip()]


def _parser() -> CommandParser:
    parser = CommandParser("data", __doc__)
    actions = parser.add_subparsers(required=True, metavar="list|download|show")

    def action(name: str, run: Callable[[argparse.Namespace], None], text: str) -> CommandParser:
        added = actions.add_parser(name, help=text, description=text)
        added.set_defaults(run=run)
        added.add_argument(
            "--cache",
            metavar="DIR",
            help="for downloads and conversions (default: $CORRDIS_CACHE, or your cache folder)",
        )
        return added

    def resolution(text: str) -> list[int]:
        return [int(side) for side in _items(text.replace("x", ","))]

    action("list", _list, "List the named datasets, and which of them are here.")

    download = action("download", _download, "Download official datasets into the cache.")
    download.add_argument("names", nargs="+", type=str.casefold, metavar="NAME", help=_DOWNLOADS)
    download.add_argument(
        "--resolution",
        type=int,
        action="append",
        default=[],
        metavar="PIXELS",
        help="also convert to this size now, rather than in the first run; may be repeated",
    )

    show = action("show", _show, "Describe a source, and write a contact sheet of its images.")
    show.add_argument("source", metavar="SOURCE", help="a dataset's name, a path, or a class path")
    show.add_argument("--labels", metavar="FILE", help="a table of labels for your own images")
    show.add_argument("--layout", help="channels_first or channels_last, if the shape allows both")
    show.add_argument("--resolution", type=resolution, default=64, help="as 64, or [48,64]")
    show.add_argument("--framing", default="stretch", help="stretch (the default) or crop")
    show.add_argument("--out", type=Path, metavar="FILE.png", help="default: NAME-sheet.png")
    show.add_column_flags(codes=False)
    return parser
