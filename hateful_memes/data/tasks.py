"""Which columns are tasks, and which labels each task has."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from hateful_memes.data.label_values import (
    NO_LABELS,
    holds_choices,
    is_list,
    is_missing,
    label_key,
    parsed_cell,
    sounds_harmless,
    typed_parts,
    values_in,
    yes_or_no,
)
from hateful_memes.data.options import ReadOptions
from hateful_memes.data.rows import Row, a_few
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, WOAH_TASKS, Task

log = logging.getLogger(__name__)

_HATE_COLUMNS = ("hate", "hateful", "is_hate", "is_hateful")


def woah_task(name: str, values: Collection[str]) -> Task | None:
    """The WOAH task that a column of this name is, if these values fit it."""
    task = HATE if name == "label" else WOAH_TASKS.get(name)
    if task == HATE:
        return task if all(yes_or_no(value, "hateful") is not None for value in values) else None
    return task if task and {label_key(value) for value in values} <= set(task.reported_labels) else None


def find_tasks(
    training: Sequence[Row], columns: Collection[str], options: ReadOptions, declared: Sequence[Task] = ()
) -> dict[Task, list[str]]:
    """Each task, with the columns that may hold it. Labels of the user's own are those found in `training`."""
    empties = set(map(label_key, options.empty_labels))
    kept = {task: tuple(label for label in task.labels if label_key(label) not in empties) for task in declared}
    found = {Task(task.name, kept[task]): [task.name] for task in declared}
    if not declared:
        found = {task: [f"gold_{name}"] for name, task in WOAH_TASKS.items() if f"gold_{name}" in columns}
    named = list(options.label_columns)
    for name in named:
        if name not in columns:
            raise UserError(f"Expected a label column {name!r}, but found {a_few(columns)}. Check --label-column.")
    if not declared and "label" in columns and "label" not in named:
        found.setdefault(HATE, []).append("label")
    own = ["labels", *named] if "labels" in columns and not declared else named
    if not found and not own:
        own = [name for name in columns if any(holds_choices(row, name) for row in training)]
        if verdicts := [name for name in _HATE_COLUMNS if name in columns and _is_yes_or_no(name, training)]:
            found[HATE] = verdicts[:1]
    taken = {name for task, names in found.items() for name in (task.name, *names)}
    own = [name for name in dict.fromkeys(own) if name not in taken]
    every, wanted = [*(task.name for task in found), *own], options.task
    for name in own:
        if not wanted or name in wanted or name == "label":
            found.setdefault(_own_task(name, training, options.empty_labels), []).append(name)
    _check_empty_labels(options.empty_labels, training, [name for names in found.values() for name in names])
    by_name = {task.name: task for task in found}
    for name in wanted:
        if name not in by_name:
            raise UserError(f"Expected the task {name!r}, but the data has {', '.join(every) or 'none'}. {NO_LABELS}")
    return {by_name[name]: found[by_name[name]] for name in wanted} or found


def _is_yes_or_no(column: str, rows: Sequence[Row]) -> bool:
    values = {str(row.values[column]) for row in rows if row.values.get(column) is not None}
    return bool(values) and all(yes_or_no(value, "hateful") is not None or is_missing(value) for value in values)


def _check_empty_labels(empty_labels: Sequence[str], rows: Sequence[Row], columns: Sequence[str]) -> None:
    for empty in filter(None, empty_labels):
        values = (value for column in columns for row in rows for value in values_in(row, column) or ())
        if label_key(empty) not in map(label_key, values):
            log.warning("No label column holds %r, which --empty-label names.", empty)


def _own_task(column: str, rows: Sequence[Row], empty_labels: Sequence[str]) -> Task:
    uses = _count_values(column, rows)
    if uses and not any(is_list(row, column) for row in rows) and column not in ("label", "hate"):
        answers = {yes_or_no(value, column) for value in uses}
        if None not in answers:
            return Task(column, (column,))
        if {True, False} <= answers:
            log.warning("The column %r holds more than yes and no, so each of its values is a label.", column)
    spellings = {label_key(value): value for value in sorted(uses, key=lambda value: (uses[value], value))}
    for empty in empty_labels:
        spellings.pop(label_key(empty), None)
    if task := woah_task(column, spellings):
        return task
    if harmless := [value for value in spellings.values() if sounds_harmless(value, [column, *spellings])]:
        log.info("In the column %r, %s means harmless.", column, " or ".join(map(repr, harmless)))
    labels = tuple(spellings[key] for key in sorted(spellings) if spellings[key] not in harmless)
    common = [label for label in labels if uses[label] >= 5]
    for label in labels:
        if uses[label] == 1 and (meant := get_close_matches(label, common, cutoff=0.85)):
            where = next(row.where for row in rows if label in str(row.values.get(column)) or row is rows[-1])
            log.warning("%s: no other meme has the label %r. Correct it if it should be %r.", where, label, meant[0])
    return (column in WOAH_TASKS and column != "hate" and woah_task(column, labels)) or Task(column, labels)


def _count_values(column: str, rows: Sequence[Row]) -> Counter[str]:
    """How often each value is used. `one, two` is two values where each also stands alone."""
    cells = [(row, value) for row in rows for value in values_in(row, column) or () if not is_missing(value)]
    alone, uses = {label_key(value) for _, value in cells}, Counter[str]()
    for row, value in cells:
        parts = [value] if isinstance(parsed_cell(row, column), list | dict) else typed_parts(value)
        known = [label_key(part) in alone for part in parts]
        if any(known) and not all(known):
            raise UserError(
                f"{row.where}: {value!r:.80} in {column!r} may be one label or several. "
                'Separate labels with `;`, or write a single one as a list: ["one, label"].'
            )
        uses.update(parts if any(known) else [value])
    return uses
