"""Rows from tables with a header: CSV, TSV and Excel."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from hateful_memes.data.options import column_name
from hateful_memes.data.rows import NUL_BYTE, Row, a_few, repeated
from hateful_memes.data.split_names import split_in
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.spreadsheet import cell_text

_LAST_HEADER_ROW = 1000
_LIKELY_COLUMN = re.compile(r"(\w+[ _])?(image|img|file|path|text|transcript|tweet|hate)[ _]?\w*")
_WELL_QUOTED = re.compile(r' *"([^"]|"")*"|[^"]*')


def _find_header(grid: Iterable[Sequence[Any]], needed: Collection[str]) -> tuple[int, list[str]] | None:
    """The number and the names of the first row that names a needed column. Or else the top row, if it looks right.

    A title is narrower than the header below it. Under a top row that is as wide, a cell such as `text` is a value.
    """
    likely, top = None, list[str]()
    with suppress(csv.Error):
        for number, cells in enumerate(islice(grid, _LAST_HEADER_ROW), 1):
            names = ["" if cell is None else column_name(cell) for cell in cells]
            if any(name in needed for name in names):
                is_value = sum(map(bool, top)) > 1 and len(_trimmed(top)) >= len(_trimmed(names))
                return (1, top) if is_value and not set(names) <= {"", *needed} else (number, names)
            if number == 1 and len(names) > 1 and all(re.fullmatch(r"|[^\W\d][\w :-]*", name) for name in names):
                top = names
                if any(map(_LIKELY_COLUMN.fullmatch, names)):
                    likely = _LAST_HEADER_ROW + 1, names  # It loses to a sure header at another delimiter.
    return likely


def _no_header(path: Path, needed: Collection[str]) -> UserError:
    return UserError(
        f"Expected a header in {path} that names one of the columns {', '.join(needed)}, but no row does. "
        "Add a header, or name your columns with --text-column, --image-column and --label-column."
    )


def _after_header(grid: Iterator[Any], header: tuple[int, list[str]], where: str) -> list[str]:
    """The header's names, once `grid` has been read up to the row below it."""
    number, names = header
    number = 1 if number > _LAST_HEADER_ROW else number
    deque(islice(grid, number), maxlen=0)
    if twice := repeated(names):
        raise UserError(f"{where} {number}: the column {twice[0]!r} appears twice. Rename one.")
    return _trimmed(names)


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _trimmed(cells: Sequence[Any]) -> list[Any]:
    kept = list(cells)
    while kept and _is_blank(kept[-1]):
        kept.pop()
    return kept


def _row(where: str, names: list[str], cells: Sequence[Any]) -> Row | None:
    cells = _trimmed(cells)
    if not cells or [column_name(cell) for cell in cells] == names:  # Joined files repeat their header.
        return None
    given = {name: cell for name, cell in zip(names, cells, strict=False) if not _is_blank(cell)}
    return Row(where, {name: given.get(name) for name in names if name}, delimited=True)


def delimited_rows(path: Path, lines: TextIO, needed: Collection[str]) -> Iterator[Row]:
    # At its limit, `csv` gives up within a cell and reads the rest of that cell as further rows.
    csv.field_size_limit(max(csv.field_size_limit(), min(path.stat().st_size, 2**31 - 1)))

    def from_the_top(delimiter: str) -> Any:
        lines.seek(0)
        return csv.reader(iter(lines.readline, ""), delimiter=delimiter, skipinitialspace=True)

    delimiters = ",;\t" if path.suffix.lower() == ".csv" else "\t,;"
    headers = {mark: found for mark in delimiters if (found := _find_header(from_the_top(mark), needed))}
    if not headers:
        raise _no_header(path, needed)
    delimiter = min(headers, key=lambda delimiter: headers[delimiter][0])
    top = from_the_top(delimiter)
    names = _after_header(top, headers[delimiter], f"{path}, line")
    below = lines.tell()
    is_plain = delimiter == "\t" and _is_plain_tsv(lines, len(names))
    lines.seek(below)
    is_our_output = any(name.startswith("pred_") for name in names)

    advice = f"Put double quotes around a cell that holds {delimiter!r} or a quote, and double the quotes in it."
    for number, cells, problem in _records(enumerate(lines, top.line_num + 1), delimiter, len(names), is_plain):
        where = f"{path}, line {number}"
        if not problem and (count := len(_trimmed(cells))) > len(names):
            problem = f"expected {len(names)} cells, but found {count}"
        error = NUL_BYTE if any("\0" in cell for cell in cells) else problem and f"{problem}. {advice}"
        if error:
            yield Row(where, {"id": cells[0].replace("\0", "")} if names[0] == "id" else {}, error)
        elif row := _row(where, names, list(map(cell_text, cells)) if is_our_output else cells):
            yield replace(row, cut_off=tuple(names[len(cells) :])) if len(cells) < len(names) else row


