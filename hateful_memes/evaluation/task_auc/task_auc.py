"""The shared task's ROC AUC as an `evaluate` metric. `evaluate.load` reads this file's imports one line at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

import datasets
import evaluate
import numpy as np

from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, WOAH_TASKS, Task

# The forms of a reference: a row or names, class numbers, and one that may be both.
_PLAIN, _NUMBERS, _EITHER = range(3)

_INPUTS = """
Args:
    prediction_scores: for each meme, a probability per label, in label order and without the empty label.
    references: for each meme, its labels as the data set gives them, by name, or as a 0/1 row.
Returns:
    macro_roc_auc, roc_auc, f1_micro, memes and labels. An undefined figure is None.
"""


class TaskAuc(evaluate.Metric):
    """ROC AUC and F1 on one task: WOAH 2021's hate, pc or attack, or one of your own, given by its `labels`."""

    def __init__(self, config_name: str | None = None, labels: Sequence[str] | None = None, **options: Any) -> None:
        self.task = _task(config_name or "default", labels)
        super().__init__(config_name=config_name, **options)

    def _info(self) -> evaluate.MetricInfo:
        labels = len(self.task.labels)
        return evaluate.MetricInfo(
            description=str(TaskAuc.__doc__),
            citation="",
            inputs_description=_INPUTS,
            features=datasets.Features(
                prediction_scores=datasets.List(datasets.Value("float64"), length=labels),
                references=datasets.List(datasets.Value("int8"), length=labels + 1),  # The row, and its form.
            ),
        )

    def add_batch(self, *, prediction_scores: Iterable, references: Iterable) -> None:
        """Add several memes."""
        # Checked here, because `evaluate` would cast a reference of 0.7 to 0 without a word.
        super().add_batch(
            prediction_scores=[_score_row(self.task, scores) for scores in prediction_scores],
            references=[_read_reference(self.task, reference) for reference in references],
        )

    def add(self, *, prediction_scores: Any, reference: Any = None, references: Any = None) -> None:
        """Add one meme. `evaluate` accepts both spellings of its reference."""
        self.add_batch(
            prediction_scores=[prediction_scores], references=[reference if references is None else references]
        )

    def _compute(self, prediction_scores: Iterable, references: Iterable) -> dict[str, Any]:
        read = np.array(list(references), ndmin=2)
        gold, forms = read[:, :-1], read[:, -1:].ravel()
        if _NUMBERS in forms:
            gold[forms == _EITHER] = 1
        return score_tasks([self.task], np.array(list(prediction_scores)), gold)[self.task.name]


def _task(name: str, labels: Sequence[str] | None) -> Task:
    if labels is not None:
        names = _as_list(labels)
        if not names or not all(isinstance(each, str) for each in names) or len(set(names)) < len(names):
            raise UserError(f"Expected labels to be a list of different names, found {labels!r}.")
        return Task(name, tuple(names))
    if name not in ("default", *WOAH_TASKS):
        raise UserError(
            f"Expected the config hate, pc or attack, found {name!r}. For a task of your own, pass labels=[...] too."
        )
    return WOAH_TASKS.get(name, HATE)


def _as_list(value: Any) -> list:
    """A number, a name, a list, an array or a tensor on any device."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]


def _score_row(task: Task, scores: Any) -> list[float]:
    row = _as_list(scores)
    if len(row) != len(task.labels) or not all(0 <= score <= 1 for score in row):
        raise UserError(
            f"Expected a probability for each of {', '.join(task.labels)}; found {row}. "
            f"Apply a sigmoid to logits, and leave out {task.empty or 'the harmless class'}."
        )
    return row


def _read_reference(task: Task, reference: Any) -> list[int]:
    """Its 0/1 row, then its form. Class numbers never repeat, and a 0/1 row of three or more labels always does.

    With two labels, `[0, 1]` may be either, and the other references decide.
    """
    values, numbers = _as_list(reference), range(len(task.labels))
    if len(values) == len(task.labels) and all(value in (0, 1) for value in values):
        return [*map(int, values), _EITHER if sorted(values) == [0, 1] else _PLAIN]
    if all(value in task.reported_labels for value in values):
        return [*(int(label in values) for label in task.labels), _PLAIN if values else _NUMBERS]
    if all(value in numbers for value in values) and len(set(values)) == len(values):
        return [*(int(number in values) for number in numbers), _NUMBERS]
    raise UserError(
        f"Expected a reference for {task.name} ({', '.join(task.labels)}), found {reference!r}. "
        f"Give class numbers, label names, or a 0/1 row of those labels. Leave out memes that are not labelled."
    )
