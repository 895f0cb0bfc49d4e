"""A `datasets.Dataset` or `DatasetDict` as DATA."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from datasets import Dataset

from hateful_memes.data.columns import class_columns, export_notes, is_loaded, labels_of, origin_of
from hateful_memes.data.rows import Row, object_row
from hateful_memes.data.sources import Source
from hateful_memes.data.tables import Table
from hateful_memes.models.errors import UserError


def dataset_source(data: object) -> Source:
    """It is read as a table in the working folder would be. Its `ClassLabel` columns are its tasks."""
    splits: Mapping[str, Any] = data if isinstance(data, Mapping) else {"train": data}
    if not all(isinstance(split, Dataset) for split in splits.values()) or not any(map(len, splits.values())):
        raise UserError(
            f"Expected a path, or a `datasets.Dataset` or `DatasetDict` with rows, but found {type(data).__name__}. "
            "`Dataset.from_list` and `Dataset.from_pandas` make one."
        )
    tables = {
        str(name): [Table(Path(str(name)), partial(_rows, split, name))] for name, split in splits.items() if len(split)
    }
    first = next(iter(splits.values()))
    notes = export_notes(first) if is_loaded(first) else {"tasks": export_notes(first)["tasks"]}
    return Source(origin_of(first).name, Path(), tables, notes=notes)


def _rows(dataset: Dataset, name: str) -> Iterator[Row]:
    labels, classes = labels_of(dataset), class_columns(dataset)
    items = (item for batch in dataset.with_format("arrow").iter(64) for item in batch.to_pylist())
    for index, item in enumerate(items):
        values = {column: value for column, value in item.items() if column not in classes}
        for task, rows in labels.items():
            values[task.name] = None if rows is None or (row := rows[index]) is None else list(row)
        yield object_row(f"The split {name!r}, row {index + 1}", values)
