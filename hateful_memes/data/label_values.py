"""Which columns are tasks, and what their cells mean."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import yaml

from hateful_memes.data.records import cell_text
from hateful_memes.data.tables import Row, column_name
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, WOAH_TASKS, Task

log = logging.getLogger(__name__)

Labels = tuple[str, ...]

NO_LABELS = (
    "Labels come from a 0/1 `label` column, a `labels` column, WOAH's `gold_*` columns, or any that you name with "
    "--label-column."
)
_YES = {"1", "true", "yes", "hateful"}
_NO = {"0", "false", "no", "not_hateful", "non_hateful"}


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """Labels count in any case, and with spaces, hyphens or underscores between their words."""
    return re.sub(r"(?<=\w)[\s-]+(?=\w)", "_", unicodedata.normalize("NFKC", label).strip().casefold())


@lru_cache(maxsize=4096)
def yes_or_no(value: str, label: str) -> bool | None:
    """What a value says about one label, if it says anything."""
    key, own = label_key(value), label_key(label)
    with suppress(ValueError):
        key = {0.0: "0", 1.0: "1"}.get(float(key), key)
    return True if key in _YES or key == own else False if key in _NO or key == f"not_{own}" else None


def woah_task(name: str, values: Collection[str]) -> Task | None:
    """The WOAH task that a column of this name is, if these values fit it."""
    task = HATE if name == "label" else WOAH_TASKS.get(name)
    if task == HATE:
        return task if all(yes_or_no(value, "hateful") is not None for value in values) else None
    return task if task and {label_key(value) for value in values} <= set(task.reported_labels) else None


@lru_cache(maxsize=4096)
def _parse_list(text: str) -> Any:
    """A list as JSON or Python prints it, which is how lists end up in CSV files."""
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        return text


def _unwrap(cell: Any) -> Any:
    return _parse_list(cell) if isinstance(cell, str) and cell.lstrip().startswith("[") else cell


def _values(row: Row, column: str) -> list[str] | None:
    """The values in a cell. None if it is null or blank."""
    cell = _unwrap(row.values.get(column))
    text = cell_text(cell) or ""
    if isinstance(cell, dict) or (isinstance(cell, str) and re.match(r"\[['\"]", cell)):
        raise UserError(f"{row.where}: expected labels in {column!r}, but found {text!r}. Write them as `one;two`.")
    values = [value.strip() for value in text.split(";") if value.strip()]
    if len(values) > 2 and set(values) <= {"0", "1"}:
        raise UserError(
            f"{row.where}: expected the names of labels in {column!r}, but found {text!r}. "
            "Write the names, or give each label a 0/1 column and name it with --label-column."
        )
    return values if values or isinstance(cell, list) else None


def _is_list(row: Row, column: str) -> bool:
    cell = _unwrap(row.values.get(column))
    return isinstance(cell, list) or (isinstance(cell, str) and ";" in cell)


def find_tasks(
    training: Sequence[Row],
    columns: Collection[str],
    wanted: Sequence[str] | None = None,
    label_columns: Sequence[str] = (),
    empty_label: str | None = None,
    declared: Sequence[Task] = (),
) -> dict[Task, list[str]]:
    """Each task, with the columns that may hold it. Labels of the user's own are those found in `training`."""
    found = {task: [task.name] for task in declared}
    if not declared:
        found = {task: [f"gold_{name}"] for name, task in WOAH_TASKS.items() if f"gold_{name}" in columns}
    named = [column_name(name) for name in label_columns]
    for name in named:
        if name not in columns:
            raise UserError(f"Expected a label column {name!r}, but found {sorted(columns)}. Check --label-column.")
    if not declared and "label" in columns and "label" not in named:
        found.setdefault(HATE, []).append("label")
    own = ["labels", *named] if "labels" in columns and not declared else named
    taken = {name for task, names in found.items() for name in (task.name, *names)}
    own = [name for name in dict.fromkeys(own) if name not in taken]
    every = [*(task.name for task in found), *own]
    for name in own:
        if wanted is None or name in wanted or name == "label":
            found.setdefault(_own_task(name, training, empty_label), []).append(name)
    if wanted is None:
        return found
    by_name = {task.name: task for task in found}
    for name in wanted:
        if name not in by_name:
            raise UserError(f"Expected the task {name!r}, but the data has {', '.join(every) or 'none'}. {NO_LABELS}")
    return {by_name[name]: found[by_name[name]] for name in wanted}


