"""The model that is being served, and what its predictions mean for a moderator."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hateful_memes.app.store.memes import Labels
from hateful_memes.explanations.explainer import Explainer
from hateful_memes.models.labels import HATE, Task, label_names, task_columns
from hateful_memes.models.pipeline import MemeClassificationPipeline, Prediction


class ServedModel:
    """`main` is the yes-or-no task that one key decides: `hate`, or else the first with a single label, if any."""

    def __init__(self, classify: MemeClassificationPipeline) -> None:
        config = classify.model.config
        self.classify, self.explainer = classify, Explainer(classify)
        self.source, self.system, self.thresholds = classify.model.name_or_path, config.system, config.thresholds
        self.name = Path(self.source).resolve().name if Path(self.source).exists() else self.source
        self.tasks: list[Task] = classify.tasks
        self.labels, self.columns = label_names(self.tasks), task_columns(self.tasks)
        single = [task for task in self.tasks if len(task.labels) == 1]
        self.main = HATE if HATE in single else next(iter(single), None)
        weights = [_digest(file) for file in sorted(Path(self.source).glob("model*.safetensors"))]
        described = [config.run, self.labels, self.thresholds, getattr(config, "_commit_hash", None), weights]
        self.identity = hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:12]

    def flags(self, scores: Sequence[float]) -> list[str]:
        """The labels that pass their thresholds."""
        return [name for name, score, limit in zip(self.labels, scores, self.thresholds, strict=True) if score > limit]

    def leading(self, scores: Sequence[float]) -> int:
        """The position of the label that a meme is ranked by: `hateful`, or else its highest, flagged ones first."""
        if HATE in self.columns:
            return self.columns[HATE].start
        return max(range(len(scores)), key=lambda index: (scores[index] > self.thresholds[index], scores[index]))

    def needs_review(self, prediction: Prediction) -> bool:
        """Only `hateful` counts where the model has it, so that its threshold sets the rate of false alarms."""
        scores = prediction.probabilities.tolist()
        leading = self.leading(scores)
        return prediction.unread or scores[leading] > self.thresholds[leading]

    def known(self, labels: Labels) -> Labels:
        """The part of a decision that this model has labels for. A store may have been filled under another."""
        own = {task.name: set(task.labels) for task in self.tasks}
        return {task: applying for task, applying in labels.items() if task in own and own[task] >= set(applying)}

    def in_words(self, labels: Labels) -> list[str]:
        """The labels that a decision applies, with `not hateful` and the like for a task where none does."""
        single = {task.name: task.labels[0] for task in self.tasks if len(task.labels) == 1}
        nothing = {task: f"not {single[task]}" if task in single else f"no {task}" for task in labels}
        return [word for task, applying in labels.items() for word in applying or [nothing[task]]]

    def overruled(self, probabilities: np.ndarray, labels: Labels) -> np.ndarray:
        result, decided = probabilities.copy(), self.known(labels)
        for task, columns in self.columns.items():
            if task.name in decided:
                result[columns] = np.isin(task.labels, decided[task.name])
        return result


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
