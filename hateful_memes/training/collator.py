"""What Transformers' `Trainer` needs to train any system on rows of memes."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from datasets import Dataset, Features
from PIL import Image
from torch import Tensor
from transformers import EvalPrediction, PreTrainedModel

from hateful_memes.data.columns import class_columns, gold_of, labelled_rows, tasks_of
from hateful_memes.data.label_values import gold_matrix
from hateful_memes.data.rows import a_few
from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.models.captions import Captioner
from hateful_memes.models.config import tasks_in
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import read_frames
from hateful_memes.models.labels import label_names
from hateful_memes.models.modeling_base import MemeModel, label_loss
from hateful_memes.models.ocr import read_picture
from hateful_memes.models.pipeline import for_captioner
from hateful_memes.models.pipeline_inputs import FIELDS, as_meme
from hateful_memes.models.processor import MemeProcessor, Window

log = logging.getLogger(__name__)

Row = Mapping[str, Any]


class MemeCollator:
    """Turns rows of an exported data set, or of `load_memes`, into a model's inputs and `labels`.

    `features` are the data set's, by which its labels are matched to the model's by name. A label is NaN where a meme
    is not labelled for its task. A stock classifier's loss would then be NaN too, so `model` is given one that skips
    those. Of a long text or an animation, the first window and frame are taken.

        >>> collate = MemeCollator(model, processor, memes["train"].features)
        >>> arguments = TrainingArguments("runs/tuned", remove_unused_columns=False)
        >>> Trainer(model, arguments, collate, memes["train"], compute_metrics=collate.compute_metrics).train()
    """

    def __init__(self, model: PreTrainedModel, processor: MemeProcessor, features: Features) -> None:
        if not isinstance(features, Features):
            raise UserError(f'Expected features, such as memes["train"].features, but found {type(features).__name__}.')
        self.tasks = tasks_in(model.config)
        self.processor = self.tokenizer = processor  # Without `processing_class`, `Trainer` saves `tokenizer`.
        columns = Dataset.from_dict({name: [] for name in features}, features)
        self.classes = Features({name: features[name] for name in class_columns(columns)})
        self._has_warned = False
        self._match(columns)
        if not isinstance(model, MemeModel):
            model.register_forward_hook(_skip_unknown_labels, with_kwargs=True)
            model.accepts_loss_kwargs = False  # The loss is a mean, which `Trainer` has to scale when it accumulates.

    def __call__(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        if missing := [name for name in self.classes if name not in rows[0]] + ["text"] * ("text" not in rows[0]):
            raise UserError(
                f"Expected rows with {a_few(missing)}, but found only {a_few(rows[0]) or 'empty ones'}. "
                "Pass remove_unused_columns=False to TrainingArguments, and use data with the collator's features."
            )
        windows, frames = zip(*map(self._first_view, rows), strict=True)
        batch = self.processor.pad(windows)
        if self.processor.image_size and any(has_picture := [frame is not None for frame in frames]):
            pixels = self.processor.resize([Image.new("RGB", (1, 1)) if each is None else each for each in frames])
            batch["pixel_values"] = self.processor.normalise(pixels)
            if not all(has_picture):
                batch["has_picture"] = torch.tensor(has_picture)
        return batch | {"labels": torch.from_numpy(self._gold(rows))} if self.classes else batch

    def compute_metrics(self, found: EvalPrediction) -> dict[str, float]:
        """For each task, `TASK_macro_roc_auc`, `TASK_roc_auc` and `TASK_f1_micro`, as `evaluate` gives them.

        `macro_roc_auc` is the mean over the tasks. Undefined figures are left out.
        """
        logits = found.predictions[0] if isinstance(found.predictions, tuple) else found.predictions
        by_task = score_tasks(self.tasks, torch.tensor(logits).float().sigmoid().numpy(), found.label_ids)
        figures = {
            f"{task}_{name}": each[name]
            for task, each in by_task.items()
            for name in ("macro_roc_auc", "roc_auc", "f1_micro")
            if each["memes"] and each[name] is not None
        }
        defined = [each["macro_roc_auc"] for each in by_task.values() if each["macro_roc_auc"] is not None]
        return figures | {"macro_roc_auc": float(np.mean(defined))} if defined else figures

    def _match(self, columns: Dataset) -> None:
        """Refuse data that has nothing to teach the model, and name the labels that only one of the two has."""
        tasks, names = tasks_of(columns), np.array(label_names(self.tasks))
        given = np.array([label for task in tasks for label in task.labels])
        memes = {task: [(label,) if own == task else None for own in tasks for label in own.labels] for task in tasks}
        gold = np.full((len(given) + 1, len(names)), np.nan)  # Of a meme for each given label, and of a harmless one.
        with suppress(UserError):
            gold = gold_matrix({task: [*rows, ()] for task, rows in memes.items()}, self.tasks, "The data")
        used, advice = (gold[:-1] == 1).any(1), "`hateful-memes train --init-from` gives a model new labels."
        if len(given) and not used.any():
            raise UserError(
                f"Expected some of the model's labels ({a_few(names.tolist())}), with each task's in one column, but "
                f"found {a_few(given.tolist())}. {advice}"
            )
        if unused := given[~used].tolist():
            log.warning("The model has no output for %s, so those labels are not used. %s", a_few(unused), advice)
        if absent := names[(gold == 0).any(0) & ~(gold == 1).any(0)].tolist():
            log.warning("The data has no label %s, so those count as false for all of its memes.", a_few(absent))

    def _gold(self, rows: Sequence[Row]) -> np.ndarray:
        labels = Dataset.from_dict({name: [row[name] for row in rows] for name in self.classes}, self.classes)
        if len(labelled_rows(labels, self.tasks)):
            return gold_of(labels, self.tasks)
        return np.full((len(rows), len(label_names(self.tasks))), np.nan, np.float32)

    def _first_view(self, row: Row) -> tuple[Window, Image.Image | None]:
        meme = as_meme({name: row.get(name) for name in FIELDS})
        processor, text, caption, image = self.processor, meme.text, meme.caption, meme.image
        writes_caption = processor.reads_caption and caption is None and processor.captioner
        try:
            if image is None and (processor.needs_picture or text is None or writes_caption):
                raise UserError("Expected a picture, but it has none. Complete that row, or filter it out.")
            opens = processor.image_size or text is None or writes_caption
            frames = read_frames(image) if opens and image is not None else []
            text = read_picture(frames).text if text is None else text
            caption = self._captioner([for_captioner(frames[0])])[0] if writes_caption else caption
            windows = processor.windows(text, caption)
        except UserError as error:
            raise UserError(f"The meme {row.get('id', '')}: {error}") from None
        if (len(windows) > 1 or (processor.image_size and len(frames) > 1)) and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Some memes have a long text or several frames. `Trainer` gets the first window and frame of each, "
                "so its figures may differ from those of `hateful-memes evaluate`, which scores all."
            )
        return windows[0], frames[0] if frames else None

    @cached_property
    def _captioner(self) -> Captioner:
        return Captioner(str(self.processor.captioner))


def _skip_unknown_labels(model: PreTrainedModel, args: tuple, inputs: dict[str, Any], output: Any) -> Any:
    if (labels := inputs.get("labels")) is None:
        return output
    loss = label_loss(output[1], labels)
    return (loss, *output[1:]) if isinstance(output, tuple) else replace(output, loss=loss)
