"""Scoring a checkpoint on labelled memes."""

import logging
import os
from typing import Any

import numpy as np
from datasets import Dataset
from torch import nn

from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.data.columns import column_of, gold_of, memes_of, require_images, tasks_of
from hateful_memes.data.held_out import choose_splits
from hateful_memes.data.recognition import meme_keys, picture_keys
from hateful_memes.evaluation.scores import score_groups, score_tasks
from hateful_memes.inference.loading import pipeline
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import task_columns
from hateful_memes.models.modeling_base import memories
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.runtime.processes import progress

log = logging.getLogger(__name__)


def evaluate(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    on: str | None = None,
    by: str | None = None,
    precision: str = "auto",
    captioner: str | None = None,
    **data_options: Any,
) -> dict[str | None, dict[str, Any]]:
    """The figures of each task on each split that `choose_splits` picks.

    Each task's figures include `trained_on`, the number of these memes that the model was trained on, and with `by`,
    `groups`, the figures for each value of that column.
    """
    checkpoint = load_checkpoint(model)
    run = RunRecord.of(checkpoint.model.config.to_dict())
    splits = choose_splits(data, run.to_json(), on, data_options)
    if warning := run.threshold_warning():
        log.warning(warning)
    classify = pipeline(checkpoint, precision=precision, captioner=captioner)
    known = checkpoint.trained_on | _added_to_memory(checkpoint.model)
    return {name: _evaluate_split(classify, known, split, name, by) for name, split in splits.items()}


def _added_to_memory(model: nn.Module) -> set[str]:
    """An added meme gets its own labels back, so it counts as trained on."""
    return {
        key
        for memory in memories(model).values()
        for id_, text in zip(memory.ids[memory.first_added :], memory.texts[memory.first_added :], strict=True)
        for key in picture_keys(memory.pictures[str(id_)], text)
    }


def _evaluate_split(
    classify: MemeClassificationPipeline, trained_on: set[str], split: Dataset, name: str | None, by: str | None
) -> dict[str, Any]:
    labelled = {task.name for task in tasks_of(split)}
    tasks = [task for task in classify.tasks if task.name in labelled] or classify.tasks
    gold, groups, memes = gold_of(split, tasks), column_of(split, by) if by else None, memes_of(split)
    if classify.processor.image_size:
        require_images(split)
    if left_out := [task.name for task in classify.tasks if task not in tasks]:
        log.warning("The data has no labels for %s.", ", ".join(left_out))
    if unread := sum(meme.text is None for meme in memes):
        log.info(f"{unread:,} memes come without text, so it is read from their images.")
    rows = []
    with progress("Scoring", len(memes)) as bar:
        for prediction in classify.score(memes):
            if error := prediction.meme.error:  # A score over part of a split would not compare with any other.
                raise UserError(f"Cannot score the meme {prediction.meme.id}: {error}")
            rows.append(prediction.probabilities)
            bar.update()
    columns = np.r_[tuple(task_columns(classify.tasks)[task] for task in tasks)]
    scores, thresholds = np.stack(rows)[:, columns], np.array(classify.model.config.thresholds)[columns].tolist()
    seen = sum(not keys.isdisjoint(trained_on) for keys in meme_keys(split))
    log.log(
        logging.WARNING if seen else logging.INFO,
        f"{name or 'The table'}: the model was trained on {seen:,} of these {len(memes):,} memes.",
    )
    result = score_tasks(tasks, scores, gold, thresholds)
    by_group = score_groups(tasks, scores, gold, thresholds, groups) if groups else {}
    for task, figures in result.items():
        figures |= {"trained_on": seen, **({"groups": by_group[task]} if by_group else {})}
    return result
