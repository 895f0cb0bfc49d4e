"""One row of a table, in whichever form the table came."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hateful_memes.data.options import column_name
from hateful_memes.models.meme import whole_characters

IMAGE_COLUMNS = ("image", "img", "file_name")
KNOWN_COLUMNS = ("id", "text", *IMAGE_COLUMNS, "caption", "label", "labels")
NUL_BYTE = "the row holds a NUL byte, which is no text and often a sign of damage. Remove it."


@dataclass(frozen=True)
class Row:
    """One row, or why it cannot be read. `where` names the file and the place in it, for messages."""

    where: str
    values: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    delimited: bool = False  # CSV, TSV and Excel write a missing value, an empty string and an empty list alike.
    cut_off: tuple[str, ...] = ()  # The columns that a short line does not reach.


def object_row(where: str, item: object) -> Row:
    if not isinstance(item, dict):
        return Row(where, error=f'expected an object such as {{"text": "..."}}, but found {type(item).__name__}.')
    # pandas writes a missing value as NaN.
    values = {column_name(key): None if isinstance(v, float) and math.isnan(v) else v for key, v in item.items()}
    if len(values) < len(item):
        return Row(where, error=f"the column {repeated(map(column_name, item))[0]!r} appears twice. Rename one.")
    return Row(where, values)


def cell_text(value: Any) -> str | None:
    """Any cell as a string. A list is joined with `;`."""
    if isinstance(value, list):
        return ";".join(cell_text(item) or "" for item in value)
    if isinstance(value, str):
        return whole_characters(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool | dict):
        return json.dumps(value, default=lambda _: None)
    return None if value is None else str(value)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, uses in Counter(names).items() if name and uses > 1]


def a_few(names: Iterable[object], shown: int = 8) -> str:
    """A list of names that is short enough for a message."""
    listed = [f"{name!s:.60}" for name in names]
    return ", ".join(listed[:shown]) + (f" and {len(listed) - shown:,} more" if len(listed) > shown else "")
