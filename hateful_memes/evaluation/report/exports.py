"""The report's tables for a paper, as LaTeX, and for further analysis, as CSV."""

import csv
import io
from collections.abc import Sequence

from hateful_memes.evaluation.report.blocks import Cell, Place, Table
from hateful_memes.runtime.spreadsheet import safe_cell

PlacedTable = tuple[Place | None, Table]
"""A table after its place. One without has a place for each column."""

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # After a row's end, these would be its arguments.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_LATEX_TABLE = r"""
\begin{table}
\centering
\caption{%s}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\begin{tabular}{%s}
\toprule
%s \\
\midrule
%s \\
\bottomrule
\end{tabular}}
\end{table}
"""


def to_latex(tables: Sequence[PlacedTable]) -> str:
    text = "% These tables need \\usepackage{booktabs, graphicx}.\n"
    for place, table in tables:
        where = f"Task {place.task} on {place.data}, {place.split}. " if place else ""
        text += _LATEX_TABLE % (
            _escape(f"{where}{table.caption}."),
            "".join("r" if cell.number else "l" for cell in table.rows[0]),
            " & ".join(map(_escape, table.header)),
            " \\\\\n".join(" & ".join(map(_latex_cell, row)) for row in table.rows),
        )
    return text


def to_csv(tables: Sequence[PlacedTable]) -> str:
    """A line for each cell, with its figures as numbers. A cell's words are in `note`."""
    text = io.StringIO()
    lines = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    lines.writerow([*Place._fields, "table", "row", "column", "value", "seed_sd", "split_sd", "low", "high", "note"])
    for place, table in tables:
        for name, *cells in table.rows:
            places = [place] * len(cells) if place else table.places
            for own, column, cell in zip(places, table.header[1:], cells, strict=True):
                names = map(safe_cell, (*own, table.caption, name.text, column))
                words = [cell.text if cell.value is None else "", "" if cell.interval else cell.detail, cell.note]
                figures = [cell.value, cell.seed_sd, cell.split_sd, *(cell.interval or (None, None))]
                if cell.text:
                    lines.writerow([*names, *figures, safe_cell(", ".join(filter(None, words)))])
    return text.getvalue()


def _latex_cell(cell: Cell) -> str:
    text = f"\\textbf{{{_escape(cell.text)}}}" if cell.strong else _escape(cell.text)
    return f"{text} {{\\scriptsize ({_escape('; '.join(cell.small_print))})}}" if cell.small_print else text


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)
