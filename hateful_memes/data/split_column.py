"""Dividing a table by a column that says which split each row belongs to."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hateful_memes.data.options import ReadOptions, column_name
from hateful_memes.data.records import Record
from hateful_memes.data.rows import a_few, cell_text
from hateful_memes.data.split_names import in_order, split_named
from hateful_memes.models.errors import UserError
from hateful_memes.models.meme import Meme

_FLAG = re.compile(r"is_(train|val|valid|test)")  # It is refused, since it does not say what the other rows are for.
_ADVICE = 'pass --split-column "" to ignore the column'


def divide(files: Mapping[str, list[Record]], options: ReadOptions) -> tuple[dict[str, list[Record]], str | None]:
    """The splits, and the column that gave them, if any did. Only what would else be trained on is divided."""
    records = files.get("train", [])
    column = _find_column([record for record in records if not record.meme.error], options)
    if not column:
        return dict(files), None
    splits, lost = dict[str, list[Record]](), list[Record]()
    for record in records:
        value = record.row.values.get(column)
        if split := split_named(value):
            splits.setdefault(split, []).append(record)
        else:
            error = record.meme.error or (
                f"{record.row.where}: expected train, validation, dev or test in {column!r}, but found "
                f"{cell_text(value) or ''!r:.60}. Correct it, or {_ADVICE}."
            )
            lost.append(replace(record, meme=Meme(id=record.meme.id, error=error)))
    others = {name: records for name, records in files.items() if name != "train"}
    if clashes := [name for name in splits if name[:3] in {other[:3] for other in others}]:
        raise UserError(
            f"The column {column!r} puts rows of the training table in {a_few(clashes)}, which has a file of its own. "
            f"Move those rows, or {_ADVICE}."
        )
    # A row without a split may belong to any, so its error shows in each.
    return in_order({name: rows + lost for name, rows in (splits or {"train": []}).items()} | others), column


def _names_splits(uses: Counter[str]) -> bool:
    """Whether a column's few values are splits throughout, or `train` for a good part of the rows."""
    if len(uses) > 10:
        return False
    for_training = sum(count for value, count in uses.items() if split_named(value) == "train")
    return all(split_named(value) for value in uses if value) or 4 * for_training >= uses.total()


def _find_column(records: Sequence[Record], options: ReadOptions) -> str | None:
    if options.split_column is not None or not records:
        return column_name(options.split_column or "")
    if any(record.row.values.get("split") is not None for record in records):
        return "split"
    columns = [name for name in records[0].row.values if name not in ("label", "labels", *options.label_columns)]
    values = {name: Counter(str(record.row.values.get(name) or "") for record in records) for name in columns}
    found = [
        name for name in columns if len(values[name]) > 1 and (_FLAG.fullmatch(name) or _names_splits(values[name]))
    ]
    if len(found) > 1:
        raise UserError(f"Several columns name splits: {a_few(found)}. Choose one with --split-column.")
    return found[0] if found else None
