"""Tasks, their labels and the empty-label rule."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Task:
    """A named group of labels, each of which is one sigmoid."""

    name: str
    labels: tuple[str, ...]

    @property
    def empty(self) -> str | None:
        """The label that stands for "none of these". Only the three WOAH tasks have one."""
        return _EMPTY_LABELS.get(self)

    @property
    def reported_labels(self) -> tuple[str, ...]:
        """The labels in outputs and scores: the real ones, then the empty one."""
        return (*self.labels, self.empty) if self.empty else self.labels

    def with_empty(self, values: np.ndarray) -> np.ndarray:
        """Extend scores or 0/1 labels from `[..., labels]` to `[..., reported_labels]`."""
        if not self.empty:
            return values
        return np.concatenate([values, 1 - values.max(axis=-1, keepdims=True)], axis=-1)


HATE = Task("hate", ("hateful",))
PC = Task("pc", ("race", "disability", "religion", "nationality", "sex"))
ATTACK = Task(
    "attack", ("contempt", "mocking", "inferiority", "slurs", "exclusion", "dehumanizing", "inciting_violence")
)
WOAH_TASKS = {task.name: task for task in (HATE, PC, ATTACK)}
_EMPTY_LABELS = {HATE: "not_hateful", PC: "pc_empty", ATTACK: "attack_empty"}


def task_columns(tasks: Iterable[Task]) -> dict[Task, slice]:
    """Where each task's labels lie in a row that holds them all, as a model's logits do."""
    columns, start = {}, 0
    for task in tasks:
        columns[task] = slice(start, start + len(task.labels))
        start += len(task.labels)
    return columns


def label_names(tasks: Sequence[Task]) -> list[str]:
    """One unique name per logit. A label that two tasks share is written `task/label`."""
    uses = Counter(label for task in tasks for label in task.labels)
    return [label if uses[label] == 1 else f"{task.name}/{label}" for task in tasks for label in task.labels]


def tasks_to_json(tasks: Iterable[Task]) -> list[dict[str, object]]:
    """Tasks as a config stores them: in a list, because configs are saved with sorted keys."""
    return [{"name": task.name, "labels": list(task.labels)} for task in tasks]


def tasks_from_json(stored: Iterable[Mapping]) -> list[Task]:
    return [Task(task["name"], tuple(task["labels"])) for task in stored]
