"""The thresholds and the record of its run that a checkpoint is saved with."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from hateful_memes.checkpoint.folder import Checkpoint
from hateful_memes.checkpoint.run_record import RunRecord, SplitResults
from hateful_memes.evaluation.scores import constant_scores, no_better_than_constant, prevalence, score_tasks
from hateful_memes.evaluation.thresholds import choose_thresholds
from hateful_memes.models.labels import task_columns
from hateful_memes.systems.context import TrainedSystem
from hateful_memes.systems.settings import Settings, public_name
from hateful_memes.workflows.run_splits import RunSplits


def recorded(
    trained: TrainedSystem,
    splits: RunSplits,
    settings: Settings,
    validation: np.ndarray,
    held_out: Mapping[str, np.ndarray] | None = None,
) -> Checkpoint:
    """Choose the thresholds, and write `config.run` from the scores. Without `held_out` the run is unfinished."""
    config, tasks = trained.model.config, splits.tasks
    scored = {name: (scores, splits.held_out[name].gold) for name, scores in (held_out or {}).items()}
    selection_name, selection = splits.validation_name, (validation, splits.validation.gold)
    if trained.held_back:  # The validation split then chose nothing.
        scored = {selection_name: selection, **scored} if len(validation) else scored
        selection_name, selection = "cross-validation of train", trained.held_back
    thresholds = choose_thresholds(tasks, *selection, settings.max_fpr)
    inherited, columns = splits.inherited_thresholds, task_columns(tasks)
    config.thresholds = [inherited.get(column, value) for column, value in enumerate(thresholds.values)]
    guessed = splits.parent.record.unchosen_thresholds if splits.parent else []
    unchosen = [task for task in thresholds.unchosen if columns[task].start not in inherited or task.name in guessed]

    def results(scores: np.ndarray, gold: np.ndarray) -> SplitResults:
        return {
            "scores": score_tasks(tasks, scores, gold, config.thresholds),
            "constant": score_tasks(tasks, constant_scores(splits.train.gold, len(gold)), gold),
            "no_better_than_constant": no_better_than_constant(tasks, scores, gold, splits.train.gold),
        }

    record = RunRecord(
        finished=held_out is not None,
        data=splits.origin.to_json(),
        training_memes=len(splits.train.gold),
        prevalence=prevalence(splits.train.gold).tolist(),
        base_models=list(map(public_name, trained.base_models)),
        recipe=settings.recipe,
        hyperparameters=asdict(settings.loop),
        seed=settings.seed,
        history=trained.history,
        max_fpr=settings.max_fpr,
        fpr_upper_bounds=thresholds.fpr_upper_bounds,
        unchosen_thresholds=[task.name for task in unchosen],
        selection={"split": selection_name, **results(*selection)},
        held_out={name: results(*split) for name, split in scored.items()},
    )
    config.run = record.to_json() | trained.details
    return Checkpoint(trained.model, trained.processor, splits.trained_on)
