"""Plant a shortcut in real data, and measure how the audit finds it and the remedies mend it.

    python benchmarks/shortcut.py FOLDER [CASE ...] [--maps reweight dfr ...]

FOLDER holds `review_sentences.csv` (text, sentiment, source) and `spoken_digits.npz`, which
docs/shortcuts.md describes, and it keeps the codes. The models are downloaded, and need the extras
`hf` and `timm`.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from lightning_corrdis import adapt, audit
from lightning_corrdis.encoding import encode
from lightning_corrdis.encoding.two_backgrounds import picture
from lightning_corrdis.factors.splits import TEST, TRAINING, VALIDATION

MINILM, RESNET = "sentence-transformers/all-MiniLM-L6-v2", "timm:resnet18.a1_in1k"
SEEDS, COMMON, RARE, HELD_OUT = 5, 280, 15, {VALIDATION: 60, TEST: 150}
DECOYS = (0.97, 0.9, 0.8, 0.7, 0.6, 0.5, 0.5, 0.5, 0.5)
"""How often each attribute that is not in the data follows the label in the training rows."""
C_VALUES = (1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)


def draw(rows: pd.DataFrame, seed: int, rare: int = RARE) -> pd.DataFrame:
    """Rows in which the attribute `a` follows the label `y` in training, and only there."""
    rng, parts = np.random.default_rng(seed), []
    if "item" in rows:  # A digit lies on both backgrounds, of which a draw takes one.
        rows = rows.groupby("item").sample(random_state=rng)
    for (y, a), group in rows.groupby(["y", "a"]):
        sizes = HELD_OUT | {TRAINING: COMMON + RARE - rare if y == a else rare}
        part = np.repeat([*sizes], [*sizes.values()])[: len(group)]
        parts.append(group.sample(len(part), random_state=rng).assign(part=part))
    drawn = pd.concat(parts)
    for place, share in enumerate(DECOYS):
        follows = rng.random(len(drawn)) < np.where(drawn.part == TRAINING, share, 0.5)
        drawn[f"decoy{place}"] = np.where(follows, drawn.y, 1 - drawn.y)
    return drawn


def kept(path: Path, *arguments: Any, **options: Any) -> np.ndarray:
    return np.load(path if path.exists() else encode(*arguments, path, **options))["codes"]


def reviews(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    rows = pd.read_csv(folder / "review_sentences.csv").query("source != 'imdb'")
    rows = rows.drop_duplicates("text").reset_index(drop=True)
    codes = kept(folder / "codes-reviews.npz", f"hf:{MINILM}", rows, text="text")
    return rows.assign(y=(rows.sentiment == "pos") * 1, a=(rows.source == "yelp") * 1), codes


def spoken(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    digit, speaker = np.load(source := folder / "spoken_digits.npz")["factors"].T
    codes = kept(folder / "codes-spoken.npz", RESNET, source, resolution=64, framing="stretch")
    return pd.DataFrame({"y": digit // 5, "a": speaker // 3}), codes


def digits(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    from sklearn.datasets import load_digits

    high = load_digits().target // 5
    rows = pd.DataFrame([(i, y, a) for i, y in enumerate(high) for a in (0, 1)])
    rows.columns = ["item", "y", "a"]
    pictures = np.stack([*map(picture, rows["item"], rows.a)])
    return rows, kept(folder / "codes-digits.npz", RESNET, pictures, resolution=64)


def tuned(folder: Path, drawn: pd.DataFrame, seed: int) -> np.ndarray:
    """The drawn rows' codes, after MiniLM has learned their training labels for two epochs."""
    from transformers import AutoModel, AutoTokenizer

    if (path := folder / f"codes-tuned-{seed}.npy").exists():
        return np.load(path)
    torch.manual_seed(seed)
    model, tokenizer = AutoModel.from_pretrained(MINILM), AutoTokenizer.from_pretrained(MINILM)

    def pooled(texts: pd.Series) -> torch.Tensor:
        tokens = tokenizer([*texts], padding=True, return_tensors="pt")
        mask = tokens.attention_mask[..., None]
        return (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)

    head, train = torch.nn.Linear(384, 2), drawn[drawn.part == TRAINING]
    optimizer = torch.optim.AdamW(
        [*model.encoder.parameters(), *head.parameters()], 1e-4, fused=True
    )
    model.train().embeddings.requires_grad_(False)
    for _ in range(2):
        for places in torch.randperm(len(train)).split(16):
            batch = train.iloc[places.numpy()]
            logits = head(pooled(batch.text))
            torch.nn.functional.cross_entropy(logits, torch.tensor([*batch.y])).backward()
            optimizer.step()
            optimizer.zero_grad()
    model.eval()
    codes = np.empty((len(drawn), 384), np.float32)
    with torch.no_grad():
        for places in np.array_split(drawn.text.str.len().to_numpy().argsort(), 30):
            codes[places] = pooled(drawn.text.iloc[places])
    np.save(path, codes)
    return codes


