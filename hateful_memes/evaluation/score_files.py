"""Score a predictions file against a table of gold labels."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hateful_memes.data.label_values import NO_LABELS, label_key
from hateful_memes.data.labelled import read_labelled
from hateful_memes.data.options import PathName, ReadOptions
from hateful_memes.evaluation.scores import Result, score_tasks
from hateful_memes.evaluation.submission import Submission, read_predictions
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task

log = logging.getLogger(__name__)


def score(
    predictions: PathName,
    gold: PathName,
    *,
    overlap: bool = False,
    label_columns: Sequence[str] = (),
    empty_label: str | Sequence[str] | None = None,
) -> Result:
    """Score every task that both files have. Gold ids without a prediction are an error, unless `overlap`.

    >>> score("predictions.jsonl", "dev_seen.json")["hate"]["macro_roc_auc"]  # doctest: +SKIP
    """
    if Path(gold).is_dir():
        raise UserError(f"Expected one table of gold labels, but {gold} is a folder. Name the split's file in it.")
    given = read_predictions(predictions)
    table = read_labelled(gold, label_columns=label_columns, empty_label=empty_label)
    labelled = [task for task, labels in table.labels.items() if labels is not None]
    if not labelled:
        raise UserError(f"{gold} has no labels. {NO_LABELS}")
    empty = set(map(label_key, ReadOptions(empty_label=empty_label).empty_labels))
    tasks = [_as_predicted(task, given, empty) for task in labelled if task.name in given.labels]
    labels = table.gold(tasks or labelled)
    rows = np.flatnonzero(~np.isnan(labels).all(axis=1))  # A meme without labels needs no prediction.
    aligned = given.align([table.memes[row].id for row in rows], tasks or labelled, overlap=overlap)
    if skipped := given.labels.keys() ^ {task.name for task in labelled}:
        log.info("Not scored, because only one of the files has them: %s.", ", ".join(sorted(skipped)))
    return score_tasks(tasks, aligned.scores, labels[rows][aligned.rows], empty_scores=aligned.empty_scores)


def _as_predicted(task: Task, given: Submission, empty: set[str]) -> Task:
    """A user's own task has the model's labels, as in `evaluate`: a small gold file seldom shows them all."""
    if task.empty or task.labels == (task.name,):
        return task
    labels = tuple(label for label in given.labels[task.name] if label_key(label) not in empty)
    if unscored := [label for label in task.labels if label_key(label) not in map(label_key, labels)]:
        if len(unscored) == len(task.labels):
            return task  # Aligning then names the first missing label.
        log.warning("%s has no scores for these labels, so they are left out: %s", given.name, ", ".join(unscored))
    return Task(task.name, labels)
