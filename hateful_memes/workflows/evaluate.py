"""Scoring a checkpoint on labelled memes."""

import logging
import os
from typing import Any

import numpy as np
from datasets import Dataset

from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.data.columns import column_of
from hateful_memes.data.held_out import choose_splits
from hateful_memes.evaluation.scores import score_groups, score_task
from hateful_memes.evaluation.task_scores import TaskScores, scores_by_task
from hateful_memes.inference.loading import pipeline
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.runtime.devices import Device
from hateful_memes.workflows.labelled_scores import known_keys, score_labelled, seen_in

log = logging.getLogger(__name__)


def evaluate(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    on: str | None = None,
    by: str | None = None,
    precision: str = "auto",
    captioner: str | None = None,
    device: Device | None = None,
    **data_options: Any,
) -> dict[str | None, dict[str, Any]]:
    """The figures of each task on each split that `choose_splits` picks.

    Beside those of `score_tasks`, a task has `trained_on` and `unread`, the numbers of its memes that the model has
    seen and whose text could not be read. `promises` checks a false-positive rate that its thresholds were chosen for,
    and with `by`, `groups` has the figures for each value of that column.
    """
    checkpoint = load_checkpoint(model)
    run = RunRecord.of(checkpoint.model.config.to_dict())
    splits = choose_splits(data, run.to_json(), on, data_options)
    classify = pipeline(checkpoint, precision=precision, captioner=captioner, device=device)
    known = known_keys(checkpoint)
    return {name: _evaluate_split(classify, run, known, split, name, by) for name, split in splits.items()}


def _evaluate_split(
    classify: MemeClassificationPipeline,
    run: RunRecord,
    known: set[str],
    split: Dataset,
    name: str | None,
    by: str | None,
) -> dict[str, Any]:
    groups, found = column_of(split, by) if by else None, score_labelled(classify, split)
    tasks, thresholds, seen = classify.tasks, classify.model.config.thresholds, seen_in(split, known) | found.matched
    log.log(
        logging.WARNING if seen.any() else logging.INFO,
        f"{name or 'The table'}: the model was {'trained or calibrated' if run.calibrated else 'trained'} on "
        f"{seen.sum():,} of these {len(seen):,} memes.",
    )
    by_task = scores_by_task(tasks, found.scores, found.gold, thresholds=thresholds)
    if left_out := [scored.task.name for scored in by_task if not len(scored.rows)]:
        log.warning("The data has no labels for %s.", ", ".join(left_out))
    by_group = score_groups(tasks, found.scores, found.gold, thresholds, groups) if groups else {}
    result = {}
    for scored in (each for each in by_task if len(each.rows)):
        figures = result[scored.task.name] = score_task(scored)
        figures |= {"trained_on": int(seen[scored.rows].sum()), "unread": int(found.unread[scored.rows].sum())}
        for rates, threshold in zip(figures["at_thresholds"].values(), thresholds[scored.columns], strict=True):
            rates["threshold"] = threshold
        if max_fpr := run.promised_fpr(scored.task.name, scored.columns):
            figures["promises"] = _check_promises(scored, ~seen[scored.rows], max_fpr)
        if by_group:
            figures["groups"] = by_group[scored.task.name]
    return result


def _check_promises(scored: TaskScores, unseen: np.ndarray, max_fpr: float) -> dict[str, Any]:
    checks = {label: decisions.check_promise(max_fpr) for label, decisions in scored.decisions(unseen).items()}
    if broken := [label for label, check in checks.items() if check["verdict"] == "broken"]:
        log.warning(
            f"The promised false-positive rate of {max_fpr:g} no longer holds for {', '.join(broken)}. "
            f"Run `hateful-memes calibrate --max-fpr {max_fpr:g}` on these memes."
        )
    return checks
