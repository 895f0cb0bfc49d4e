"""The labelled memes that a user asks to add, in any form, as memes and their labels by task."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from datasets import Dataset

from hateful_memes.data.columns import gold_of, is_labelled, memes_of, require_images, tasks_of
from hateful_memes.data.label_values import label_key
from hateful_memes.models.added import Labels, labels_in
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task, label_names
from hateful_memes.models.meme import Meme
from hateful_memes.models.pipeline_inputs import as_meme

log = logging.getLogger(__name__)

Memes: TypeAlias = Dataset | Mapping[str, Dataset] | Iterable[Mapping[str, Any]]


def labelled_memes(memes: Memes, tasks: Sequence[Task]) -> list[tuple[Meme, Labels]]:
    if isinstance(memes, Mapping) and not all(isinstance(split, Dataset) for split in memes.values()):
        memes = [memes]
    if isinstance(memes, Dataset | Mapping):
        splits = [memes] if isinstance(memes, Dataset) else list(memes.values())
        pairs = [pair for split in [*filter(is_labelled, splits)] or splits for pair in _from_split(split, tasks)]
    else:
        pairs = [_from_dict(meme, tasks) for meme in memes]
    if not (labelled := [(meme, labels) for meme, labels in pairs if labels]):
        raise UserError("Expected labelled memes to add, but found none.")
    if len(labelled) < len(pairs):
        log.warning(f"Left out {len(pairs) - len(labelled):,} memes that have no label for any of the model's tasks.")
    return labelled


def _from_split(split: Dataset, tasks: Sequence[Task]) -> Iterable[tuple[Meme, Labels]]:
    require_images(split)
    gold, known = gold_of(split, tasks), {task.name: task.labels for task in tasks}
    for own in (task for task in tasks_of(split) if task.name in known):
        keys, columns = set(map(label_key, known[own.name])), gold_of(split, [own, *tasks]).T
        used = [label for label, column in zip(own.labels, columns, strict=False) if (column == 1).any()]
        _refuse_unknown([label for label in used if label_key(label) not in keys], known[own.name])
    return zip(memes_of(split), (labels_in(row, tasks) for row in gold), strict=True)


def _from_dict(meme: Any, tasks: Sequence[Task]) -> tuple[Meme, Labels]:
    labels = meme.get("labels") if isinstance(meme, Mapping) and meme.get("image") is not None else None
    if isinstance(labels, list | tuple):
        _refuse_unknown(labels, names := label_names(tasks))
        return as_meme(meme), labels_in(np.array([name in labels for name in names]), tasks)
    if not isinstance(labels, Mapping) or not all(isinstance(own, list | tuple) for own in labels.values()):
        raise UserError(
            'Expected each meme as {"image": ..., "text": ..., "labels": [...]}, with [] for a harmless one, or with '
            '"labels": {task: [...]} for some tasks only, but found '
            f"{list(meme) if isinstance(meme, Mapping) else type(meme).__name__}."
        )
    known = {task.name: task.labels for task in tasks}
    _refuse_unknown(labels, known, "tasks")
    for task, own in labels.items():
        _refuse_unknown(own, known[task])
    return as_meme(meme), {task: [each for each in known[task] if each in labels[task]] for task in labels}


def _refuse_unknown(given: Iterable[str], known: Iterable[str], kind: str = "labels") -> None:
    if unknown := [name for name in given if name not in list(known)]:
        raise UserError(
            f"Expected {kind} among {list(known)}, but found {unknown}. Correct them, or retrain with them."
        )
