"""The shared task's submission format: one row per meme, with `pred_<task>` holding each label's score."""

from collections.abc import Sequence

import numpy as np

from hateful_memes.models.labels import Task, task_columns

PREFIX = "pred_"


def prediction_fields(tasks: Sequence[Task], probabilities: np.ndarray) -> dict[str, dict[str, float]]:
    """One meme's probabilities `[labels]` as `{"pred_hate": {"hateful": 0.12, "not_hateful": 0.88}, ...}`."""
    row = np.asarray(probabilities, dtype=np.float64)
    return {
        PREFIX + task.name: dict(zip(task.reported_labels, task.with_empty(row[columns]).tolist(), strict=True))
        for task, columns in task_columns(tasks).items()
    }
