"""Raw rows from JSON Lines, a JSON array, CSV, TSV or Parquet."""

import csv
import json
import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from hateful_memes.data.options import column_name
from hateful_memes.models.errors import UserError

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
IMAGE_COLUMNS = ("image", "img", "file_name")
KNOWN_COLUMNS = ("id", "text", *IMAGE_COLUMNS, "caption", "label", "labels")

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # In order of preference.
_LAST_HEADER_ROW = 1000


@dataclass(frozen=True)
class Row:
    """One row, or why it cannot be read. `where` names the file and the place in it, for messages."""

    where: str
    values: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    delimited: bool = False  # CSV and TSV write a missing value, an empty string and an empty list alike.


def a_few(names: Iterable[object], shown: int = 8) -> str:
    """A list of names that is short enough for a message."""
    listed = [f"{name!s:.60}" for name in names]
    return ", ".join(listed[:shown]) + (f" and {len(listed) - shown:,} more" if len(listed) > shown else "")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def read_rows(path: Path, needed: Collection[str] = KNOWN_COLUMNS) -> Iterator[Row]:
    """Every row that is not empty, broken ones included. The header is the first row that names a `needed` column."""
    if not path.is_file():
        raise UserError(f"Expected a table file at {path}, but there is none. Check the path.")
    match path.suffix.lower():
        case ".parquet":
            return _parquet_rows(path)
        case ".csv" | ".tsv":
            return _text_rows(path, partial(_delimited_rows, needed=needed))
        case ".json" | ".jsonl" | ".ndjson":
            return _text_rows(path, _json_rows)
    raise UserError(f"Expected a table ({', '.join(TABLE_SUFFIXES)}), but found {path}. Save it in one of those forms.")


def _encoding(path: Path) -> str:
    # Meme text is too odd for the library's measure of plausibility, so any encoding that decodes is let through.
    matches = charset_normalizer.from_path(
        path, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise UserError(f"Expected text in UTF-8, UTF-16 or Windows-1252, but {path} is not. Save it as UTF-8.")
    if match.encoding == "cp1252":
        _warn_once(f"{path} is not UTF-8, so it is read as Windows-1252. If that is wrong, save it as UTF-8.")
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def _text_rows(path: Path, parse: Callable[[Path, TextIO], Iterator[Row]]) -> Iterator[Row]:
    with path.open(encoding=_encoding(path)) as lines:
        yield from parse(path, lines)


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, uses in Counter(names).items() if name and uses > 1]


def _object_row(where: str, item: object) -> Row:
    if not isinstance(item, dict):
        return Row(where, error=f'expected an object such as {{"text": "..."}}, but found {type(item).__name__}.')
    # pandas writes a missing value as NaN.
    values = {column_name(key): None if isinstance(v, float) and math.isnan(v) else v for key, v in item.items()}
    if len(values) < len(item):
        return Row(where, error=f"the column {_repeated(map(column_name, item))[0]!r} appears twice. Rename one.")
    return Row(where, values)


def _json_rows(path: Path, lines: TextIO) -> Iterator[Row]:
    is_array = lines.read(4096).lstrip().startswith("[")
    lines.seek(0)
    if is_array:
        try:
            items = json.load(lines)
        except (ValueError, RecursionError) as error:
            raise UserError(f"Expected a JSON array in {path}, but it is broken: {error}. Correct the file.") from None
        yield from (_object_row(f"{path}, row {number}", item) for number, item in enumerate(items, 1))
        return
    for number, line in enumerate(lines, 1):
        if line.strip():
            where = f"{path}, line {number}"
            try:
                yield _object_row(where, json.loads(line.strip()))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                yield Row(where, error=f"expected one JSON object on each line, but this one is broken ({cause}).")


def _find_header(lines: TextIO, delimiter: str, needed: Collection[str]) -> tuple[int, list[str]] | None:
    """The header's last line and its names, if splitting at `delimiter` gives one."""
    lines.seek(0)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in islice(reader, _LAST_HEADER_ROW):
            names = [column_name(cell) for cell in cells]
            if any(name in needed for name in names):
                return reader.line_num, names
    return None


def _delimited_rows(path: Path, lines: TextIO, needed: Collection[str]) -> Iterator[Row]:
    # At its limit, `csv` gives up within a cell and reads the rest of that cell as further rows.
    csv.field_size_limit(max(csv.field_size_limit(), min(path.stat().st_size, 2**31 - 1)))
    delimiters = "\t,;" if path.suffix.lower() == ".tsv" else ",;\t"
    headers = {delimiter: found for delimiter in delimiters if (found := _find_header(lines, delimiter, needed))}
    if not headers:
        raise UserError(
            f"Expected a header in {path} that names one of the columns {', '.join(needed)}, but no row does. "
            "Add a header, or name your columns with --text-column, --image-column and --label-column."
        )
    delimiter = min(headers, key=lambda delimiter: headers[delimiter][0])
    header_line, names = headers[delimiter]
    if repeated := _repeated(names):
        raise UserError(f"{path}, line {header_line}: the column {repeated[0]!r} appears twice. Rename one.")
    while not names[-1]:
        names.pop()

    lines.seek(0)
    for _ in range(header_line):
        lines.readline()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    advice = f"Put double quotes around a cell that holds {delimiter!r} or a quote, and double the quotes in it."
    while True:
        where = f"{path}, line {header_line + reader.line_num + 1}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield Row(where, error=f"the row cannot be parsed ({error}). {advice}")
            continue
        while cells and not cells[-1].strip():
            cells.pop()
        if len(cells) > len(names):
            yield Row(where, error=f"expected {len(names)} cells, but found {len(cells)}. {advice}")
        elif cells and [column_name(cell) for cell in cells] != names:  # Joined files repeat their header.
            given = {name: cell for name, cell in zip(names, cells, strict=False) if cell.strip()}
            yield Row(where, {name: given.get(name) for name in names if name}, delimited=True)


def parquet_metadata(path: Path, key: str) -> dict[str, Any]:
    """The JSON that a Parquet file stores under `key`. It is empty for other tables."""
    if path.suffix.lower() != ".parquet":
        return {}
    with _open_parquet(path) as file:
        return json.loads((file.schema_arrow.metadata or {}).get(key.encode(), "{}"))


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    """Damage shows on opening, or only when its page is read."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except PermissionError:
        raise
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"Expected a Parquet file, but {path} is broken ({cause}). Fetch or write it again.") from None


def _parquet_items(path: Path) -> Iterator[dict[str, Any]]:
    with _open_parquet(path) as file:
        for batch in file.iter_batches(batch_size=64):
            yield from batch.to_pylist()


def _parquet_rows(path: Path) -> Iterator[Row]:
    # `datasets` stores a class as its index, and the names in the file's metadata.
    features = parquet_metadata(path, "huggingface").get("info", {}).get("features", {})
    inner = {column: kind.get("feature", kind) for column, kind in features.items() if isinstance(kind, dict)}
    classes = {column: dict(enumerate(kind["names"])) for column, kind in inner.items() if "names" in kind}
    for number, item in enumerate(_parquet_items(path), 1):
        for column in classes.keys() & item.keys():
            names, value = classes[column], item[column]
            item[column] = [names.get(index) for index in value] if isinstance(value, list) else names.get(value)
        yield _object_row(f"{path}, row {number}", item)
