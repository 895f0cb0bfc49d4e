"""Raw rows from a table file of any form."""

import json
import logging
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import charset_normalizer

from hateful_memes.data.grids import delimited_rows, excel_rows
from hateful_memes.data.json_rows import json_rows
from hateful_memes.data.rows import KNOWN_COLUMNS, Row, object_row
from hateful_memes.models.errors import UserError

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx", ".txt")

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # In order of preference.


@dataclass(frozen=True)
class Table:
    """A table file, or rows that are `made` from something else and read as though they lay at `path`."""

    path: Path
    made: Callable[[], Iterator[Row]] | None = None

    def rows(self, needed: Collection[str] = KNOWN_COLUMNS) -> Iterator[Row]:
        return self.made() if self.made else read_rows(self.path, needed)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def read_rows(path: Path, needed: Collection[str] = KNOWN_COLUMNS) -> Iterator[Row]:
    """Every row that is not empty, broken ones included. The header is the first row that names a `needed` column."""
    if not path.is_file():
        raise UserError(f"Expected a table file at {path}, but there is none. Check the path.")
    if not is_table(path):
        raise UserError(f"Expected a table ({', '.join(TABLE_SUFFIXES)}), but found {path}. Save it as one of those.")
    match path.suffix.lower():
        case ".parquet":
            return _parquet_rows(path)
        case ".xlsx":
            return excel_rows(path, needed)
    return _text_rows(path, needed)


def _encoding(path: Path) -> str:
    # Meme text is too odd for the library's measure of plausibility, so any encoding that decodes is let through.
    matches = charset_normalizer.from_path(
        path, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or str(match)[:40].count("\0") > 4:  # UTF-16 without its mark decodes, to text full of NULs.
        raise UserError(f"Expected text in UTF-8, UTF-16 or Windows-1252, but {path} is not. Save it as UTF-8.")
    if match.encoding == "cp1252":
        _warn_once(f"{path} is not UTF-8, so it is read as Windows-1252. If that is wrong, save it as UTF-8.")
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def _text_rows(path: Path, needed: Collection[str]) -> Iterator[Row]:
    with path.open(encoding=_encoding(path)) as lines:
        suffix = path.suffix.lower()
        is_json = "json" in suffix or (suffix == ".txt" and lines.read(4096).lstrip().startswith(("[", "{")))
        lines.seek(0)
        yield from (json_rows if is_json else delimited_rows)(path, lines, needed)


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
        yield object_row(f"{path}, row {number}", item)