def _is_plain_tsv(lines: Iterable[str], width: int) -> bool:
    """Whether each line is a whole row, and some quote does not enclose a whole cell."""
    has_stray_quote = False
    for line in filter(str.strip, lines):
        cells = line.rstrip("\n").split("\t")
        if not len(_trimmed(cells)) <= width <= len(cells):
            return False
        has_stray_quote = has_stray_quote or ('"' in line and not all(map(_WELL_QUOTED.fullmatch, cells)))
    return has_stray_quote and width > 1


def _records(
    lines: Iterator[tuple[int, str]], delimiter: str, width: int, is_plain: bool
) -> Iterator[tuple[int, list[str], str | None]]:
    """Each record's line, its cells and what is wrong with it. A quote that is left open spoils only its own line."""
    again, taken = deque[tuple[int, str]](), list[tuple[int, str]]()

    def next_line() -> str:
        taken.append(again.popleft() if again else next(lines, (0, "")))
        return taken[-1][1]

    quoting: Any = csv.QUOTE_NONE if is_plain else csv.QUOTE_MINIMAL
    while True:
        taken.clear()
        reader = csv.reader(
            iter(next_line, ""), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )
        try:
            cells, problem = next(reader), None
            if _swallows_rows([line for _, line in taken], delimiter, width):
                problem = "a quote is left open, and would take in the rows below"
        except StopIteration:
            return
        except csv.Error as error:
            problem = f"the row cannot be parsed ({error})"
        if problem:
            again.extendleft(reversed(taken[1:]))
            cells = taken[0][1].rstrip("\n").split(delimiter)
        yield taken[0][0], cells, None if delimiter == "\t" else problem  # Between tabs, a quote can be plain text.


def _swallows_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a record is really several rows, between two stray quotes. In prose, a space follows a comma."""
    if len(lines) == 1 or width == 1:
        return False
    separator = re.compile("\t" if delimiter == "\t" else f"{delimiter}(?! )")
    return all(len(separator.findall(line)) == width - 1 for line in lines if line.strip())


def excel_rows(path: Path, needed: Collection[str]) -> Iterator[Row]:
    """The rows of the sheet that holds memes. Several such sheets must be named for splits."""
    from openpyxl import load_workbook

    try:
        with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
            grids = {sheet.title: _cells_of(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
    except PermissionError:
        raise
    except Exception as error:  # Damage shows as an error of zipfile, of the XML parser or of openpyxl.
        raise UserError(
            f"Expected an Excel workbook, but {path} is broken or encrypted ({error}). Save it again."
        ) from None
    headers = {title: found for title, grid in grids.items() if (found := _find_header(grid, needed))}
    if not headers:
        raise _no_header(path, needed)
    if len(headers) > 1 and not all(map(split_in, headers)):
        raise UserError(
            f"Expected one sheet of memes in {path}, but found {a_few(headers)}. "
            "Hide the others, or name each for its split: train, validation or test."
        )
    for title, header in headers.items():
        where, grid = f"{path}, sheet {title!r}, row", enumerate(grids[title], 1)
        names = _after_header(grid, header, where)
        for number, cells in grid:
            if row := _row(f"{where} {number}", names, cells[: len(names)]):
                yield replace(row, values={"split": split_in(title)} | row.values) if len(headers) > 1 else row


def _cells_of(sheet: Any) -> list[list[Any]]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs state a size that is too small.
    return [[unescape(cell) if isinstance(cell, str) else cell for cell in cells] for cells in sheet.values]
