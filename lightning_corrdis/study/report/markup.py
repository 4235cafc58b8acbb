"""A table of text, and how it and a paragraph are spelled in Markdown and in LaTeX."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_MATH = {"σ": r"\sigma", "β": r"\beta", "±": r"\pm", "↑": r"\uparrow", "↓": r"\downarrow"}
_MATH |= {"∞": r"\infty", "<": "<", ">": ">", "|": "|"}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {character: f"${command}$" for character, command in _MATH.items()}
)


def latex(text: str) -> str:
    r"""Text that LaTeX prints as it is.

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
class ResultTable:
    """Rows of plain text. They fall into groups by their first cell.

    Attributes:
        name: Names its files.
        labels: How many columns, from the left, hold names and not numbers.
    """

    name: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 2

    def as_text(self) -> str:
        """For a terminal."""
        return "\n".join([self.title, *("  ".join(row).rstrip() for row in self._padded(str))])

    def as_markdown(self) -> str:
        """A pipe table under its caption."""
        header, *rows = self._padded(markdown)
        rule = [
            "-" * max(len(cell) - 1, 2) + ("-" if index < self.labels else ":")
            for index, cell in enumerate(header)
        ]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        return "\n".join([f"**{markdown(self.title)}.** {markdown(self.caption)}\n", *lines, ""])

    def as_latex(self) -> str:
        """A float that needs booktabs and graphicx, and shrinks if it is wider than the text."""
        header, *rows = (f"{' & '.join(row)} \\\\" for row in self._padded(latex))
        body = []
        for index, line in enumerate(rows):
            starts_group = index and self.rows[index][0] != self.rows[index - 1][0]
            body += [r"\addlinespace", line] if starts_group else [line]
        alignment = "l" * self.labels + "r" * (len(self.header) - self.labels)
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table*}",
            r"\centering\small",
            rf"\caption{{{latex(self.title)}. {latex(self.caption)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
        return "\n".join([*lines, ""])

    def _padded(self, escape: Callable[[str], str]) -> list[list[str]]:
        rows = [list(map(escape, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [
            [
                cell.ljust(width) if index < self.labels else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            ]
            for row in rows
        ]
