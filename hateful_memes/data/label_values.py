"""What the cells of a label column mean."""

import logging
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np
import yaml

from hateful_memes.data.rows import Row, cell_text
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, Task

log = logging.getLogger(__name__)

Labels = tuple[str, ...] | None  # One meme's labels for one task. () is harmless, and None is not labelled.

NO_LABELS = (
    "Labels come from a 0/1 `label` column, a `labels` column, WOAH's `gold_*` columns, or any that you name with "
    "--label-column."
)
_YES = {"1", "true", "yes", "hateful"}
_NO = {"0", "false", "no", "not_hateful", "non_hateful"}
# Not "0": among several classes it is as often the worst as the mildest.
_HARMLESS = {*_NO - {"0"}, "none", "neither", "harmless", "benign", "normal", "neutral", "safe", "clean", "ok"}
_HARMLESS |= {"acceptable", "allowed", "appropriate"}
_MISSING = {"na", "n/a", "#n/a", "nan", "null"}  # As R, Excel, pandas and databases write it.
_NEGATION = re.compile(r"(?:not_?|non_?|no_)(.{3,})")


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """Labels count in any case, with any space or dash between their words and with a full stop after. 2.0 is 2."""
    key = re.sub(r"(?<=\w)[\s-]+(?=\w)", "_", unicodedata.normalize("NFKC", label).strip().casefold())
    return re.sub(r"^(\d+)\.0+$|(?<=\w)\.$", r"\1", key)


@lru_cache(maxsize=4096)
def yes_or_no(value: str, label: str) -> bool | None:
    """What a value says about one label, if it says anything."""
    key, own = label_key(value), label_key(label)
    with suppress(ValueError):
        key = {0.0: "0", 1.0: "1"}.get(float(key), key)
    return True if key in _YES or key == own else False if key in _NO or key == f"not_{own}" else None


def sounds_harmless(value: str, others: Collection[str]) -> bool:
    """True of a word such as `none`, and of `not rude` where one of the `others` is `rude` or `very rude`."""
    key = label_key(value)
    negation = _NEGATION.fullmatch(key)
    if not negation or negation[1] in _HARMLESS or key in _HARMLESS:
        return key in _HARMLESS
    return any(f"_{negation[1]}" in f"_{other}" for other in map(label_key, others) if other != key)


@lru_cache(maxsize=4096)
def _parse(text: str) -> Any:
    """A list or a mapping as JSON or Python prints it, which is how they end up in CSV files."""
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        return text


def parsed_cell(row: Row, column: str) -> Any:
    cell = row.values.get(column)
    return _parse(cell) if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")) else cell


def holds_choices(row: Row, column: str) -> bool:
    """Whether a cell is `{"choices": [...]}`, as Label Studio writes labels."""
    return isinstance(cell := parsed_cell(row, column), dict) and "choices" in cell


def is_list(row: Row, column: str) -> bool:
    cell = parsed_cell(row, column)
    return isinstance(cell, list) or (isinstance(cell, str) and ";" in cell)


def values_in(row: Row, column: str) -> list[str] | None:
    """The values in a cell. None if it is null or blank."""
    cell = parsed_cell(row, column)
    cell = cell["choices"] if holds_choices(row, column) else cell
    text = cell_text(cell) or ""
    nested = isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(item, dict) for item in cell))
    if nested or (isinstance(cell, str) and re.match(r"[\[{]['\"]", cell)):
        raise UserError(f"{row.where}: expected labels in {column!r}, but found {text!r:.80}. Write them as `one;two`.")
    values = [value.strip() for value in text.split(";") if value.strip()]
    if len(values) > 2 and set(values) <= {"0", "1"}:
        raise UserError(
            f"{row.where}: expected the names of labels in {column!r}, but found {text!r:.80}. "
            "Write the names, or give each label a 0/1 column and name it with --label-column."
        )
    return values if values or isinstance(cell, list) else None


def is_missing(value: str) -> bool:
    return label_key(value) in _MISSING


def typed_parts(value: str) -> list[str]:
    """What a value would hold if whoever typed it meant its commas or bars to separate labels."""
    return [part.strip() for part in re.split(r"[,|]", value) if part.strip()]


def read_labels(
    rows: Sequence[Row], task: Task, columns: Sequence[str], empty_labels: Sequence[str] = ()
) -> list[Labels] | None:
    """Each row's labels, in the task's order, or None if none of these rows is labelled for the task."""
    column = next((name for name in columns if any(row.values.get(name) not in (None, "") for row in rows)), None)
    if column is None:
        return None
    cells = [values_in(row, column) for row in rows]
    if all(cell == ["-1"] for cell in cells) and "-1" not in task.labels:  # How `datasets` marks a test set.
        return None
    yes_no = task == HATE or task.labels == (task.name,)
    if yes_no and (short := next((row for row in rows if column in row.cut_off), None)):
        raise UserError(
            f"{short.where}: the row ends before the column {column!r}. Put double quotes around a cell that holds a "
            "line break, or write the row's blank cells too."
        )
    meanings: dict[str, str | None] = {label_key(label): label for label in task.labels}
    for empty in (task.empty, *empty_labels, f"not_{task.labels[0]}" if len(task.labels) == 1 else None):
        meanings.setdefault(label_key(empty or ""), None)

    unseen: dict[str, str] = {}
    labels = [
        None if values is None else _meaning(row, column, values, task, meanings, unseen)
        for row, values in zip(rows, cells, strict=True)
    ]
    if unseen:
        places = ", ".join(f"{value!r} ({where})" for value, where in list(unseen.items())[:5])
        log.warning("No training meme has these labels of %r, so they are left out: %s", task.name, places)

    # A CSV file writes an empty list as a blank, so a blank is one, unless the column has another way to say so.
    blanks = {index for index, values in enumerate(cells) if values is None}
    if "" in empty_labels:
        harmless = set() if yes_no and () in labels else blanks
    elif yes_no or () in labels or not (column == "labels" or task.empty or any(is_list(row, column) for row in rows)):
        harmless = set()
    elif harmless := {index for index in blanks if rows[index].delimited or rows[index].values.get(column) == ""}:
        harmless = {index for index in harmless if not _lacks_verdict(rows[index])}
        _report(rows, harmless, f"blank in {column!r}, which is read as no labels")
    labels = [() if index in harmless else row for index, row in enumerate(labels)]
    unlabelled = [index for index, row in enumerate(labels) if row is None]
    _report(rows, unlabelled, f"not labelled in {column!r}, so they do not count for that task")
    return labels if len(unlabelled) < len(labels) else None


