"""One task's scores beside its gold labels, checked once for everything that measures them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hateful_memes.evaluation import measures
from hateful_memes.evaluation.rates import Decisions
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task, label_names, task_columns

SHARED_TASK_THRESHOLD = 0.5

EmptyScores = Mapping[str, np.ndarray]
"""By task name, the empty label's scores `[memes]` where a predictions file gives its own."""


@dataclass(frozen=True)
class TaskScores:
    """`scores` and `gold` are `[memes, task.labels]`, for the memes that are labelled for the task.

    `rows` and `columns` are where they lie among all the memes and all the tasks' labels. `thresholds` has the
    shape of `scores`, since in cross-validation each fold has its own.
    """

    task: Task
    rows: np.ndarray
    columns: slice
    scores: np.ndarray
    gold: np.ndarray
    empty_scores: np.ndarray | None = None
    thresholds: np.ndarray | None = None

    @property
    def reported_scores(self) -> np.ndarray:
        if self.empty_scores is None:
            return self.task.with_empty(self.scores)
        return np.column_stack([self.scores, self.empty_scores])

    @property
    def reported_gold(self) -> np.ndarray:
        return self.task.with_empty(self.gold).astype(bool)

    @property
    def passed(self) -> np.ndarray:
        return self.scores > (SHARED_TASK_THRESHOLD if self.thresholds is None else self.thresholds)

    @property
    def has_both_classes(self) -> bool:
        return bool(self.gold.any() and not self.gold.all())

    def decisions(self, memes: np.ndarray | slice = slice(None)) -> dict[str, Decisions]:
        """What the thresholds decide on some of the memes, by label."""
        return dict(zip(self.task.labels, map(Decisions.of, self.passed[memes].T, self.gold[memes].T), strict=True))

    def roc_aucs(self, counts: np.ndarray) -> np.ndarray:
        """Macro and micro ROC AUC, `[2, draws]`."""
        macro = measures.macro_roc_auc(self.scores, self.gold, counts)
        return np.stack([macro, measures.micro_roc_auc(self.reported_scores, self.reported_gold, counts)])

    @cached_property
    def resampled_roc_aucs(self) -> np.ndarray:
        """`roc_aucs` on the bootstrap resamples, which are the same for all scores of as many memes."""
        return np.concatenate([self.roc_aucs(counts) for counts in measures.resamples(self.gold)], axis=1)


def scores_by_task(
    tasks: Sequence[Task],
    scores: np.ndarray,
    gold: np.ndarray,
    empty_scores: EmptyScores | None = None,
    thresholds: Sequence[float] | np.ndarray | None = None,
) -> list[TaskScores]:
    """Check `scores` and `gold`, both `[memes, all labels]`, and cut them up by task.

    A meme whose `gold` is NaN in a task is not labelled for it, and is left out of that task.
    """
    scores, gold, names = np.asarray(scores, dtype=np.float64), np.asarray(gold, dtype=np.float64), label_names(tasks)
    if not len(gold):
        raise UserError("Expected at least one labelled meme to score, found none. Choose a split that has labels.")
    if not scores.shape == gold.shape == (len(gold), len(names)):
        raise UserError(
            f"Expected scores and gold labels with a row per meme and a column for each of {', '.join(names)}; "
            f"found the shapes {scores.shape} and {gold.shape}. Leave out the empty labels."
        )
    for values, valid, expected in (scores, np.isfinite(scores), "finite scores"), (gold, np.isin(gold, (0, 1)), "0/1"):
        if len(invalid := np.argwhere(~valid & ~np.isnan(gold))):
            row, column = invalid[0]
            raise UserError(
                f"Expected {expected} for {names[column]}, found {values[row, column]} in row {row + 1}. "
                "Correct that row or leave it out."
            )
    by_task = []
    for task, columns in task_columns(tasks).items():
        rows = np.flatnonzero(~np.isnan(gold[:, columns]).any(axis=1))
        empty = empty_scores[task.name][rows] if empty_scores and task.name in empty_scores else None
        cuts = None if thresholds is None else np.broadcast_to(thresholds, scores.shape)[rows, columns]
        by_task.append(TaskScores(task, rows, columns, scores[rows, columns], gold[rows, columns] == 1, empty, cuts))
    return by_task
