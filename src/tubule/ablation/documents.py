"""An ablation as Markdown, LaTeX and rows for a spreadsheet. Names from the user's data stay text."""

import re
from collections.abc import Iterable
from typing import Any

from tubule.ablation.comparison import ALONE, Result
from tubule.ablation.text_tables import TextTable, findings, refused_cases, tables

_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
# A bracket alone is no markup, and intervals are easier to read without backslashes.
_MARKDOWN = re.compile(r"[\\`*<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)
_ESTIMATE = ("mean", "std", "low", "high", "cases", "seeds")
_DIFFERENCE = ("mean", "low", "high", "seeds", "verdict")
_OF_ARM = ("title", "loss", "rule", "skeleton", "same_as", "seconds", "peak_memory", "baseline")


def markdown(result: Result) -> str:
    """Return the findings and the tables in GitHub's Markdown."""
    parts = ["\n".join(f"- {_as_markdown(sentence)}" for sentence in findings(result))]
    for table in tables(result):
        rule = "|" + "".join("---|" if side == "l" else "---:|" for side in _alignment(table))
        header, *rows = (f"| {' | '.join(map(_as_markdown, row))} |" for row in [table.header, *table.rows])
        parts += [f"## {table.title}", "\n".join([header, rule, *rows]), _as_markdown(table.note)]
    return "\n\n".join(parts) + "\n"


def latex(result: Result) -> str:
    r"""Return the tables as floats to `\input`, each scaled to the line if it is wider."""

    def line(cells: Iterable[str]) -> str:
        # After the \\ of the row above, a leading [ or * would be read as its option.
        return "{}" + " & ".join(map(_as_latex, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables(result):
        caption = f"{table.title}, on {result['dataset']}. {table.note}"
        lines += [
            "",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_as_latex(caption)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{_alignment(table)}}}",
            r"\toprule",
            line(table.header),
            r"\midrule",
            *map(line, table.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def records(result: Result) -> tuple[list[str], list[list[Any]]]:
    """Return a header, and a row of unrounded numbers for each arm, stage and score.

    The difference of a network alone is from its baseline, and that of a later stage from the network alone.
    """
    differences = [f"difference_{key}" for key in _DIFFERENCE]
    header = ["arm", "metric", *_ESTIMATE, *_OF_ARM, *differences, "stage", "refused"]
    return header, [
        [
            name,
            metric,
            *map(score.get, _ESTIMATE),
            *map(arm.get, _OF_ARM),
            *map(scored["differences"].get(metric, {}).get, _DIFFERENCE),
            stage,
            len(refused_cases(scored)) if "refused" in scored else None,
        ]
        for name, arm in result["arms"].items()
        for stage, scored in {ALONE: arm, **arm.get("after", {})}.items()
        for metric, score in scored["scores"].items()
    ]


def _alignment(table: TextTable) -> str:
    return ("l" * table.text_columns).ljust(len(table.header), "r")


def _as_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _BREAKS.sub(" ", text))


def _as_latex(text: str) -> str:
    return _BREAKS.sub(" ", text).translate(_LATEX)
