"""List, download and look at datasets."""

import argparse
import sys
import warnings
from pathlib import Path

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.sources.cache import cache_folder, cached_sides, human_size
from lightning_corrdis.sources.official.catalog import (
    BUNDLED,
    FOLDERS,
    NAMES,
    OFFICIAL,
    RENDERED,
    Dataset,
)

_DOWNLOADS = ", ".join([*OFFICIAL, *FOLDERS])


def main(argv: list[str]) -> None:
    """Run `corrdis data`."""
    args = _parser().parse_args(argv)
    args.run(args)


def _list(args: argparse.Namespace) -> None:
    cache = cache_folder(args.cache)
    table = [("Source", "Images", "Factors", "State")]
    for name, space in RENDERED.items():
        table.append((name, f"{space.combinations:,}", str(len(space)), "needs no download"))
    for name, dataset in OFFICIAL.items():
        space = dataset.spaces[0]
        table.append((name, f"{space.combinations:,}", str(len(space)), _state(dataset, cache)))
    for name, folder in FOLDERS.items():
        state = f"found at {path}" if (path := folder.find(cache)) else "not downloaded"
        table.append((name, f"{folder.rows:,}", str(len(folder.space)), state))
    for name, (rows, count) in BUNDLED.items():
        table.append((name, f"{rows:,}", str(count), "needs no download"))
    for name, images, factors, state in table:
        print(f"{name:<17}  {images:>9}  {factors:>7}  {state}")
    print(
        f"\nAny other source is a path, or the class path of a torch Dataset. The cache is {cache}"
    )


def _state(dataset: Dataset, cache: Path) -> str:
    path = dataset.find(cache)
    names = map(dataset.converted_name, dataset.spaces)
    sides = sorted({side for name in names for side in cached_sides(cache, name)})
    states = [f"ready at {', '.join(map(str, sides))} px"] if sides else []
    if path:
        states.append(f"found at {path}")
    return "; ".join(states) or f"not downloaded ({human_size(dataset.size)}, {dataset.licence})"


def _download(args: argparse.Namespace) -> None:
    for name in args.names:
        if name not in NAMES:
            raise CorrdisError(f"no dataset is called {name!r}: choose from {_DOWNLOADS}")
    from lightning_corrdis.sources import open_source
    from lightning_corrdis.sources.official.download import fetch, fetch_folder
    from lightning_corrdis.sources.opening import checked_size

    for side in args.resolution:
        checked_size(side)
    for name in args.names:
        if name in RENDERED or name in BUNDLED:
            print(f"{name} needs no download")
            continue
        cache = cache_folder(args.cache)
        path = (
            fetch(OFFICIAL[name], cache) if name in OFFICIAL else fetch_folder(FOLDERS[name], cache)
        )
        print(f"{name} is at {path}")
        for side in args.resolution:
            source = open_source(name, side, cache=args.cache)
            source.prepare()
            print(f"{name} is ready at {source.shape[-1]} px")


def _show(args: argparse.Namespace) -> None:
    out = args.out or Path(f"{Path(args.source).absolute().stem}-sheet.png")
    if out.suffix.lower() != ".png":
        raise CorrdisError(f"the sheet is a PNG file, but --out is {out}: end its name in .png")
    from lightning_corrdis.sources import open_source
    from lightning_corrdis.sources.overview import describe
    from lightning_corrdis.sources.sheet import contact_sheet

    sys.path.append(str(Path.cwd()))  # A Dataset's class may lie in the current folder.
    source = open_source(
        args.source,
        _sides(args.resolution),
        cache=args.cache,
        labels=args.labels,
        continuous=_names(args.continuous),
        discrete=_names(args.discrete),
        layout=args.layout,
        factors=_names(args.factors),
        framing=args.framing,
        encoding=args.encoding,
    )
    source.prepare()
    print(describe(source))
    if len(source.shape) == 1:
        return
    try:
        with atomic(out) as partial, warnings.catch_warnings():
            # A letter that the font lacks shows as a box, and is in the lines just printed.
            warnings.filterwarnings("ignore", r"Glyph \d+ |Matplotlib currently does not support")
            contact_sheet(source).savefig(partial)
    except OSError as error:
        raise CorrdisError(
            f"cannot write {out} ({error.strerror or error}): choose another --out"
        ) from error
    print(f"\nContact sheet: {out}")


def _sides(text: str) -> list[int]:
    """A side, or a height and a width.

    >>> _sides("64"), _sides("[48,64]"), _sides("48x64")
    ([64], [48, 64], [48, 64])
    """
    try:
        return [int(side) for side in _names([text.replace("x", ",")])]
    except ValueError:
        raise CorrdisError(f"--resolution is {text!r}: give 64, or [48,64] for two sides") from None


def _names(words: list[str]) -> list[str]:
    """Factor names, given apart or in a list as `corrdis fit` takes them.

    >>> _names(["age", "height"]) == _names(["[age, height]"]) == ["age", "height"]
    True
    """
    text = ",".join(words)
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [name.strip() for name in text.split(",") if name.strip()]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="corrdis data", description=__doc__)
    actions = parser.add_subparsers(required=True, metavar="list|download|show")

    def action(name: str, description: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=description, description=description)
        added.add_argument(
            "--cache",
            metavar="DIR",
            help="for downloads and conversions (default: $CORRDIS_CACHE, or your cache folder)",
        )
        return added

    action("list", "List the named datasets, and which of them are here.").set_defaults(run=_list)

    download = action("download", "Download official datasets into the cache.")
    download.set_defaults(run=_download)
    download.add_argument("names", nargs="+", type=str.casefold, metavar="NAME", help=_DOWNLOADS)
    download.add_argument(
        "--resolution",
        type=int,
        action="append",
        default=[],
        metavar="PIXELS",
        help="also convert to this size now, rather than in the first run; may be repeated",
    )

    show = action("show", "Describe a source, and write a contact sheet of its images.")
    show.set_defaults(run=_show)
    show.add_argument("source", metavar="SOURCE", help="a dataset's name, a path, or a class path")
    show.add_argument("--labels", metavar="FILE", help="a table of labels for your own images")
    for kind, meaning in (
        ("factors", "the columns that are factors (default: all that can be)"),
        ("continuous", "factors to treat as continuous"),
        ("discrete", "factors to treat as discrete"),
    ):
        show.add_argument(
            f"--{kind}",
            nargs="+",
            action="extend",
            default=[],
            metavar="FACTOR",
            help=meaning,
        )
    show.add_argument("--layout", help="channels_first or channels_last, if the shape allows both")
    show.add_argument("--resolution", default="64", metavar="PIXELS", help="as 64, or [48,64]")
    show.add_argument("--framing", default="stretch", help="stretch (the default) or crop")
    show.add_argument("--encoding", help="of tables that are not UTF-8, such as cp1250")
    show.add_argument("--out", type=Path, metavar="FILE.png", help="default: NAME-sheet.png")
    return parser