def _lacks_verdict(row: Row) -> bool:
    """Whether nobody has said if the meme is hateful, so that its other blanks are unanswered too."""
    verdicts = [row.values[name] for name in ("label", "hate", "gold_hate") if name in row.values]
    return bool(verdicts) and all(verdict in (None, "") for verdict in verdicts)


def _report(rows: Sequence[Row], indices: Collection[int], what: str) -> None:
    if indices:
        log.warning(f"{len(indices):,} of {len(rows):,} rows are {what}. The first is {rows[min(indices)].where}.")


def _meaning(
    row: Row, column: str, values: list[str], task: Task, meanings: Mapping[str, str | None], unseen: dict[str, str]
) -> Labels:
    """The labels that one cell's values stand for. Those that the task lacks are noted in `unseen`."""
    yes_no, chosen = task == HATE or task.labels == (task.name,), set[str | None]()
    for value in values:
        key = label_key(value)
        if yes_no and (answer := yes_or_no(value, task.labels[0])) is not None:
            chosen.add(task.labels[0] if answer else None)
        elif key in meanings:
            chosen.add(meanings[key])
        elif is_missing(value):
            return None
        elif task != HATE and sounds_harmless(value, [task.name, *task.labels]):
            chosen.add(None)
        elif yes_no or task.empty:
            raise UserError(_unknown_value(row, column, value, "0 or 1" if yes_no else ", ".join(task.labels)))
        else:
            for part in typed_parts(value):
                chosen.add(meanings.get(label_key(part)))
                if label_key(part) not in meanings:
                    unseen.setdefault(part, row.where)
                    if get_close_matches(label_key(part), meanings, cutoff=0.85):  # A typing slip is not harmless.
                        return None
    if yes_no and len(chosen) > 1:
        raise UserError(_unknown_value(row, column, ";".join(values), "either 0 or 1"))
    return tuple(label for label in task.labels if label in chosen)


def _unknown_value(row: Row, column: str, value: str, expected: str) -> str:
    advice = ", or pass --label-column label to use the column's own values" if column == "label" else ""
    return f"{row.where}: expected {expected} in {column!r}, but found {value!r:.80}. Correct it{advice}."


def read_votes(row: Row, task: Task) -> list[list[str]] | None:
    """Each annotator's labels. WOAH writes "None" for a meme that was not put to the vote."""
    cell = parsed_cell(row, f"{task.name}_votes" if f"{task.name}_votes" in row.values else task.name)
    if isinstance(cell, list) and cell and all(isinstance(vote, list) for vote in cell):
        return [[str(label) for label in vote] for vote in cell]
    return None


def gold_matrix(labels: Mapping[Task, Sequence[Labels] | None], tasks: Sequence[Task], name: str) -> np.ndarray:
    """The data's `labels` as rows of 0, 1 and NaN for `tasks`, which may be another data set's, matched by name."""
    known = {task: rows for task, rows in labels.items() if rows is not None}
    memes, blocks = max(map(len, known.values()), default=0), []
    for task in tasks:
        keys = [label_key(label) for label in task.labels]
        matches = [own for own in labels if own.name == task.name]
        matches = matches or [own for own in labels if any(label_key(label) in keys for label in own.labels)]
        rows = (labels[matches[0]] if len(matches) == 1 else None) or [None] * memes
        # A model may have an output such as `none`, which the data holds as the absence of labels.
        absent = [
            sounds_harmless(key, keys) and not any(key in map(label_key, own.labels) for own in matches) for key in keys
        ]
        patterns: dict[Labels, list] = {row: [key in map(label_key, row) for key in keys] for row in set(rows) if row}
        patterns |= {(): absent, None: [np.nan] * len(keys)}
        blocks.append(np.array([patterns[row] for row in rows], dtype=np.float32).reshape(memes, len(keys)))
    if not blocks:
        raise UserError(f"{name} has no labels. {NO_LABELS}")
    gold = np.concatenate(blocks, axis=1)
    if not known or (gold.size and np.isnan(gold).all()):
        found = f", only for {', '.join(own.name for own in known)}" if known else ""
        raise UserError(f"{name} has no labels for the task {tasks[0].name!r}{found}. {NO_LABELS}")
    return gold