def _own_task(column: str, rows: Sequence[Row], empty_label: str | None) -> Task:
    uses = Counter(value for row in rows for value in _values(row, column) or ())
    spellings = {label_key(value): value for value in sorted(uses, key=lambda value: (uses[value], value))}
    if uses and not any(_is_list(row, column) for row in rows) and column not in ("label", "hate"):
        answers = {yes_or_no(value, column) for value in uses}
        if None not in answers:
            return Task(column, (column,))
        if {True, False} <= answers:
            log.warning("The column %r holds more than yes and no, so each of its values is a label.", column)
    if empty_label and spellings.pop(label_key(empty_label), None) is None:
        log.warning("The column %r never holds %r, which --empty-label names.", column, empty_label)
    return woah_task(column, spellings) or Task(column, tuple(spellings[key] for key in sorted(spellings)))


def read_labels(
    rows: Sequence[Row], task: Task, columns: Sequence[str], empty_label: str | None = None
) -> list[Labels] | None:
    """Each row's labels, in the task's order, or None if these rows are not labelled for the task."""
    column = next((name for name in columns if any(row.values.get(name) not in (None, "") for row in rows)), None)
    if column is None:
        return None
    cells = [_values(row, column) for row in rows]
    if all(cell == ["-1"] for cell in cells) and "-1" not in task.labels:  # How `datasets` marks a test set.
        return None
    yes_no = task == HATE or task.labels == (task.name,)
    holds_lists = column == "labels" or bool(task.empty) or any(_is_list(row, column) for row in rows)
    blank_is_empty = not yes_no and (holds_lists or empty_label == "")
    meanings: dict[str, str | None] = {label_key(label): label for label in task.labels}
    for empty in (task.empty, empty_label, f"not_{task.labels[0]}" if len(task.labels) == 1 else None):
        meanings.setdefault(label_key(empty or ""), None)

    labels, unseen = [], set()
    for row, values in zip(rows, cells, strict=True):
        if values is None and not (blank_is_empty and (row.delimited or row.values.get(column) is not None)):
            advice = "" if yes_no else ' To say "no labels", write [], or pass --empty-label "" for blank cells.'
            raise UserError(f"{row.where}: the value of {column!r} is missing. Label the row or remove it.{advice}")
        chosen = set()
        for value in values or ():
            if yes_no and (answer := yes_or_no(value, task.labels[0])) is not None:
                chosen.add(task.labels[0] if answer else None)
            elif label_key(value) in meanings:
                chosen.add(meanings[label_key(value)])
            elif yes_no or task.empty:
                raise UserError(_unknown_value(row, column, value, "0 or 1" if yes_no else ", ".join(task.labels)))
            else:
                unseen.add(value)
        if yes_no and len(chosen) > 1:
            raise UserError(_unknown_value(row, column, ";".join(values or ()), "either 0 or 1"))
        labels.append(tuple(label for label in task.labels if label in chosen))
    if unseen:
        log.warning("No training meme has these labels of %r, so they are left out: %s", task.name, sorted(unseen))
    return labels


def _unknown_value(row: Row, column: str, value: str, expected: str) -> str:
    advice = ", or pass --label-column label to use the column's own values" if column == "label" else ""
    return f"{row.where}: expected {expected} in {column!r}, but found {value!r}. Correct it{advice}."


def read_votes(row: Row, task: Task) -> list[list[str]] | None:
    """Each annotator's labels. WOAH writes "None" for a meme that was not put to the vote."""
    cell = _unwrap(row.values.get(f"{task.name}_votes", row.values.get(task.name)))
    if isinstance(cell, list) and cell and all(isinstance(vote, list) for vote in cell):
        return [[str(label) for label in vote] for vote in cell]
    return None


def gold_matrix(labels: Mapping[Task, Sequence[Labels] | None], tasks: Sequence[Task], name: str) -> np.ndarray:
    """The data's `labels` as 0/1 rows for `tasks`, which may be another data set's. Labels are matched by name."""
    blocks = []
    for task in tasks:
        keys = [label_key(label) for label in task.labels]
        matches = [own for own in labels if own.name == task.name]
        matches = matches or [own for own in labels if any(label_key(label) in keys for label in own.labels)]
        rows = labels[matches[0]] if len(matches) == 1 else None
        if rows is None:
            others = ", ".join(own.name for own in labels if labels[own] is not None)
            found = f", only for {others}" if others else ""
            raise UserError(f"{name} has no labels for the task {task.name!r}{found}. {NO_LABELS}")
        patterns = {row: [key in map(label_key, row) for key in keys] for row in set(rows)}
        blocks.append(np.array([patterns[row] for row in rows], dtype=np.float32).reshape(len(rows), len(keys)))
    if not blocks:
        raise UserError(f"{name} has no labels. {NO_LABELS}")
    return np.concatenate(blocks, axis=1)
