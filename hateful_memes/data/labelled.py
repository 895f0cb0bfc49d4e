"""Tables of memes with their labels. Nothing here imports torch or `datasets`, which take seconds."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hateful_memes.data import woah
from hateful_memes.data.ids import canonical_id
from hateful_memes.data.image_files import store
from hateful_memes.data.label_values import Labels, gold_matrix, read_labels
from hateful_memes.data.options import ReadOptions
from hateful_memes.data.origin import Origin
from hateful_memes.data.records import MemeReader, PathName, Record
from hateful_memes.data.sources import Source
from hateful_memes.data.tables import parquet_metadata
from hateful_memes.data.tasks import find_tasks
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, Task, tasks_from_json
from hateful_memes.models.meme import Meme

log = logging.getLogger(__name__)

EXPORT_KEY = "hateful_memes"  # An exported Parquet file keeps its tasks and origin under this metadata key.


@dataclass(frozen=True)
class LabelledTable:
    """Memes and, for each task, their labels: None where no row is labelled for it."""

    name: str
    records: list[Record]
    labels: dict[Task, list[Labels] | None]
    label_columns: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.records)

    @property
    def memes(self) -> list[Meme]:
        return [record.meme for record in self.records]

    @property
    def tasks(self) -> list[Task]:
        return list(self.labels)

    @property
    def is_labelled(self) -> bool:
        return any(row is not None for rows in self.labels.values() for row in rows or ())

    def gold(self, tasks: Sequence[Task]) -> np.ndarray:
        """Float32 `[memes, labels]`, with columns as `task_columns(tasks)`: 0, 1, or NaN where not labelled."""
        return gold_matrix(self.labels, tasks, self.name)

    def select(self, indices: Sequence[int]) -> "LabelledTable":
        labels = {task: rows and [rows[index] for index in indices] for task, rows in self.labels.items()}
        return replace(self, records=[self.records[index] for index in indices], labels=labels)

    def without_images(self) -> "LabelledTable":
        return replace(self, records=[replace(row, meme=replace(row.meme, image=None)) for row in self.records])

    def repeats(self) -> dict[int, str | None]:
        """The rows whose id an earlier row has: None if the two are the same meme, or else how they differ."""
        seen: dict[str, list[int]] = {}
        repeats: dict[int, str | None] = {}
        for index, record in enumerate(self.records):
            earlier = seen.setdefault(canonical_id(record.meme.id), [])
            for first in earlier:
                other, differences = self.records[first], self._differences(first, index)
                if not differences:
                    repeats[index] = None
                elif other.meme.id == record.meme.id or int in (type(other.meme.id), type(record.meme.id)):
                    # Otherwise they are strings such as "7" and "007", which may well be two memes.
                    what = f"The id {record.meme.id!r} is used twice, with other {' and '.join(differences)}"
                    repeats.setdefault(index, f"{what}: {other.row.where} and {record.row.where}.")
            if index not in repeats:
                earlier.append(index)
        return repeats

    def _differences(self, first: int, second: int) -> list[str]:
        one, other = self.records[first].meme, self.records[second].meme
        differs = {
            "text": one.text != other.text,
            "image": one.image != other.image,
            "labels": any(rows and rows[first] != rows[second] for rows in self.labels.values()),
        }
        return [name for name in differs if differs[name]]

    def without_repeats(self, strict: bool = True) -> "LabelledTable":
        """Keep the first row of each id. If `strict`, one id on two different memes is an error."""
        repeats = self.repeats()
        if strict and (conflict := next(filter(None, repeats.values()), None)):
            raise UserError(f"{conflict} Remove one or change its id.")
        return self.select([index for index in range(len(self)) if index not in repeats])


def read_splits(source: Source, options: ReadOptions, *, needs_content: bool = True) -> dict[str, LabelledTable]:
    """Every row of a source's splits, repeats included."""
    reader, captions = MemeReader(options), options.captions
    pooled = options.split != "official"  # All but the test files are then for training.
    splits: dict[str, list[Record]] = {}
    for name, paths in source.tables.items():
        records = splits[name] = []
        for path in paths:
            for record in reader.read(path, source, needs_content=needs_content):
                records.append(_settled(record, len(records) + 1))
        if not records:
            raise UserError(f"Expected memes in {paths[0]}, but it has no rows. Add some, or leave the file out.")
    if captions and all(record.meme.caption is None for records in splits.values() for record in records):
        raise UserError(f"No id in {captions} is the id of a meme in {source.name}. Check that they belong together.")

    rows = {name: [record.row for record in records] for name, records in splits.items()}
    training = [name for name in rows if name == "train" or (pooled and not name.startswith("test"))] or list(rows)
    found = find_tasks(
        [row for name in training for row in rows[name]],
        dict.fromkeys(column for name in rows for row in rows[name] for column in row.values),
        options,
        declared=tasks_from_json(_export_metadata(source).get("tasks", [])),
    )
    used = frozenset(column for columns in found.values() for column in columns)
    return {
        name: LabelledTable(
            source.tables[name][0].name,
            records,
            {task: read_labels(rows[name], task, columns, options.empty_labels) for task, columns in found.items()},
            used,
        )
        for name, records in splits.items()
    }


def _settled(record: Record, number: int) -> Record:
    """Raise a bad row's error, move an embedded image to disk, and count rows on across a split's files."""
    meme = record.meme
    if meme.error:
        raise UserError(meme.error)
    if isinstance(meme.image, bytes):
        meme = replace(meme, image=store(meme.image))
    if record.numbered:
        meme = replace(meme, id=number)
    return record if meme is record.meme else replace(record, meme=meme)


def _export_metadata(source: Source) -> dict:
    """What `data export` noted about the data. It is empty for any other source."""
    return parquet_metadata(next(iter(source.tables.values()))[0], EXPORT_KEY)


def describe_source(source: Source, files: Mapping[str, LabelledTable]) -> Origin:
    """The name and label version of the data. An export remembers those of the data it was made from."""
    if stored := _export_metadata(source).get("origin"):
        cleared = {"text_column": None, "image_column": None, "label_columns": (), "empty_label": None}
        return Origin.from_json(stored | cleared | {"name": source.name})
    version = None
    if train := files.get("train"):
        version = woah.label_version(len(train), _count_hateful(train))
    has_ids = not any(record.numbered for table in files.values() for record in table.records)
    return Origin(source.name, label_version=version, is_woah=version == woah.WOAH_VERSION, has_ids=has_ids)


def _count_hateful(table: LabelledTable) -> int:
    """It does not matter whether `hate` is among the tasks that were asked for."""
    if labels := table.labels.get(HATE):
        return sum(map(bool, labels))
    return sum(record.row.values.get("gold_hate") == ["hateful"] for record in table.records)


def drop_repeats(table: LabelledTable) -> LabelledTable:
    unique = table.without_repeats()
    if len(unique) < len(table):
        log.info("%s: dropped %d repeated rows.", table.name, len(table) - len(unique))
    return unique


def table_source(path: PathName) -> Source:
    file = Path(path).expanduser()
    return Source(file.name, file.parent, {"train": [file]})


def read_labelled(path: PathName, **options: Any) -> LabelledTable:
    """One whole table, unsplit, with repeated rows counted once. Ids and labels are enough: it needs no texts."""
    return drop_repeats(read_splits(table_source(path), ReadOptions(**options), needs_content=False)["train"])
