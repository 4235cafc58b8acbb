"""List, download and look at datasets."""

import argparse
import warnings
from pathlib import Path

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.sources.cache import cache_folder, cached_sides, human_size
from lightning_corrdis.sources.official.catalog import NAMES, OFFICIAL, RENDERED, Dataset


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
    for name, images, factors, state in table:
        print(f"{name:<17}  {images:>9}  {factors:>7}  {state}")
    print(f"\nAny other source is a path. The cache is {cache}")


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
            raise CorrdisError(f"no dataset is called {name!r}: choose from {', '.join(OFFICIAL)}")
    from lightning_corrdis.sources import open_source
    from lightning_corrdis.sources.official.download import fetch

    for name in args.names:
        if name in RENDERED:
            print(f"{name} needs no download")
            continue
        sources = [open_source(name, side, cache=args.cache) for side in args.resolution]
        print(f"{name} is at {fetch(OFFICIAL[name], cache_folder(args.cache))}")
        for source in sources:
            source.prepare()
            print(f"{name} is ready at {source.shape[-1]} px")


def _show(args: argparse.Namespace) -> None:
    out = args.out or Path(f"{Path(args.source).absolute().stem}-sheet.png")
    if out.suffix.lower() != ".png":
        raise CorrdisError(f"the sheet is a PNG file, but --out is {out}: end its name in .png")
    from lightning_corrdis.sources import open_source
    from lightning_corrdis.sources.overview import describe
    from lightning_corrdis.sources.sheet import contact_sheet

    source = open_source(
        args.source,
        args.resolution,
        cache=args.cache,
        labels=args.labels,
        continuous=_names(args.continuous),
        discrete=_names(args.discrete),
        layout=args.layout,
    )
    source.prepare()
    print(describe(source))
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
    download.add_argument(
        "names", nargs="+", type=str.casefold, metavar="NAME", help=", ".join(OFFICIAL)
    )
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
    show.add_argument("source", metavar="SOURCE", help="a dataset's name, a file or a folder")
    show.add_argument("--labels", metavar="FILE", help="a table of labels for your own images")
    for kind in ("continuous", "discrete"):
        show.add_argument(
            f"--{kind}",
            nargs="+",
            action="extend",
            default=[],
            metavar="FACTOR",
            help=f"factors to treat as {kind}",
        )
    show.add_argument("--layout", help="channels_first or channels_last, if the shape allows both")
    show.add_argument("--resolution", type=int, default=64, metavar="PIXELS", help="default: 64")
    show.add_argument("--out", type=Path, metavar="FILE.png", help="default: NAME-sheet.png")
    return parser
