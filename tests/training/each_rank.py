"""Run the `corrdis fit` calls in a JSON file, as one rank among several."""

import json
import sys
from pathlib import Path

from lightning_corrdis.commands import main

if __name__ == "__main__":
    for flags in json.loads(Path(sys.argv[1]).read_text()):
        main(["fit", *flags])
