"""Several data sets as one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hateful_memes.data.label_values import Labels, label_key
from hateful_memes.data.labelled import LabelledTable
from hateful_memes.data.origin import SOURCE_COLUMN, SOURCE_ID_COLUMN, Origin
from hateful_memes.data.records import Record
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task

Splits = Mapping[str, LabelledTable]


def join(parts: Sequence[tuple[Splits, Origin]]) -> tuple[dict[str, LabelledTable], Origin]:
    """Splits of one name are joined. A meme is not labelled for the tasks that only other data sets have."""
    sources = [origin for _, origin in parts]
    tasks = _united([task for splits, _ in parts for task in next(iter(splits.values())).tasks])
    pieces: dict[str, list[tuple[str, LabelledTable]]] = {}
    for number, (splits, origin) in enumerate(parts, 1):
        is_unique = sum(source.name == origin.name for source in sources) == 1
        for split, table in splits.items():
            prefix = origin.name if is_unique else f"{origin.name}-{number}"
            pieces.setdefault("validation" if split == "val" else split, []).append((prefix, table))
    joined = {
        split: LabelledTable(
            split,
            [_marked(record, prefix) for prefix, table in tables for record in table.records],
            {task: _labels(task, [table for _, table in tables]) for task in tasks},
            frozenset().union(*(table.label_columns for splits, _ in parts for table in splits.values())),
        )
        for split, tables in pieces.items()
    }
    validated = [origin for splits, origin in parts if {"val", "validation"} & splits.keys()]
    return joined, Origin(
        " + ".join(source.name for source in sources),
        label_version="; ".join(filter(None, (source.label_version for source in sources))) or None,
        skipped=sum(source.skipped for source in sources),
        validation_from_train=bool(validated) and all(source.validation_from_train for source in validated),
        sources=tuple(sources),
    )


def _united(tasks: Sequence[Task]) -> list[Task]:
    """Tasks of one name are one task, with the labels of all."""
    united: dict[str, Task] = {}
    for task in tasks:
        first = united.setdefault(task.name, task)
        if first != task and (first.empty or task.empty):
            raise UserError(
                f"Expected the task {task.name!r} to have the same labels in each DATA, but found "
                f"{list(first.labels)} and {list(task.labels)}. Rename one of the columns."
            )
        new = [label for label in task.labels if label_key(label) not in map(label_key, first.labels)]
        united[task.name] = Task(task.name, (*first.labels, *new))
    return list(united.values())


def _labels(task: Task, tables: Sequence[LabelledTable]) -> list[Labels] | None:
    rows: list[Labels] = []
    for table in tables:
        own = next((labels for other, labels in table.labels.items() if other.name == task.name), None)
        rows += own or [None] * len(table)
    if all(row is None for row in rows):
        return None
    return [row and tuple(label for label in task.labels if label_key(label) in map(label_key, row)) for row in rows]


def _marked(record: Record, source: str) -> Record:
    """Its id gains the source's name. The old one is kept, so that the meme is still recognised in that source."""
    marks = {SOURCE_COLUMN: source, SOURCE_ID_COLUMN: None if record.numbered else record.meme.id}
    row = replace(record.row, values=marks | record.row.values)
    return Record(replace(record.meme, id=f"{source}/{record.meme.id}"), row)
