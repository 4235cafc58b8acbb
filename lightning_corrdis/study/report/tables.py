"""The cells of the report's tables, and their spelling for a terminal, HTML, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from lightning_corrdis.study.report import paper
from lightning_corrdis.study.report.grouping import seeds_of
from lightning_corrdis.study.report.runs import ADAPTED, VERDICTS
from lightning_corrdis.study.report.statistics import (
    ALPHA,
    FEWEST_SEEDS,
    LEAK,
    PAPER,
    SCORES,
    Score,
    capped,
    centre,
    is_leak,
    margin,
)
from lightning_corrdis.text.phrases import aligned

ABSENT = "–"
_MATH = {"σ": r"\sigma", "β": r"\beta", "±": r"\pm", "↑": r"\uparrow", "↓": r"\downarrow"}
_MATH |= {"<": "<", ">": ">", "|": "|"}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {character: f"${command}$" for character, command in _MATH.items()}
)


def latex(text: str) -> str:
    r"""Text that LaTeX prints as it is. pandas' own escaping leaves `<`, `[` and Greek letters.

    >>> print(latex("my_vae & 5%: -0.2 ± 0.1"))
    my\_vae \& 5\%: $-$0.2 $\pm$ 0.1
    """
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", " ".join(text.split()).translate(_LATEX))


def markdown(text: str) -> str:
    r"""Text that Markdown shows as it is.

    >>> print(markdown("a_b | <i>"))
    a\_b \| &lt;i&gt;
    """
    escaped = re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


@dataclass(frozen=True)
class Table:
    """Cells of plain text. `name` names its files, whose captions end in the section's `notes`."""

    name: str
    title: str
    cells: pd.DataFrame
    caption: str = ""
    notes: str = ""

    @property
    def left(self) -> int:
        """How many columns, from the left, hold names and not numbers."""
        names = list(self.cells)
        return names.index("Seeds") if "Seeds" in names else min(3, len(names))

    def as_text(self) -> str:
        """For a terminal."""
        return "\n".join(aligned([list(self.cells), *self.cells.to_numpy()], self.left))

    def as_html(self) -> str:
        """With all its text escaped."""
        with pd.option_context("display.max_colwidth", None):
            return self.cells.to_html(index=False, border=0, classes=f"left-{self.left}")

    def as_latex(self) -> str:
        """A `tabular`."""
        columns = ("l" * self.left).ljust(self.cells.shape[1], "r")
        cells = self.cells.map(latex).rename(columns=latex)
        return cells.to_latex(index=False, escape=False, column_format=columns).strip()


def scores(runs: pd.DataFrame, shown: Sequence[Score], judged: bool) -> pd.DataFrame:
    """A row for each σ and label, and for each remedy if `runs` are `by_remedy`."""
    return pd.DataFrame(
        dict(zip(("σ", "Method", "Remedy"), names, strict=False))
        | ({"Verdicts": tally(seeds.verdict)} if judged and runs.verdict.count() else {})
        | {"Seeds": str(len(seeds))}
        | {score.heading: score_cell(seeds, score) for score in shown}
        for names, seeds in seeds_of(runs, *runs.filter(["remedy"]))
    )


def by_method(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each method and σ, over all its strengths and seeds, as the paper pools them."""
    rows = []
    for recipe, own in runs.groupby("recipe", sort=False):
        for sigma, cell in own.groupby("sigma", observed=True):
            values = cell.reindex(columns=[LEAK.key, PAPER.key])
            leak, score = (
                f"{centre(values[key], key):.2f}".replace("nan", ABSENT) for key in values
            )
            rows.append([recipe, sigma, tally(cell.verdict), str(len(cell)), leak, score])
    names = ["Method", "σ", "Verdicts", "Runs", "Median leak", "Mean paper's score"]
    return pd.DataFrame(rows, columns=names)


def differences(found: pd.DataFrame) -> pd.DataFrame:
    """A section's differences with their `p`. Baselines get a column if there are several."""
    cells = pd.DataFrame(
        {"σ": one.sigma, "Method": one.label, "Baseline": one.baseline, "Score": one.score.heading}
        | {"Seeds": str(len(one.values)), "Difference": _cell(one.values, one.score.digits)}
        | (_result(one.p, one.values.mean(), one.score) if pd.notna(one.p) else {})
        for one in found.itertuples()
    ).fillna(ABSENT)
    return cells if found.baseline.nunique() > 1 else cells.drop(columns="Baseline")


def picks(settings: pd.DataFrame, by: Score) -> pd.DataFrame:
    """What each setting scored on the seeds that picked."""
    cells = settings[["sigma", "label"]].set_axis(["σ", "Method"], axis=1)
    cells[""] = settings.picked.map({True: "picked", False: ""})
    cells[by.heading] = [ABSENT if pd.isna(m) else f"{m:.{by.digits + 1}f}" for m in settings.merit]
    return cells


def published(runs: pd.DataFrame) -> pd.DataFrame:
    """The paper's figures beside the runs that they are about."""
    rows = [
        [sigma, label, _title(key), score_cell(seeds, Score(key, key)), f"{figure:.2f}"]
        for (sigma, label), seeds in seeds_of(runs)
        for key, figure in paper.published(seeds.iloc[0]).items()
        if capped(seeds, key).count()
    ]
    return pd.DataFrame(rows, columns=["σ", "Method", "Score", "Here", "Published"])


def findings(claim: pd.DataFrame) -> pd.DataFrame:
    """One claim's verdicts, with a column for each measure."""
    said = (claim.verdict + ": " + claim.evidence).str.strip(": ")
    cells = said.groupby([claim.subject.rename("Runs"), "By " + claim.measure], sort=False).first()
    return cells.unstack(sort=False).rename_axis(columns=None).reset_index()


def _title(key: str) -> str:
    if match := ADAPTED.fullmatch(key):
        return f"{PAPER.title}, {match['budget']} labels, {match['map']} map"
    return SCORES[key].title


def _cell(values: pd.Series, digits: int) -> str:
    if len(values) >= FEWEST_SEEDS:
        return f"{values.mean():z.{digits}f} ± {margin(values):.{digits}f}"
    return ", ".join(f"{value:z.{digits}f}" for value in values) or ABSENT


def score_cell(seeds: pd.DataFrame, score: Score) -> str:
    values = seeds.reindex(columns=[score.key])[score.key].dropna()
    cell = _cell(values, score.digits)
    if is_leak(score.key) and len(values) >= FEWEST_SEEDS:
        cell = "{:.2f} [{:.2f}, {:.2f}]".format(*values.quantile([0.5, 0.25, 0.75]))
    return cell + f" (n = {len(values)})" * (0 < len(values) < len(seeds))


def tally(verdicts: pd.Series) -> str:
    """How many runs have each verdict, in words."""
    counts = verdicts.value_counts()
    said = [f"{counts[word]} {word.replace('_', ' ')}" for word in VERDICTS if word in counts]
    return ", ".join(said) or ABSENT


def _result(p: float, mean: float, score: Score) -> dict[str, str]:
    result = "higher" if mean > 0 else "lower"
    if score.better:
        result = "better" if result == score.better else "worse"
    shown = "< 0.001" if p < 0.001 else f"{p:.3f}"
    return {"p": shown, "Result": result if p <= ALPHA else "not shown"}
