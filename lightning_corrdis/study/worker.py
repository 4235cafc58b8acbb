"""The process of a stack. Each argument is a JSON list: a run's log, and then its flags."""

import json
import sys
from pathlib import Path

from lightning_corrdis.study.launch import ALONE, stop_with_launcher
from lightning_corrdis.training.stack import fit_together

if __name__ == "__main__":
    stop_with_launcher()
    fit_together([(flags, Path(log)) for log, *flags in map(json.loads, sys.argv[1:])], ALONE)
