"""Fitting a parent's model to the tasks of the run that goes on from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hateful_memes.models.config import config_fields, part_config, tasks_in
from hateful_memes.models.labels import Task, label_names, task_columns
from hateful_memes.systems.context import BuildContext, TrainedSystem
from hateful_memes.training.optimiser import label_layer, prior_logits


def shared_columns(earlier: Sequence[Task], tasks: Sequence[Task]) -> dict[int, int]:
    """For each label of `tasks` that `earlier` has too, its column there."""
    old, new = ([(task.name, label) for task in each for label in task.labels] for each in (earlier, tasks))
    return {column: old.index(label) for column, label in enumerate(new) if label in old}


def carried_over(labels: Tensor, earlier: Sequence[Task], tasks: Sequence[Task]) -> Tensor:
    """Gold `[rows, labels]` of the `earlier` tasks, for `tasks`. A new task is unknown, and a new label is absent."""
    gold, before = torch.full((len(labels), len(label_names(tasks))), torch.nan), task_columns(earlier)
    for task, columns in task_columns(tasks).items():
        if same := next((each for each in earlier if each.name == task.name), None):
            gold[:, columns] = labels[:, before[same]][:, :1] * 0  # NaN stays NaN.
    shared = shared_columns(earlier, tasks)
    gold[:, list(shared)] = labels[:, list(shared.values())]
    return gold


def parent_for_tasks(context: BuildContext) -> TrainedSystem:
    """The parent with the run's tasks. A label that it knows keeps its weights, and a new one starts at its prior."""
    assert context.parent
    model, gold = context.parent.model, context.train.gold
    shared, rescaling = shared_columns(tasks_in(model.config), context.tasks), getattr(model.config, "rescaling", None)
    if layer := label_layer(model, model.config.num_labels):
        bias = prior_logits(gold)
        weight, new, old = torch.zeros(len(bias), layer.in_features), list(shared), list(shared.values())
        weight[new] = layer.weight.detach()[old]
        layer.weight, layer.out_features = torch.nn.Parameter(weight), len(bias)
        if layer.bias is not None:
            bias[new] = layer.bias.detach()[old]
            layer.bias = torch.nn.Parameter(bias)
    _set_tasks(model, context.tasks)
    kept = {column: earlier for column, earlier in shared.items() if np.isnan(gold[:, column]).all()}
    if rescaling and kept:  # Their thresholds stay the parent's, and hold only for scores that are rescaled alike.
        model.config.rescaling = [
            [values[kept[column]] if column in kept else neutral for column in range(gold.shape[1])]
            for values, neutral in zip(rescaling, (1.0, 0.0), strict=True)
        ]
    return TrainedSystem(model, context.parent.processor, [])


def _set_tasks(model: Any, tasks: Sequence[Task]) -> None:
    """Also of a classifier inside, whose config is nested in the model's under the same name."""
    model.config.update(config_fields(model.config.system, tasks))
    if hasattr(model, "num_labels"):
        model.num_labels = model.config.num_labels
    for name, inner in model.named_children():
        if isinstance(getattr(model.config, name, None), dict) and hasattr(getattr(inner, "config", None), "tasks"):
            _set_tasks(inner, tasks)
            setattr(model.config, name, part_config(inner.config))


def is_one_class(gold: np.ndarray) -> bool:
    """Whether memes are labelled for a task, and all alike. `gold` is `[memes, its labels]`, NaN where unknown."""
    return len(np.unique(gold[np.isfinite(gold).all(axis=1)], axis=0)) == 1
