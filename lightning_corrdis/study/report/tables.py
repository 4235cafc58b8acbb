"""The report's tables, and how they are spelled for a terminal, HTML, Markdown and LaTeX."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from lightning_corrdis.study.report import paper, scores
from lightning_corrdis.study.report.grouping import seeds_of, spelled
from lightning_corrdis.study.report.runs import ADAPTED, VERDICTS
from lightning_corrdis.study.report.scores import LEAK, Score
from lightning_corrdis.study.report.statistics import (
    ALPHA,
    FEWEST_SEEDS,
    LARGEST_LEAK,
    capped,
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
_FLOAT = r"""%% Needs \usepackage{booktabs,graphicx}.
\begin{table*}
\centering\small
\caption{%s}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%s}
\end{table*}
"""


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
    """Cells of plain text.

    Attributes:
        name: Names its files.
        left: How many columns, from the left, hold names and not numbers.
        notes: Sentences that other tables share. A section says each once; a file has them all.
    """

    name: str
    title: str
    cells: pd.DataFrame
    left: int
    caption: str = ""
    notes: tuple[str, ...] = ()

    def as_text(self) -> str:
        """For a terminal, without the caption."""
        return "\n".join(aligned([list(self.cells), *self.cells.to_numpy()], self.left))

    def as_html(self) -> str:
        """The table alone, with all its text escaped."""
        with pd.option_context("display.max_colwidth", None):
            return self.cells.to_html(index=False, border=0, classes=f"left-{self.left}")

    def as_markdown(self) -> str:
        """A pipe table under its caption."""
        header, *rows = (map(markdown, row) for row in (self.cells, *self.cells.to_numpy()))
        rule = ["---" if column < self.left else "--:" for column in range(self.cells.shape[1])]
        lines = [f"| {' | '.join(row)} |\n" for row in (header, rule, *rows)]
        return f"**{markdown(self.title)}.** {markdown(self._whole_caption)}\n\n{''.join(lines)}"

    def as_latex(self) -> str:
        """A float that shrinks if it is wider than the text."""
        columns = ("l" * self.left).ljust(self.cells.shape[1], "r")
        cells = self.cells.map(latex).rename(columns=latex)
        tabular = cells.to_latex(index=False, escape=False, column_format=columns).strip()
        return _FLOAT % (latex(f"{self.title}. {self._whole_caption}"), tabular)

    @property
    def _whole_caption(self) -> str:
        return " ".join([self.caption, *self.notes])


def scores_table(name: str, title: str, runs: pd.DataFrame, shown: Sequence[Score]) -> Table:
    """A row for each σ and label, and for each remedy if `runs` are `by_remedy`."""
    more = ["remedy"] if "remedy" in runs else []
    judged = runs.verdict.notna().any() and (name == "pair" or {LEAK, scores.ANGLE} & {*shown})
    rows, counts = [], []
    for names, seeds in seeds_of(runs, *more):
        row = dict(zip(("σ", "Method", "Remedy"), names, strict=False))
        row |= {"Verdicts": _tally(seeds.verdict)} if judged else {}
        row |= {"Seeds": str(len(seeds))}
        rows.append(row | {score.heading: _score_cell(seeds, score) for score in shown})
        counts += [capped(seeds, score.key).count() for score in shown]
    caption = " ".join(_left_out(runs, shown))
    left = 2 + len(more) + bool(judged)
    return Table(name, title, pd.DataFrame(rows), left, caption, _how_to_read(counts))


def differences_table(found: pd.DataFrame, tests: int) -> Table:
    """A section's `differences` with their `p`; `tests` is how many the whole report makes."""
    rows = [
        {"σ": one.sigma, "Method": one.label, "Baseline": one.baseline, "Score": one.score.heading}
        | {"Seeds": str(len(one.values)), "Difference": _cell(one.values, one.score.digits)}
        | (_result(one.p, one.values.mean(), one.score) if pd.notna(one.p) else {})
        for one in found.itertuples()
    ]
    cells, title, left = pd.DataFrame(rows).fillna(ABSENT), "Differences from the baselines", 4
    if found.baseline.nunique() == 1:
        title, left = f"Differences from {cells.pop('Baseline')[0]}", 3
    caption = "The method's score less the baseline's, for the seeds at which both have it."
    if "p" in cells:
        caption += (
            f" p is from a two-sided paired t-test, with Holm's correction for all {tests} tests, "
            'which the intervals lack. "Not shown" is no proof that two methods are equal.'
        )
    return Table(
        "differences", title, cells, left, caption, _how_to_read(map(len, found["values"]))
    )


def picks_table(settings: pd.DataFrame, by: Score, seeds: str) -> Table:
    """What each setting scored on the seeds that picked."""
    cells = settings[["sigma", "label"]].set_axis(["σ", "Method"], axis=1)
    cells[""] = settings.picked.map({True: "picked", False: ""})
    cells[by.heading] = [ABSENT if pd.isna(m) else f"{m:.{by.digits + 1}f}" for m in settings.merit]
    caption = "Means over the picking seeds, which flatter the winner and are no result."
    if settings.merit.isna().any():
        caption += " A setting cannot be picked where one of those seeds lacks the score."
    return Table("picks", f"Settings picked by {by.title}, on {seeds}", cells, 3, caption)


