"""A file of predictions in JSON lines, written again as CSV or Parquet. Neither holds all rows in memory."""

import csv
import json
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hateful_memes.evaluation.submission import PREFIX
from hateful_memes.models.labels import HATE
from hateful_memes.runtime.spreadsheet import safe_cell

ROWS_PER_GROUP = 10_000
EXACT_IN_A_SPREADSHEET = 10**15
CHALLENGE_COLUMNS = ["id", "proba", "label"]

_HATEFUL = f"{PREFIX}{HATE.name}.{HATE.labels[0]}"

TableWriter = Callable[[Path, Path], None]


def write_csv(lines: Path, path: Path) -> None:
    """A nested field has a column for each part, such as `pred_hate.hateful`, and a list is joined by semicolons."""
    columns = _schema(lines).empty_table().flatten().column_names
    if _HATEFUL in columns:
        columns[:1] = CHALLENGE_COLUMNS
    # Excel needs the byte-order mark, and quotes keep a cell whole where a semicolon is taken to end it.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows(map(_cell, map(row.get, columns)) for row in map(_flat, _rows(lines)))


def write_challenge(lines: Path, path: Path) -> None:
    """Just what the Hateful Memes challenge takes. Its ids, such as 05429, are written as they are."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(CHALLENGE_COLUMNS) + "\n")
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        for row in map(_flat, _rows(lines)):
            id = row["id"] if str(row["id"]).isdecimal() else _cell(row["id"])
            writer.writerow([id, row.get("proba"), row.get("label")])


def write_parquet(lines: Path, path: Path) -> None:
    schema, rows = _schema(lines), _rows(lines)
    if schema.field("id").type == pa.string():
        rows = (row | {"id": None if row["id"] is None else str(row["id"])} for row in rows)
    with pq.ParquetWriter(path, schema) as writer:
        while group := list(islice(rows, ROWS_PER_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))


TABLE_WRITERS: dict[str, TableWriter] = {".csv": write_csv, ".parquet": write_parquet}


def _rows(lines: Path) -> Iterator[dict[str, Any]]:
    """A file's name need not be valid UTF-8, which both formats demand. Such bytes are written as escapes."""
    with lines.open("rb") as file:
        for row in map(json.loads, file):
            texts = {name: text for name, text in row.items() if isinstance(text, str)}
            yield row | {name: text.encode(errors="backslashreplace").decode() for name, text in texts.items()}


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    nested = {name: parts for name, parts in row.items() if isinstance(parts, dict)}
    flat = row | {f"{name}.{key}": part for name, parts in nested.items() for key, part in parts.items()}
    if _HATEFUL in flat:
        flat |= {"proba": flat[_HATEFUL], "label": int(HATE.labels[0] in row["labels"][HATE.name])}
    return flat


def _schema(lines: Path) -> pa.Schema:
    """Every field that a row can have. Ids are numbers only if all of them are."""
    scored = next((row for row in _rows(lines) if "error" not in row), {})
    numbered = all(isinstance(row["id"], int) and abs(row["id"]) < 2**63 for row in _rows(lines))
    fields = {"id": pa.int64() if numbered else pa.string(), "set_name": pa.string()}
    fields |= {name: pa.struct(dict.fromkeys(scored[name], pa.float64())) for name in scored if name.startswith(PREFIX)}
    if scored:
        fields["labels"] = pa.struct(dict.fromkeys(scored["labels"], pa.list_(pa.string())))
    fields |= {"text": pa.string(), "unread": pa.bool_()} | dict.fromkeys(("match", "caption", "error"), pa.string())
    return pa.schema(fields)


def _cell(value: Any) -> Any:
    if value is True:
        return "true"
    if isinstance(value, list):
        value = ";".join(value)
    if isinstance(value, int) and abs(value) >= EXACT_IN_A_SPREADSHEET:
        value = str(value)
    return safe_cell(value) if isinstance(value, str) else value
