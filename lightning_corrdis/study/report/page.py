"""Compare a folder's runs, and write one self-contained page, `results.csv` and a paper's files."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from lightning_corrdis import __version__
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import atomic, write_text
from lightning_corrdis.study.planning import read_manifest
from lightning_corrdis.study.report import paper, scores, statistics, tables
from lightning_corrdis.study.report.grouping import by_remedy, by_section, order, seeds_of, spelled
from lightning_corrdis.study.report.plots import Chart, charts
from lightning_corrdis.study.report.runs import pairs_of, write_csv
from lightning_corrdis.study.report.scores import Score, find_score, present
from lightning_corrdis.study.report.tables import Table, latex, markdown, scores_table

_MOST_COLUMNS = 7
_MOST_PLOTTED_SECTIONS = 12
_MOST_EMBEDDED_BYTES = 30_000_000
_FIRST_FIGURES = ("leak", "adaptation", "loss", "traversals", "pair_latents", "probe")
_SIGNATURES = {
    "report.html": b'<meta name="generator" content="lightning-corrdis',
    "results.csv": b"run,finished,method,strength,sigma,seed",
}
"""What stands near the start of each of these files, whichever release wrote it."""


@dataclass
class Section:
    """All that the report says of runs that share their data and their way of scoring.

    Attributes:
        tables: The comparison, with any picks and differences.
        further: The remedies, more scores, and the published figures.
        findings: The paper's claims, judged.
        methods: The paragraph for a paper, and then each work that it cites.
    """

    title: str
    runs: pd.DataFrame
    tables: list[Table]
    further: list[Table]
    findings: list[Table]
    charts: list[Chart]
    methods: list[str]

    @property
    def notes(self) -> str:
        """What its tables' captions share."""
        return " ".join(dict.fromkeys(n for own in self.tables + self.further for n in own.notes))


def compare(
    runs: pd.DataFrame,
    root: Path,
    baseline: str | None = None,
    chosen: Sequence[str] = (),
    pick: str | None = None,
    pick_seeds: int = 2,
) -> list[Section]:
    """The report on the runs under `root`. The tests of all its sections share one correction.

    Args:
        baseline: The method from which the others' differences are taken.
        chosen: The scores to compare, in place of the usual ones.
        pick: What picks one setting for each method: "udr", or a score.
        pick_seeds: How many of the lowest seeds pick.
    """
    every = by_section(runs)
    wanted = list(dict.fromkeys(find_score(name, every.values()) for name in chosen))
    groups = {title: _score_groups(own, wanted) for title, own in every.items()}
    shown = {title: [s for some in own.values() for s in some] for title, own in groups.items()}
    picks = _picks(every, pick, pick_seeds, root) if pick else {}
    reported = every | {title: left for title, (left, _, _) in picks.items()}
    found = pd.DataFrame(columns=["section", "p"])
    if baseline:
        found = _differences(reported, baseline, shown)

    sections: list[Section] = []
    tests = int(found.p.count())
    for title, own in every.items():
        left, picked, note = picks.get(title, (own, None, ""))
        notes = tuple(filter(None, [note, _diverged(runs)]))
        main = [scores_table(*names, left, some) for names, some in groups[title].items()]
        if not (differences := found[found.section == title]).empty:
            main.append(tables.differences_table(differences, tests))
        main, further = (
            [replace(t, notes=t.notes + notes) for t in some if not t.cells.empty]
            for some in (main, _further_tables(left))
        )
        further += [table for table in tables.published_tables(own) if not table.cells.empty]
        methods = _methods(own, left, shown[title], notes, tests * differences.p.notna().any())
        findings = list(tables.findings_tables(paper.judge(own)))
        drawn = charts(own, shown[title]) if len(sections) < _MOST_PLOTTED_SECTIONS else []
        main = [picked, *main] if picked else main
        sections.append(Section(title, own, main, further, findings, drawn, methods))
    return sections


