"""A checkpoint need not be the one that its folder's results come from. Lose none of them."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import read_checkpoint
from lightning_corrdis.io.run_folders import LAST, REPLACED, SCORES, new_folder, scored_protocol
from lightning_corrdis.training.origin import Origin
from lightning_corrdis.training.parent import hash_weights

_TELLING = ("method", "strength", "seed", "sigma", "fingerprint", "steps", "minutes")


def holds_other_results(origin: Origin, model: Any) -> bool:
    """Whether the folder's results are those of a later checkpoint, or of another run's."""
    if not (origin.path and origin.folder and origin.is_in_place):
        return False
    if (last := origin.folder / LAST).exists():
        if last.samefile(origin.path):
            return False
        with suppress(CorrdisError):  # A damaged checkpoint is no result.
            both = read_checkpoint(last), origin.checkpoint
            return len({hash_weights(each["state_dict"]) for each in both}) > 1
    scored, seed = scored_protocol(origin.folder), origin.config["seed_everything"]
    own = model.provenance.get("data", {}) | model.protocol | model.provenance | {"seed": seed}
    return any(str(scored[key]) != str(own[key]) for key in {*_TELLING} & {*scored} & {*own})


def set_aside(folder: Path, origin: Origin) -> Path:
    """Keep what training on from the checkpoint would replace, as a run's folder of its own."""
    assert origin.path
    kept = new_folder("run", folder / REPLACED)
    (kept / LAST.parent).mkdir()
    for name in LAST, SCORES, Path("config.yaml"), Path("curves.csv"):
        if (folder / name).exists():
            shutil.copy2(folder / name, kept / name)
    later = [
        path.relative_to(folder)
        for path in (folder / LAST.parent).glob("step-*.ckpt")
        if (step := re.fullmatch(r"step-(\d+)", path.stem))
        and int(step[1]) > origin.step
        and not path.samefile(origin.path)
    ]
    for name in *later, Path("figures"):
        if (folder / name).exists():
            (folder / name).rename(kept / name)
    (folder / SCORES).unlink(missing_ok=True)
    return kept