CASES = {"reviews": reviews, "tuned": reviews, "spoken": spoken, "digits": digits}


def worst_group(right: np.ndarray, groups: np.ndarray) -> float:
    return min(right[groups == group].mean() for group in np.unique(groups))


def plain_remedies(codes: np.ndarray, rows: pd.DataFrame, seed: int) -> dict[str, float]:
    """DFR as Kirichenko et al. (2023) run it, and one logistic regression with group weights.

    This shares no code with `corrdis adapt`.
    """
    rng = np.random.default_rng(seed)
    target, groups = rows.y.to_numpy(), (2 * rows.y + rows.a).to_numpy()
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
    both = np.r_[training, validation]
    weights = len(both) / 4 / np.bincount(groups[both])[groups[both]]
    weighted = LogisticRegression(max_iter=1000).fit(inputs[both], target[both], weights)
    said = {"plain DFR": logits > 0, "plain weights": weighted.predict(inputs)}
    return {name: worst_group((own == target)[test], groups[test]) for name, own in said.items()}


def shortcuts(codes: np.ndarray, rows: pd.DataFrame) -> list[dict]:
    labels = rows.filter(regex="^(y|a|decoy.)$").reset_index(drop=True)
    split = rows.part.to_numpy()
    return audit(codes, factors=labels, split=split, target="y", metrics=[]).shortcuts


def trial(
    folder: Path, case: str, rows: pd.DataFrame, every: np.ndarray, seed: int, maps: list[str]
) -> dict[str, float]:
    """One seed's answers. Balanced rows are drawn twice, except for a tuned encoder."""
    drawn = draw(rows, seed)
    codes = tuned(folder, drawn, seed) if case == "tuned" else every[drawn.index]
    ranked, even = shortcuts(codes, drawn), []
    for offset in (100, 200) if case != "tuned" else ():
        balanced = draw(rows, seed + offset, rare=(COMMON + RARE) // 2)
        even.append(any(s["shortcut"] == "yes" for s in shortcuts(every[balanced.index], balanced)))
    true = next(entry for entry in ranked if entry["attribute"] == "a")
    found = {
        "first": ranked[0] is true,
        "found": true["shortcut"] == "yes",
        "any decoy": any(entry["shortcut"] == "yes" for entry in ranked if entry is not true),
        "balanced": np.mean(even) if even else np.nan,
        "before": true["worst_group"],
    }
    given = {"factors": drawn[["y", "a"]].reset_index(drop=True), "split": drawn.part.to_numpy()}
    for kind in maps:
        result = adapt(codes, ["y", "a"], kind=kind, seed=seed, **given)
        found[kind] = result.record.scores[f"{result.largest.name}/worst_group/y"]
    return found | plain_remedies(codes, drawn, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--maps", nargs="+", default=["reweight"])
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    for case in args.cases:
        data, seeds = CASES[case](args.folder), range(args.first_seed, args.first_seed + SEEDS)
        table = pd.DataFrame([trial(args.folder, case, *data, s, args.maps) for s in seeds], seeds)
        table = table.astype(float)
        table.loc["mean"] = table.mean()
        table["margin"] = table[args.maps[0]] - table.filter(like="plain").max(axis=1)
        print(f"\n{case}, by seed\n{table.round(3).to_string()}", flush=True)
    print("\nTargets: first ≥ 0.9; any decoy and balanced ≤ 0.05; margin ≥ -0.02.")


if __name__ == "__main__":
    main()
