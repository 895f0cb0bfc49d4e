"""From labelled tables to `datasets.Dataset`s that all have the same typed columns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import ClassLabel, Dataset, DatasetInfo, Features, Image, List, NamedSplit, Value

from hateful_memes.data.columns import describe
from hateful_memes.data.label_values import Labels, read_votes
from hateful_memes.data.labelled import LabelledTable
from hateful_memes.data.origin import Origin
from hateful_memes.data.records import Record
from hateful_memes.data.rows import cell_text
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import ATTACK, PC, Task

_MEME_COLUMNS = ("id", "text", "image", "caption", "set_name")


def to_datasets(tables: Mapping[str, LabelledTable], origin: Origin, with_images: bool) -> dict[str, Dataset]:
    features = _features(list(tables.values()), with_images)
    datasets = {}
    for name, table in tables.items():
        columns = {column: _cells(table, column, feature) for column, feature in features.items()}
        info = DatasetInfo(description=describe(origin), features=features)
        datasets[name] = Dataset(pa.table(columns, schema=features.arrow_schema), info, NamedSplit(name))
    return datasets


def _features(tables: list[LabelledTable], with_images: bool) -> Features:
    records = [record for table in tables for record in table.records]
    integers = all(isinstance(record.meme.id, int) and abs(record.meme.id) < 2**63 for record in records)
    features = {"id": Value("int64" if integers else "string"), "text": Value("string")}
    if with_images:
        features["image"] = Image()
    for name in ("caption", "set_name"):
        if any(getattr(record.meme, name) is not None for record in records):
            features[name] = Value("string")
    for task in tables[0].tasks:
        if task.name in _MEME_COLUMNS:
            raise UserError(f"A task cannot be named {task.name!r}, which is part of a meme. Rename the column.")
        names = list(task.labels)
        binary = len(names) == 1
        features[task.name] = ClassLabel(names=[f"not_{names[0]}", *names]) if binary else List(ClassLabel(names=names))
    taken = {*_MEME_COLUMNS, *features, *tables[0].label_columns}
    for task in (PC, ATTACK):
        if any(read_votes(record.row, task) for record in records):
            taken |= {task.name, f"{task.name}_votes"}
            if task in tables[0].tasks:
                features[f"{task.name}_votes"] = List(List(Value("string")))
    others = (name for record in records for name in record.row.values if name not in taken)
    return Features(features | dict.fromkeys(others, Value("string")))


def _cells(table: LabelledTable, column: str, feature: Any) -> list[Any]:
    for task, labels in table.labels.items():
        if column == task.name:
            return [None] * len(table) if labels is None else [_classes(task, row) for row in labels]
        if column == f"{task.name}_votes" and isinstance(feature, List):
            return [read_votes(record.row, task) for record in table.records]
    if column == "image":
        return [_image(record) for record in table.records]
    if column in _MEME_COLUMNS:
        cells = [getattr(meme, column) for meme in table.memes]
        return cells if feature.dtype == "int64" else [cell_text(cell) for cell in cells]
    return [cell_text(record.row.values.get(column)) for record in table.records]


def _classes(task: Task, labels: Labels) -> int | list[int] | None:
    if labels is None:
        return None
    return len(labels) if len(task.labels) == 1 else [task.labels.index(label) for label in labels]


def _image(record: Record) -> dict[str, Any] | None:
    # Made absolute, a URL is only a missing file. Left as it is, `datasets` would fetch it.
    return {"bytes": None, "path": str(Path(str(record.meme.image)).absolute())} if record.meme.image else None
