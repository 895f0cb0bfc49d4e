"""Tables of memes with their labels. Nothing here imports torch or `datasets`, which take seconds."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hateful_memes.data import woah
from hateful_memes.data.ids import canonical_id
from hateful_memes.data.image_files import is_present, store
from hateful_memes.data.label_values import Labels, gold_matrix, read_labels
from hateful_memes.data.options import COLUMN_OPTIONS, PathName, ReadOptions
from hateful_memes.data.origin import Origin
from hateful_memes.data.records import MemeReader, Record
from hateful_memes.data.roles import Roles
from hateful_memes.data.rows import Row, a_few
from hateful_memes.data.sources import Source, table_source
from hateful_memes.data.split_column import divide
from hateful_memes.data.tasks import find_tasks
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, Task, tasks_from_json
from hateful_memes.models.meme import Meme

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledTable:
    """Memes and, for each task, their labels: None where no row is labelled for it."""

    name: str
    records: list[Record]
    labels: dict[Task, list[Labels] | None]
    label_columns: frozenset[str] = frozenset()
    roles: dict[str, str] = field(default_factory=dict)  # Where each part of a meme came from, in words.
    lenient: bool = False  # Read only to be predicted, so that a fault costs no more than its row.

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
        if self.lenient:
            repeats = {index: why for index, why in repeats.items() if not why and not self.records[index].meme.error}
        if strict and (conflict := next(filter(None, repeats.values()), None)):
            raise UserError(f"{conflict} Remove one or change its id.")
        return self.select([index for index in range(len(self)) if index not in repeats])


def read_splits(
    source: Source, options: ReadOptions, *, needs_content: bool = True, lenient: bool = False
) -> dict[str, LabelledTable]:
    """Every row of a source's splits, repeats included. If `lenient`, a bad row is kept as a meme with an error."""
    reader, files = MemeReader(options), dict[str, list[Record]]()
    for name, tables in source.tables.items():
        records = (record for table in tables for record in reader.read(table, source, needs_content=needs_content))
        files[name] = [_settled(record, number) for number, record in enumerate(records, 1)]
    is_divided = "origin" in source.notes and not options.split_column  # An export, whose column is out of date.
    splits, split_column = (files, None) if is_divided else divide(files, options)
    memes = [record.meme for records in splits.values() for record in records]
    if not lenient and (error := next((meme.error for meme in memes if meme.error), None)):
        raise UserError(error)
    if options.captions and all(meme.caption is None for meme in memes):
        raise UserError(
            f"No id in {options.captions} is the id of a meme in {source.name}. Check that they belong together."
        )

    rows = {name: [record.row for record in records] for name, records in splits.items()}
    try:
        found, labels = _labels(rows, options, tasks_from_json(source.notes.get("tasks", [])))
    except UserError:
        if not lenient:
            raise
        found, labels = {}, {name: {HATE: [()] * len(rows[name])} for name in rows}  # Only labelled splits are dealt.
    used, result = frozenset(column for columns in found.values() for column in columns), {}
    for name, own in splits.items():
        table = source.tables[name if name in files else "train"][0]
        roles = _roles(own, reader.roles[table], found, split_column, options.captions)
        result[name] = LabelledTable(table.path.name, own, labels[name], used, roles, lenient)
    return result


def _labels(
    rows: Mapping[str, list[Row]], options: ReadOptions, declared: Sequence[Task]
) -> tuple[dict[Task, list[str]], dict[str, dict[Task, list[Labels] | None]]]:
    """The columns of each task, and the labels of each split."""
    pooled = options.split != "official"  # All but the test files are then for training.
    training = [name for name in rows if name == "train" or (pooled and not name.startswith("test"))] or list(rows)
    columns = dict.fromkeys(column for name in rows for row in rows[name] for column in row.values)
    found = find_tasks([row for name in training for row in rows[name]], columns, options, declared)
    return found, {
        name: {task: read_labels(rows[name], task, own, options.empty_labels) for task, own in found.items()}
        for name in rows
    }


def _settled(record: Record, number: int) -> Record:
    """Move an embedded image to disk, and count rows on across a split's files."""
    meme = record.meme
    if isinstance(meme.image, bytes):
        meme = replace(meme, image=store(meme.image))
    if record.numbered:
        meme = replace(meme, id=number)
    return record if meme is record.meme else replace(record, meme=meme)


def _roles(
    records: Sequence[Record], roles: Roles, tasks: Mapping[Task, list[str]], split: str | None, captions: object
) -> dict[str, str]:
    left = dict.fromkeys(name for record in records for name in record.row.values)
    memes = [record.meme for record in records]
    labels = {
        f"task {task.name}": next((name for name in names if name in left), "(none)") for task, names in tasks.items()
    }
    absent = "" if any(is_present(meme.image) for meme in memes) else " (none of its files is there)"
    unused = [name for name in left if name not in (split, "set_name", *labels.values())]
    return {
        "id": "(row numbers)" if all(record.numbered for record in records) else "id",
        "text": roles.text if any(meme.text is not None for meme in memes) else "(read from the pictures)",
        "image": roles.images[0] + absent if any(meme.image for meme in memes) else "(none)",
        **({"caption": "caption"} if any(meme.caption for meme in memes) and not captions else {}),
        **({"split": split} if split else {}),
        **labels,
        **({"not used": a_few(unused)} if unused else {}),
    }


def describe_columns(tables: Mapping[str, LabelledTable]) -> str:
    """Which column plays which part, said once for all the splits that agree."""
    groups: dict[str, list[str]] = {}
    for name, table in tables.items():
        groups.setdefault("".join(f"\n  {part}: {column}" for part, column in table.roles.items()), []).append(name)
    return "\n".join(f"Columns of {', '.join(names)}:{lines}" for lines, names in groups.items())


def describe_source(source: Source, files: Mapping[str, LabelledTable]) -> Origin:
    """The name and label version of the data. An export remembers those of the data it was made from."""
    if stored := source.notes.get("origin"):
        cleared = dict.fromkeys((*COLUMN_OPTIONS, "empty_label")) | {"label_columns": ()}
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


def read_labelled(path: PathName, **options: Any) -> LabelledTable:
    """One whole table, unsplit, with repeated rows counted once. Ids and labels are enough: it needs no texts."""
    splits = read_splits(table_source(path), replace(ReadOptions(**options), split_column=""), needs_content=False)
    return drop_repeats(splits["train"])