def write_report(
    runs: pd.DataFrame, root: Path, sections: Sequence[Section] | None, plots: Path | None = None
) -> list[Path]:
    """Write the report into `root`, and say where. With no `sections`, it shows that folder's run.

    The files of the page's Nth section are named `N-NAME`. Its plots also go into `plots`, as PNG.
    """
    for name, signature in _SIGNATURES.items():
        with suppress(FileNotFoundError), (root / name).open("rb") as file:
            if signature not in file.read(1000):
                raise CorrdisError(
                    f"{root / name} is not from an earlier report: rename or move it"
                )
    images, export = {}, dict[str, bytes]()
    for index, section in enumerate(sections or (), 1):
        export |= {f"{index}-{name}": text.encode() for name, text in _texts(section)}
        for chart in section.charts:
            files = chart.files("svg", "pdf", *["png"] * bool(plots))
            images[index, chart.name] = files["svg"]
            export[f"{index}-{chart.name}.pdf"] = files["pdf"]
            if plots:
                _write(plots / f"{index}-{chart.name}.png", files["png"])
    scored = runs[runs.record.notna()] if sections is not None else runs.loc[["."]]
    page = _template("page.html.jinja").render(
        title=read_manifest(root).get("name") or root.resolve().name,
        runs=runs,
        sections=sections,
        remedies=list(_own_remedies(scored)) if sections is None else [],
        images=images,
        gallery=list(_gallery(root, scored)),
    )
    write_csv(root / "results.csv", runs)
    write_text(root / "report.html", page)
    if export:
        _replace_files(root / "export", export)
    return [root / name for name in (*_SIGNATURES, *["export"] * bool(export))]


def _score_groups(runs: pd.DataFrame, wanted: list[Score]) -> dict[tuple[str, str], list[Score]]:
    """The scores of each main table, by its name and title."""
    groups = {
        ("pair", "The correlated pair"): scores.of_the_pair(runs),
        ("model", "The whole model"): [*scores.OF_THE_MODEL, scores.CONDITIONAL],
    }
    if wanted:
        groups = {("scores", "Scores"): wanted}
    return {names: held for names, own in groups.items() if (held := present(own, runs))}


def _picks(
    sections: Mapping[str, pd.DataFrame], name: str, count: int, root: Path
) -> dict[str, tuple[pd.DataFrame, Table, str]]:
    """Where there is a pick: the runs that it leaves, its table, and the note on every result."""
    by = statistics.UDR if name.casefold() == "udr" else find_score(name, sections.values())
    if by.better is None:
        raise CorrdisError(
            f"it is not known whether more of {name!r} is better: --pick udr, leak, dci or elbo"
        )
    if count < (fewest := 2 if by == statistics.UDR else 1):
        raise CorrdisError(f"{by.title} cannot pick on so few seeds: give --pick-seeds {fewest}")
    picks = {}
    for title, runs in sections.items():
        if picked := statistics.pick_settings(runs, by, count, root):
            left, settings, seeds = picked
            used = f"seed{'s' * (count > 1)} {', '.join(map(str, seeds))}"
            note = (
                f"Each method's setting was picked at each σ by the {by.better} mean of "
                f"{by.title} on {used}, and only other seeds are reported."
            )
            picks[title] = left, tables.picks_table(settings, by, used), note
    if not picks:
        raise CorrdisError("no method has two settings to pick from: leave out --pick")
    return picks


def _differences(
    sections: Mapping[str, pd.DataFrame], baseline: str, shown: Mapping[str, list[Score]]
) -> pd.DataFrame:
    found = pd.DataFrame(
        {"section": title} | row
        for title, runs in sections.items()
        for row in statistics.differences(runs, baseline, shown[title])
    )
    if found.empty:
        labels = list(dict.fromkeys(label for runs in sections.values() for label in runs.label))
        raise CorrdisError(
            f"--baseline {baseline!r} names no runs that share their data and σ with another "
            f"method's: give a method or one of its settings (there are: {'; '.join(labels[:12])})"
        )
    return found.assign(p=statistics.corrected_p(found["values"]))


