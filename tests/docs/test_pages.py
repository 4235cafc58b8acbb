"""Run every snippet and command in the README and in docs/, a page at a time.

A page runs from top to bottom in this process, in a scratch folder. Each fence names its language:

    ```python                     is executed; a page's snippets share their variables
    ```sh                         each line is run; `> FILE` and a closing backslash work
    ```yaml title="study.yaml"    any fence with a title is saved under that name
    ```yaml, ```json              is parsed
    ```text, ```csv               is only shown

A table's cell in `backticks` is run too, if it is a `corrdis` command with a flag or a path.
What cannot run here is only parsed, and says why on the line before its fence or table:

    <!-- not run: it downloads 12 GB -->

`pages/NAME.py`, with `_` for `-`, may hold any of these for the page NAME.md:

    def prepare(terminal): ...    makes the reader's files; terminal.trained_run("runs/a") is cheap
    def check(terminal): ...      looks at terminal.output and terminal.variables afterwards
    REPLACE = {"max_steps=200": "max_steps=2"}    shrinks snippets and commands
    TINY = {"data.resolution": None}              changes the flags that shrink new runs
    STUDY_RUNS = 2                                is how many runs of each study are trained

To try one page: pytest tests/docs -k own-data
"""

import json
import re
import runpy
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PIECE = re.compile(
    r"(?:^ *<!-- not run: (?P<reason>[^\n]+) -->\n+)?"
    r"(?:^(?P<indent> *)```(?P<language>\w*)(?: title=\"(?P<title>[^\"]+)\")?[^\n]*\n"
    r"(?P<body>.*?)^(?P=indent)```$|(?P<table>(?:^\|[^\n]*\n)+))",
    re.MULTILINE | re.DOTALL,
)
PARSERS = {"yaml": yaml.safe_load, "json": json.loads, "text": str, "csv": str}


def name_of(page):
    return f"api-{page.stem}" if page.parent.name == "api" else page.stem


def pieces(text):
    """Each fence or table's commands, as (language, text, file name, whether to run it)."""
    for piece in PIECE.finditer(text):
        if piece["table"]:
            cells = re.findall(r"`(corrdis \w+ [^`]*(?:--|/)[^`]*)`", piece["table"])
            yield "sh", "\n".join(cells), None, not piece["reason"]
        else:
            body = re.sub(rf"(?m)^{piece['indent']}", "", piece["body"])
            yield piece["language"], body, piece["title"], not piece["reason"]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_page(page, terminal):
    own = Path(__file__).parent / "pages" / f"{name_of(page).lower().replace('-', '_')}.py"
    setup = runpy.run_path(str(own)) if own.exists() else {}
    text = page.read_text()
    for old, new in setup.get("REPLACE", {}).items():
        assert old in text, f"{own.name} replaces {old!r}, which the page no longer holds"
        text = text.replace(old, new)
    found = list(pieces(text))
    unknown = {language for language, *_ in found} - {"python", "sh", *PARSERS}
    assert not unknown, f"label each fence python, sh or one of {', '.join(PARSERS)}"

    terminal.tiny |= setup.get("TINY", {})
    terminal.study_runs = setup.get("STUDY_RUNS", terminal.study_runs)
    if "prepare" in setup:
        setup["prepare"](terminal)
    for language, body, title, runs in found:
        if title:
            Path(title).write_text(body)
        if language == "python":
            code = compile(body, f"a snippet of {page.name}", "exec")
            if runs and not title:
                exec(code, terminal.variables)
        elif language == "sh":
            for line in body.replace("\\\n", " ").splitlines():
                (terminal.run if runs else terminal.parse)(line)
        else:
            PARSERS[language](body)
    if "check" in setup:
        setup["check"](terminal)


def test_the_pieces_of_a_page_are_found():
    page = (
        '1. Save this:\n\n    ```yaml title="a.yaml"\n    a: 1\n    ```\n\n'
        "<!-- not run: it downloads -->\n```sh\ncorrdis data download dsprites\n```\n\n"
        "| To | Run |\n|---|---|\n| Train with `corrdis fit` | `corrdis fit --config weak` |\n"
    )
    assert list(pieces(page)) == [
        ("yaml", "a: 1\n", "a.yaml", True),
        ("sh", "corrdis data download dsprites\n", None, False),
        ("sh", "corrdis fit --config weak", None, True),
    ]


@pytest.mark.parametrize("line", ["corrdis report runs --plot-it", "python benchmarks/none.py"])
def test_a_command_that_is_not_run_must_still_parse(line, terminal):
    with pytest.raises(AssertionError):
        terminal.parse(line)
