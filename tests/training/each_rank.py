"""Run the `corrdis fit` calls in a JSON file on two ranks, and print their exit codes.

The ranks are forked, so that Lightning is imported once.
"""

import gc
import json
import multiprocessing
import os
import sys
from pathlib import Path

import torch._dynamo  # noqa: F401  An optimizer would import it on each rank.

from lightning_corrdis.commands import fit, main  # noqa: F401


def run(rank):
    os.environ["LOCAL_RANK"] = rank
    for flags in json.loads(Path(sys.argv[1]).read_text()):
        main(["fit", *flags])


if __name__ == "__main__":
    gc.freeze()
    ranks = [multiprocessing.get_context("fork").Process(target=run, args=[n]) for n in "01"]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(200)
        rank.kill()
    print(*(rank.exitcode for rank in ranks))
