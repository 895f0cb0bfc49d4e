"""Refusing data from which a model could learn nothing, or only to flag everything."""

from collections.abc import Mapping, Sequence

import numpy as np
from datasets import Dataset

from hateful_memes.data.columns import column_of, gold_of, is_labelled, origin_of
from hateful_memes.data.label_values import NO_LABELS
from hateful_memes.data.options import ReadOptions
from hateful_memes.data.origin import SOURCE_COLUMN
from hateful_memes.data.rows import a_few
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task, task_columns


def training_split(splits: Mapping[str, Dataset]) -> Dataset:
    """The split named `train`, which must have labels."""
    if "train" not in splits:
        raise UserError(
            f"Expected a split named 'train', but the data has only {a_few(splits)}. Name the training table `train`."
        )
    train = splits["train"]
    if not is_labelled(train):
        others = [name for name in train.column_names if name not in ("id", "text", "image", "caption", SOURCE_COLUMN)]
        likely = [name for name in others if 2 <= len(set(column_of(train, name)) - {""}) <= min(20, len(train) // 2)]
        hint = f" These columns look like labels: {a_few(likely)}." if likely else ""
        raise UserError(f"Expected labels in the split 'train', but found none. {NO_LABELS}{hint}")
    return train


def require_both_classes(train: Dataset, tasks: Sequence[Task]) -> None:
    """Each task needs memes that have a label and memes that have none. One that `train` lacks altogether passes."""
    gold, origin = gold_of(train, tasks), origin_of(train)
    # With `--empty-label ""`, the user has said that only a blank is harmless, however few there are.
    exhaustive = any("" in ReadOptions(empty_label=own.empty_label).empty_labels for own in (origin, *origin.sources))
    for task, columns in task_columns(tasks).items():
        rows = gold[~np.isnan(gold[:, columns]).any(axis=1), columns]
        if not len(rows):
            continue
        if not rows.any():
            raise UserError(
                f"Expected two classes in the task {task.name!r}, but all {len(rows):,} training memes are harmless. "
                "Label some that are not, or leave the task out with --task."
            )
        if (rows == rows[0]).all():
            shared = a_few([label for label, has in zip(task.labels, rows[0], strict=True) if has])
            raise UserError(
                f"Expected two classes in the task {task.name!r}, but all {len(rows):,} training memes are {shared}. "
                'Add harmless ones, or pass --empty-label "" if a blank cell means harmless.'
            )
        if rows.any(axis=1).all() and not exhaustive:
            raise UserError(
                f"Every training meme has one of the labels of {task.name!r} ({a_few(task.labels)}), so the model "
                'would flag every meme. Name the harmless value with --empty-label, or pass --empty-label "" if '
                "blank cells are harmless or no value is."
            )
