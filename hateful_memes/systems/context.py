"""The data and settings of one run, and the steps that its systems share."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor, nn
from transformers import PreTrainedModel

from hateful_memes.checkpoint.folder import Checkpoint
from hateful_memes.data.columns import gold_of, labelled_rows, memes_of
from hateful_memes.features import cached
from hateful_memes.models.labels import Task, label_names
from hateful_memes.models.meme import Meme
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.views import Encoded, score_views
from hateful_memes.runtime.devices import current_device
from hateful_memes.runtime.hardware import fast_math
from hateful_memes.runtime.launch import processes_on_this_machine
from hateful_memes.runtime.processes import sharded
from hateful_memes.systems.settings import Recipe, Settings
from hateful_memes.training.loop import Stage, fit
from hateful_memes.training.tracking import Report


@dataclass
class Split:
    """Labelled memes as they were given. `gold` is `[memes, labels]`, with NaN where a meme lacks a task's labels."""

    dataset: Dataset
    tasks: Sequence[Task]

    @cached_property
    def given(self) -> list[Meme]:
        return memes_of(self.dataset)

    @cached_property
    def memes(self) -> list[Meme]:
        """The memes, each with its text."""
        return cached.with_texts(self.given)

    @cached_property
    def gold(self) -> np.ndarray:
        if not len(labelled_rows(self.dataset, self.tasks)):
            return np.full((len(self.dataset), len(label_names(self.tasks))), np.nan, np.float32)
        return gold_of(self.dataset, self.tasks)

    def encode(self, model: nn.Module, processor: MemeProcessor) -> list[Encoded]:
        memes = cached.with_captions(self.memes, processor.captioner) if processor.captioner else self.memes
        return cached.encode(model, processor, memes)


@dataclass
class TrainedSystem:
    """A finished system. `base_models` names what it started from, and `history` is its last stage's.

    `held_back` is scores and gold, from memes it did not train on, to choose thresholds by in place of validation's.
    `details` adds to the record of the run.
    """

    model: PreTrainedModel
    processor: MemeProcessor
    base_models: list[str]
    history: list[dict[str, Any]] = field(default_factory=list)
    held_back: tuple[np.ndarray, np.ndarray] | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def scores(self, split: Split) -> np.ndarray:
        return _scores(self.model, self.processor, split.encode(self.model, self.processor))


@dataclass
class BuildContext:
    """Each stage keeps its state in `folder`, so a stage that two systems need is trained once.

    `on_best` is given the model of each best epoch, of any stage, and its scores on `validation`.
    `parent` is the checkpoint that the run goes on from, which the builder may change. `report` is for trackers.
    """

    train: Split
    validation: Split
    settings: Settings
    folder: Path
    on_best: Callable[[TrainedSystem, np.ndarray], None] | None = None
    parent: Checkpoint | None = None
    report: Report | None = None

    @property
    def tasks(self) -> Sequence[Task]:
        return self.train.tasks

    def seed(self) -> None:
        """Call before building a model, so that its new weights do not depend on what was built before it."""
        torch.manual_seed(self.settings.seed)

    def fine_tune(self, trained: TrainedSystem, neighbours: Tensor | None = None) -> TrainedSystem:
        """Train a text classifier on each meme's first window and frame. `neighbours` is for RAC."""
        model, processor = trained.model, trained.processor
        examples, validation = self.train.encode(model, processor), self.validation.encode(model, processor)
        lengths = [len(example.windows[0]["input_ids"]) for example in examples]
        if neighbours is not None:
            retrieved = (model.memory.columns["tokens"].cpu()[neighbours[:, 0]] >= 0).sum(1)
            lengths = (torch.tensor(lengths) + retrieved).tolist()

        def inputs(indices: list[int]) -> dict[str, Tensor]:
            batch = processor.pad([examples[index].windows[0] for index in indices])
            if processor.image_size:
                batch["image_embeds"] = torch.stack([examples[index].views()[0][1] for index in indices])
            return batch if neighbours is None else batch | {"neighbours": neighbours[indices]}

        def on_best(scores: np.ndarray, history: list[dict[str, Any]]) -> None:
            if self.on_best:
                self.on_best(replace(trained, history=history), scores)

        validate = fast_math(current_device())(partial(_scores, model, processor, validation))
        history = self.fit(model.config.system, model, inputs, lengths, validate, self.settings.loop, on_best=on_best)
        return replace(trained, history=history)

    def fit(
        self,
        name: str,
        model: nn.Module,
        inputs: Callable[[list[int]], dict[str, Tensor]],
        lengths: Sequence[int],
        validate: Callable[[], np.ndarray],
        recipe: Recipe,
        **options: Any,
    ) -> list[dict[str, Any]]:
        options["report"] = self.report
        if self.parent:  # Its head has been trained already.
            recipe = replace(recipe, start_at_priors=False)
        stage = Stage(
            name, model, self.tasks, inputs, lengths, self.train.gold, validate, self.validation.gold, **options
        )
        return fit(stage, recipe, self.settings.seed, self.folder / self.settings.stage_file(name))


def decoding_workers() -> int:
    """A GPU needs images decoded ahead of it. A CPU has no core to spare for that."""
    return min(8, (os.cpu_count() or 1) // processes_on_this_machine()) if current_device().type == "cuda" else 0


def _scores(model: PreTrainedModel, processor: MemeProcessor, memes: Sequence[Encoded]) -> np.ndarray:
    model.to(current_device()).eval()
    return np.stack([scored.probabilities for scored in sharded(partial(score_views, model, processor), memes)])
