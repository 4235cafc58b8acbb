"""Run an encoder over pictures or texts, and write the codes file that audit and adapt read."""

import argparse
import re
from pathlib import Path

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError

ENCODERS = "a checkpoint; timm:NAME or hf:NAME, a name or folder; or your own, as my_file.encoder"


def _parser() -> argparse.ArgumentParser:
    parser = CommandParser("encode", __doc__)
    add = parser.add_argument
    add("encoder", metavar="ENCODER", help=ENCODERS)
    add("source", metavar="SOURCE", help="a folder, a file, a dataset's name, or my_file.MyDataset")
    add("--out", type=Path, required=True, metavar="FILE", help="an .npz file, or a .csv file")
    add("--text", metavar="COLUMN", help="for hf:, the column of a table that holds the texts")
    add("--layer", type=int, metavar="N", help="for hf:, pool this layer; 0 is the embeddings")
    add("--resolution", nargs="+", type=int, metavar="PIXELS", help="a side, or height and width")
    add("--framing", choices=("stretch", "crop"), help="how pictures get that size")
    add("--batch-size", "--batch_size", type=int, default=32, metavar="N", help="default: 32")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--rows", type=int, metavar="N", help="a sample (default: all, or 15,000 of a benchmark)")
    add("--seed", type=int, default=0, metavar="N", help="seeds that sample")
    add("--trust", action="store_true", help="import whatever code the checkpoint names")
    add("--labels", metavar="FILE", help="a table of labels, or none (default: the source's own)")
    add("--layout", help="channels_first or channels_last, if an array's shape allows both")
    add("--cache", metavar="DIR", help="for downloads and conversions (default: $CORRDIS_CACHE)")
    parser.add_column_flags(codes=False)
    return parser


def main(argv: list[str]) -> None:
    """Run `corrdis encode`."""
    options = {k: v for k, v in vars(_parser().parse_args(argv)).items() if v is not None}
    # Imported last, so that a mistyped flag is reported without waiting for torch.
    from lightning_corrdis.encoding import encode

    try:
        encoded = encode(**options)
    except CorrdisError as error:
        raise CorrdisError(_with_our_flags(error)) from error
    print(_with_our_flags(encoded))


def _with_our_flags(message: object) -> str:
    """Sources speak of the flags of `corrdis fit`, such as --data.labels."""
    return re.sub(r"--data\.(?=\w)", "--", str(message).replace("--data.source", "SOURCE"))
