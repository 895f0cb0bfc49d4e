"""Many memes in the order to review them, as a table on the page and as CSV."""

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hateful_memes.explanations.verdict import Verdict
from hateful_memes.runtime.rendering import render

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # Some spreadsheets also take the full-width forms.


def ranked(verdicts: Iterable[Verdict], label: str | None) -> list[Verdict]:
    """Highest score first, and the failed ones last. With no `label`, each meme keeps its own."""
    chosen = [replace(verdict, label=label or verdict.label) for verdict in verdicts]
    return sorted(chosen, key=lambda verdict: 1 if verdict.error else -verdict.score)


def as_html(verdicts: Sequence[Verdict], labels: Sequence[str]) -> str:
    """The CSV travels inside the page, so the server has no file to keep or to serve."""
    table = as_csv(verdicts, labels).encode("utf-8-sig")  # Without the mark, Excel reads UTF-8 as Windows-1252.
    return render("queue.html", memes=verdicts, csv=base64.b64encode(table).decode())


def as_csv(verdicts: Iterable[Verdict], labels: Sequence[str]) -> str:
    rows: list[list] = [
        ["file", "score", "score_of", "flagged", "text", "error", *(f"score_{name}" for name in labels)]
    ]
    for verdict in verdicts:
        scores = [verdict.scores.get(name) for name in labels]
        flagged, score = ";".join(verdict.flags), verdict.scores.get(verdict.label)
        rows.append([verdict.id, score, verdict.label, flagged, verdict.text, verdict.error, *scores])
    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([map(_inert, row) for row in rows])
    return file.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