def published_tables(runs: pd.DataFrame) -> Iterator[Table]:
    """The paper's figures beside the runs that they are about, and how the protocols differ."""
    known = {score.key: score for score in (scores.PAPER, *scores.FURTHER)}
    rows, counts, compared = [], [], []
    for (sigma, label), seeds in seeds_of(runs):
        for key, figure in paper.published(seeds.iloc[0]).items():
            if count := capped(seeds, key).count():
                title = known[key].title if key in known else _after(key)
                here = _score_cell(seeds, Score(key, title))
                rows.append([sigma, label, title, here, f"{figure:.2f}"])
                counts.append(count)
                compared += list(seeds.index)
    if not rows:
        return
    theirs = runs[runs.index.isin(compared)]
    variant = str(paper.variant_of(theirs.iloc[0]))
    caption = (
        f"With every setting and seed. The published figures are for variant {variant} of Träuble "
        "et al. (2021): a method's mean over six strengths and five seeds. From information, and "
        "after adaptation, they are means over all six methods."
    )
    cells = pd.DataFrame(rows, columns=["σ", "Method", "Score", "Here", "Published"])
    notes = _how_to_read(counts)
    yield Table("published", "Beside the published figures", cells, 3, caption, notes)

    rows = []
    for key, value in ({"source": paper.VARIANTS[variant][0]} | paper.PROTOCOL).items():
        ours = {spelled(own).removesuffix("-true") for own in theirs.get(key, [None])}
        if ours != {str(value)}:
            rows.append([key, ", ".join(sorted(ours)), str(value)])
    cells = pd.DataFrame(rows, columns=["Setting", "Here", "Published"])
    caption = "Compare trends, and not values."
    yield Table("protocols", "How these runs differ from the paper's", cells, 3, caption)


def findings_tables(findings: pd.DataFrame) -> Iterator[Table]:
    """A table for each of the paper's claims, with the tally of its verdicts in the title."""
    for claim, own in findings.groupby("claim"):
        judged = own[own.verdict != paper.TOO_FEW]
        if not judged.empty and claim != 4:  # Only adapted runs are subjects of claim 4.
            own = own[own.subject.isin(judged.subject)]
        cells, tallies = pd.DataFrame({"Runs": own.subject.unique()}), []
        for measure, rows in own.groupby("measure", sort=False):
            cells[f"By {measure}"] = (rows.verdict + ": " + rows.evidence).str.strip(": ").tolist()
            counts = rows.verdict.value_counts()
            said = (v if len(counts) == 1 else f"{v} for {n}" for v, n in counts.items())
            tallies.append(f"by {measure}, {', '.join(said)}")
        if disputed := (judged.groupby("subject").verdict.nunique() > 1).sum():
            tallies.append(f"they disagree on {disputed} of {len(cells)}")
        title = f"{claim}. {paper.CLAIMS[claim]}: {'; '.join(tallies)}"
        yield Table(f"finding-{claim}", title, cells, 3, f"The rule. {paper.RULES[claim]}")


def _after(key: str) -> str:
    match = ADAPTED.fullmatch(key)
    return f"{scores.PAPER.title}, {match['budget']} labels, {match['map']} map" if match else key


def _cell(values: pd.Series, digits: int) -> str:
    if len(values) >= FEWEST_SEEDS:
        return f"{values.mean():z.{digits}f} ± {margin(values):.{digits}f}"
    return ", ".join(f"{value:z.{digits}f}" for value in values) or ABSENT


def _score_cell(seeds: pd.DataFrame, score: Score) -> str:
    values = capped(seeds, score.key).dropna()
    if 0 < len(values) < FEWEST_SEEDS:  # No mean is taken, so nothing is capped.
        values = seeds[score.key].dropna()
    return _cell(values, score.digits) + f" (n = {len(values)})" * (0 < len(values) < len(seeds))


def _how_to_read(counts: Iterable[int]) -> tuple[str, ...]:
    mean = "A cell with ± is a mean over seeds, and half the width of its 95% interval."
    few = (
        f"With too few seeds for statistics (under {FEWEST_SEEDS}), a cell lists each seed's value."
    )
    return tuple(sorted({mean if count >= FEWEST_SEEDS else few for count in counts if count}))


def _left_out(runs: pd.DataFrame, shown: Sequence[Score]) -> Iterator[str]:
    if any(capped(runs, score.key).hasnans for score in shown):
        yield "n counts the seeds with the score, where some lack it."
    if LEAK in shown and (lacking := capped(runs, LEAK.key).isna()).any():
        not_held = (runs.verdict[lacking] == "not_held").sum()
        because = f", in {not_held} because no latent holds a factor" if not_held else ""
        yield f"The leak is missing in {lacking.sum()} of {len(runs)} cases{because}."
    if large := sum((runs[s.key] > capped(runs, s.key)).sum() for s in shown if s.key in runs):
        yield f"In means and differences, leaks are capped at {LARGEST_LEAK:g} ({large} here)."


def _tally(verdicts: pd.Series) -> str:
    counts = verdicts.value_counts()
    said = [f"{counts[word]} {word.replace('_', ' ')}" for word in VERDICTS if word in counts]
    return ", ".join(said) or ABSENT


def _result(p: float, mean: float, score: Score) -> dict[str, str]:
    result = "higher" if mean > 0 else "lower"
    if score.better:
        result = "better" if result == score.better else "worse"
    shown = "< 0.001" if p < 0.001 else f"{p:.3f}"
    return {"p": shown, "Result": result if p <= ALPHA else "not shown"}
