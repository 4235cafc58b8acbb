"""Time `corrdis report` on a folder the size of the `paper` study, filled with made-up scores.

    python benchmarks/report.py [--keep DIR]

Each of the 4,260 runs gets its real config, a scores.json of a real one's size, and eight figures.
"""

import argparse
import io
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from lightning_corrdis.io.record import Record
from lightning_corrdis.study import grid
from lightning_corrdis.study import planning as plan
from lightning_corrdis.study.launch import tasks as folder
from lightning_corrdis.study.report import score_columns as columns

KEYS = [
    *(column.key for column in (*columns.of_the_pair([]), *columns.OF_THE_MODEL, *columns.FURTHER)),
    *(f"accuracy/{index}" for index in range(6)),
]


def protocol(run: plan.PlannedRun) -> dict:
    settings = run.settings
    data = ("source", "resolution", "pair", "kernel", "sigma", "batch_size")
    strengths = [v for k, v in run.flags.items() if k.startswith("model.") and k != "model.variant"]
    variant = f"-{settings['model.variant'].upper()}" if "model.variant" in settings else ""
    return {key: settings[f"data.{key}"] for key in data} | {
        "method": settings["model"] + variant,
        "strength": strengths[0],
        "pairing": settings.get("data.mode"),
        "seed": settings["seed_everything"],
        "steps": run.steps,
        "max_steps": run.steps,
    }


def fill(out: Path) -> None:
    rng = np.random.default_rng(0)
    study = grid.read_study("paper")
    runs = plan.plan(study)
    folder.write_manifest(out, study.name, runs)
    image = io.BytesIO()
    Image.fromarray(rng.integers(256, size=(160, 200, 3), dtype=np.uint8)).save(image, "png")
    for run in runs:
        place = out / "runs" / run.name
        record = Record(protocol(run))
        prefixes = ["", "independent/"]
        if not record.protocol["pairing"]:
            budgets = itertools.product((100, 1000, 10000), ("", "_mlp"))
            prefixes += [f"adapted_{labels}{kind}/" for labels, kind in budgets]
        record.add({prefix + key: rng.random() for prefix in prefixes for key in KEYS})
        record.matrices = {name: rng.random((10, 6)) for name in "abcde"}
        record.write(place / "scores.json")
        (place / "config.yaml").write_text(yaml.dump(run.settings, Dumper=yaml.CSafeDumper))
        (place / "figures").mkdir()
        (place / "figures" / "0.png").write_bytes(image.getvalue())
        for index in range(1, 8):
            os.link(place / "figures" / "0.png", place / "figures" / f"{index}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", type=Path, help="fill this folder, or use it again, and keep it")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = args.keep or Path(scratch)
        if not (out / "study.json").exists():
            fill(out)
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        command = [sys.executable, "-m", "lightning_corrdis", "report", str(out)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        rows = len((out / "results.csv").read_text().splitlines()) - 1
        size = (out / "report.html").stat().st_size / 1e6
        print(f"{rows} runs: {wall:.1f} s, {cpu:.1f} CPU-seconds, a page of {size:.0f} MB")


if __name__ == "__main__":
    main()
