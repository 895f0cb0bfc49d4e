"""Refusing data from which a model could learn nothing, or only to flag everything."""

from collections.abc import Collection, Mapping, Sequence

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


def require_both_classes(train: Dataset, tasks: Sequence[Task], inherited: Collection[str] = ()) -> None:
    """Each task needs memes that have a label and memes that have none. One that `train` lacks altogether passes.

    So does one of the tasks that the model has `inherited` from a parent, as long as some other task is sound.
    """
    gold, origin = gold_of(train, tasks), origin_of(train)
    # With `--empty-label ""`, the user has said that only a blank is harmless, however few there are.
    exhaustive = any("" in ReadOptions(empty_label=own.empty_label).empty_labels for own in (origin, *origin.sources))
    rows = {task: gold[~np.isnan(gold[:, part]).any(axis=1), part] for task, part in task_columns(tasks).items()}
    faults = {task.name: _fault(task, own, exhaustive) for task, own in rows.items() if len(own)}
    for name, fault in faults.items():
        if fault and (name not in inherited or all(faults.values())):
            raise UserError(fault)


def _fault(task: Task, gold: np.ndarray, exhaustive: bool) -> str | None:
    one_class = f"Expected two classes in the task {task.name!r}, but all {len(gold):,} training memes are"
    if not gold.any():
        return f"{one_class} harmless. Label some that are not, or leave the task out with --task."
    if (gold == gold[0]).all():
        shared = a_few(label for label, has in zip(task.labels, gold[0], strict=True) if has)
        return f'{one_class} {shared}. Add harmless ones, or pass --empty-label "" if a blank cell means harmless.'
    if gold.any(axis=1).all() and not exhaustive:
        return (
            f"Every training meme has one of the labels of {task.name!r} ({a_few(task.labels)}), so the model "
            'would flag every meme. Name the harmless value with --empty-label, or pass --empty-label "" if '
            "blank cells are harmless or no value is."
        )
    return None
