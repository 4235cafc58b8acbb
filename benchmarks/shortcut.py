"""Measure the remedies on the example of digits on two backgrounds, with pretrained encoders.

Run `python benchmarks/shortcut.py FOLDER [resnet18] [dinov2] [random]`. The first two download
their models, and need timm and transformers. Each of the 3,594 possible pictures is encoded once
for all seeds, and kept in FOLDER.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from lightning_corrdis.adaptation import adapt
from lightning_corrdis.encoding import RandomFeatures, encode
from lightning_corrdis.encoding.two_backgrounds import PAIR, picture, placements
from lightning_corrdis.factors.splits import TEST, TRAINING, VALIDATION
from lightning_corrdis.io.tables import as_codes

DIGITS, SEEDS = 1797, 5
C_VALUES = (1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)


class Dino(nn.Module):
    """DINOv2's class token, at a quarter of its usual side of 224 px, which is far faster."""

    input_shape = (3, 56, 56)

    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.model = AutoModel.from_pretrained("facebook/dinov2-small")

    def forward(self, pictures: Tensor) -> Tensor:
        mean = pictures.new_tensor([0.485, 0.456, 0.406])[:, None, None]
        std = pictures.new_tensor([0.229, 0.224, 0.225])[:, None, None]
        return self.model(pixel_values=(pictures - mean) / std).pooler_output


ENCODERS = {"resnet18": "timm:resnet18.a1_in1k", "dinov2": Dino, "random": RandomFeatures}


def every_code(folder: Path, name: str) -> np.ndarray:
    """The codes (digits, backgrounds, dimensions) of every picture that any seed can draw."""
    if not (path := folder / f"{name}.npz").exists():
        pictures = [picture(digit, water) for digit in range(DIGITS) for water in (0, 1)]
        encode(ENCODERS[name], np.stack(pictures), path)
    return np.load(path)["codes"].reshape(DIGITS, 2, -1)


def worst_group(right: np.ndarray, groups: np.ndarray) -> float:
    return min(right[groups == group].mean() for group in np.unique(groups))


def plain_reweighting(codes: np.ndarray, rows: pd.DataFrame, seed: int) -> float:
    """The worst test group of deep feature reweighting, as Kirichenko et al. (2023) run it.

    This shares no code with `corrdis adapt`.
    """
    rng = np.random.default_rng(seed)
    target, groups = rows.high.to_numpy(), (2 * rows.high + rows.water).to_numpy()
    training, validation, test = (
        np.flatnonzero(rows.part == part) for part in (TRAINING, VALIDATION, TEST)
    )

    def balanced(among: np.ndarray) -> np.ndarray:
        members = [rng.permutation(among[groups[among] == group]) for group in range(4)]
        return np.concatenate([group[: min(map(len, members))] for group in members])

    def layer(inputs: np.ndarray, own: np.ndarray, c: float) -> np.ndarray:
        """The logits of all rows."""
        model = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", random_state=seed)
        return model.fit(inputs[own], target[own]).decision_function(inputs)

    fitting, tuning = np.array_split(rng.permutation(validation), 2)
    fitting = balanced(fitting)
    inputs = StandardScaler().fit(codes[fitting]).transform(codes)
    right = {c: (layer(inputs, fitting, c) > 0) == target for c in C_VALUES}
    best = max(C_VALUES, key=lambda c: worst_group(right[c][tuning], groups[tuning]))
    inputs = StandardScaler().fit(codes[training]).transform(codes)
    logits = np.mean([layer(inputs, balanced(validation), best) for _ in range(20)], axis=0)
    return worst_group(((logits > 0) == target)[test], groups[test])


def trial(every: np.ndarray, seed: int) -> dict[str, float]:
    """The worst group's accuracy on the test rows, before and after each remedy."""
    rows = pd.DataFrame(placements(seed))
    codes = every[rows.digit, rows.water]
    file = as_codes(codes, rows[["high", "water"]].to_numpy(), factor_names=PAIR, split=rows.part)
    found = {}
    for kind in "reweight", "erase":
        result = adapt(file, PAIR, kind=kind, seed=seed)
        scores, after = result.record.scores, result.largest.name
        found |= {
            "before": scores["worst_group/digit"],
            kind: scores[f"{after}/worst_group/digit"],
        }
    return found | {"scikit-learn": plain_reweighting(codes, rows, seed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("encoders", nargs="*", default=list(ENCODERS))
    args = parser.parse_args()
    for name in args.encoders:
        every = every_code(args.folder, name)
        table = pd.DataFrame([trial(every, seed) for seed in range(SEEDS)])
        table.loc["mean"] = table.mean()
        table["over scikit-learn"] = table["reweight"] - table["scikit-learn"]
        table["gain"] = table["reweight"] - table["before"]
        print(f"\n{name}: the worst group's accuracy, by seed\n{table.round(3)}", flush=True)
    print("\nTargets: over scikit-learn ≥ -0.02; gain ≥ 0.3 wherever before is under 0.5.")


if __name__ == "__main__":
    main()
