"""The shared task's ROC AUC as an `evaluate` metric. `evaluate.load` reads this file's imports one line at a time."""

from collections.abc import Iterable
from typing import Any

import datasets
import evaluate
import numpy as np

from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, WOAH_TASKS, Task

_INPUTS = """
Args:
    prediction_scores: for each meme, a probability per label, in label order and without the empty label.
    references: for each meme, its labels as the data set gives them, by name, or as a 0/1 row.
Returns:
    macro_roc_auc, roc_auc, f1_micro, memes and labels. An undefined figure is None.
"""


class TaskAuc(evaluate.Metric):
    """ROC AUC and F1 on one task of the WOAH 2021 shared task on hateful memes: hate, pc or attack."""

    @property
    def task(self) -> Task:
        name = HATE.name if self.config_name == "default" else self.config_name
        if name not in WOAH_TASKS:
            raise UserError(f"Expected the config hate, pc or attack, found {name!r}. Load the metric once per task.")
        return WOAH_TASKS[name]

    def _info(self) -> evaluate.MetricInfo:
        labels = len(self.task.labels)
        return evaluate.MetricInfo(
            description=str(TaskAuc.__doc__),
            citation="",
            inputs_description=_INPUTS,
            features=datasets.Features(
                prediction_scores=datasets.List(datasets.Value("float64"), length=labels),
                references=datasets.List(datasets.Value("int8"), length=labels),
            ),
        )

    def add_batch(self, *, prediction_scores: Iterable, references: Iterable) -> None:
        """Add several memes."""
        # Checked here, because `evaluate` would cast a reference of 0.7 to 0 without a word.
        super().add_batch(
            prediction_scores=[_score_row(self.task, scores) for scores in prediction_scores],
            references=[_gold_row(self.task, reference) for reference in references],
        )

    def add(self, *, prediction_scores: Any, reference: Any = None, references: Any = None) -> None:
        """Add one meme. `evaluate` accepts both spellings of its reference."""
        self.add_batch(
            prediction_scores=[prediction_scores], references=[reference if references is None else references]
        )

    def _compute(self, prediction_scores: Iterable, references: Iterable) -> dict[str, Any]:
        return score_tasks([self.task], np.array(list(prediction_scores)), np.array(list(references)))[self.task.name]


def _as_list(value: Any) -> list:
    """A number, a name, a list, an array or a tensor on any device."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]


def _score_row(task: Task, scores: Any) -> list[float]:
    row = _as_list(scores)
    if len(row) != len(task.labels) or not all(0 <= score <= 1 for score in row):
        raise UserError(
            f"Expected a probability for each of {', '.join(task.labels)}; found {row}. "
            f"Apply a sigmoid to logits, and leave out {task.empty}."
        )
    return row


def _gold_row(task: Task, reference: Any) -> list[int]:
    """Class numbers never repeat, and a 0/1 row of three or more labels always does, so the two cannot be confused."""
    values, numbers = _as_list(reference), range(len(task.labels))
    if len(values) == len(task.labels) and all(value in (0, 1) for value in values):
        return [int(value) for value in values]
    if all(value in task.reported_labels for value in values):
        return [int(label in values) for label in task.labels]
    if all(value in numbers for value in values) and len(set(values)) == len(values):
        return [int(number in values) for number in numbers]
    raise UserError(
        f"Expected a reference for {task.name} ({', '.join(task.labels)}), found {reference!r}. "
        f"Give class numbers, label names, or a 0/1 row without {task.empty}."
    )