def _diverged(runs: pd.DataFrame) -> str:
    """Leaving them out in silence would flatter an unstable method."""
    if "diverged" not in runs:
        return ""
    own = runs[runs.diverged.notna() & ~runs.replaced.astype(bool)]
    names = pd.Series(
        f"{r.method} ({r.strength})".removesuffix(" (None)") for r in own.itertuples()
    )
    listed = ", ".join(f"{count} of {name}" for name, count in names.value_counts().items())
    return listed and f"Runs that diverged are in no mean; the whole study has {listed}."


def _further_tables(runs: pd.DataFrame) -> Iterator[Table]:
    if runs.empty:
        return
    yield _remedies_table(runs)
    accuracies = scores.of_each_factor(runs, "independent/accuracy", "Accuracy")
    more = present([*scores.FURTHER, *accuracies], runs)
    for part, start in enumerate(range(0, len(more), _MOST_COLUMNS), 1):
        some = more[start : start + _MOST_COLUMNS]
        yield scores_table(f"more-{part}", f"More scores, part {part}", runs, some)


def _remedies_table(runs: pd.DataFrame) -> Table:
    rows = by_remedy(runs)
    shown = present(scores.of_the_pair(runs), rows[rows.budget > 0])
    return scores_table("adaptation", "Before and after each remedy", rows, shown)


def _own_remedies(run: pd.DataFrame) -> Iterator[Table]:
    """That table for one run, if it is finished and was adapted."""
    for table in map(_remedies_table, by_section(run).values()):
        if not table.cells.empty:
            cells = table.cells.drop(columns=["σ", "Method", "Seeds"])
            yield replace(table, cells=cells, left=table.left - 2)


def _methods(
    runs: pd.DataFrame, reported: pd.DataFrame, shown: list[Score], notes: Sequence[str], tests: int
) -> list[str]:
    seeds = sorted(set(seeds_of(reported).size()))
    values = {"shown": shown, "notes": notes, "tests": tests, "seeds": seeds}
    text: Any = _template("methods.txt.jinja").make_module(
        values | {"runs": runs, "pairs": pairs_of(runs.iloc[0])}
    )
    return [" ".join(text.paragraph.split()), *text.references.splitlines()]


def _texts(section: Section) -> Iterator[tuple[str, str]]:
    for table in section.tables + section.further:
        yield f"{table.name}.md", table.as_markdown()
        yield f"{table.name}.tex", table.as_latex()
    for suffix, escape in ("md", markdown), ("tex", latex):
        yield f"methods.{suffix}", "\n\n".join(map(escape, section.methods)) + "\n"


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def _replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write these files, and remove only those that an earlier report wrote and this one lacks."""
    written, earlier = folder / ".written.json", set()
    with suppress(FileNotFoundError, ValueError):
        earlier = set(json.loads(written.read_bytes()))
    for name, content in files.items():
        _write(folder / name, content)
    for path in folder.iterdir():
        if path.name in earlier and path.name not in files:
            path.unlink()
    write_text(written, json.dumps(sorted(files)))


def _gallery(root: Path, runs: pd.DataFrame) -> Iterator[tuple[pd.Series, dict[str, bytes | None]]]:
    """Each run's figures, the evidence first: their bytes while the page has room."""

    def place(path: Path) -> tuple[int, str]:
        leads = (i for i, word in enumerate(_FIRST_FIGURES) if path.stem.startswith(word))
        return next(leads, len(_FIRST_FIGURES)), path.name

    room = _MOST_EMBEDDED_BYTES
    for name, run in sorted(runs.iterrows(), key=lambda row: order(row[1].seed)):
        paths = sorted(filter(Path.is_file, (root / name).glob("figures/[!.]*.png")), key=place)
        room -= sum(path.stat().st_size for path in paths)
        yield run.dropna(), {path.name: path.read_bytes() if room >= 0 else None for path in paths}


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lightning_corrdis.study.report", "."),
        autoescape=".html" in name,
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
    )
    environment.globals.update(version=__version__, paper=paper, statistics=statistics)
    environment.filters.update(
        base64=lambda data: base64.b64encode(data).decode(),
        spelled=spelled,
        distinct=lambda values: sorted(set(map(spelled, values)) - {"none"}, key=order),
    )
    return environment.get_template(name)
