"""The memes that a user adds to a memory: their ids, their rows, and how they outlive a retraining."""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from hateful_memes.checkpoint.folder import read_config
from hateful_memes.memory.rows import memory_of
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import read_frames
from hateful_memes.models.labels import Task, task_columns, tasks_from_json
from hateful_memes.models.meme import Meme, plain_text
from hateful_memes.models.memory import MEMORY_FILE, Memory, under
from hateful_memes.models.modeling_base import embed_images
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.registry import MODEL_CLASSES
from hateful_memes.models.views import Encoded, embed_frames, view_batches
from hateful_memes.runtime.processes import progress

MEMES_PER_STEP = 32

Labels = dict[str, list[str]]  # For each task, the labels that apply.


@dataclass(frozen=True)
class AddedMeme:
    """`picture` is the image file."""

    picture: bytes
    text: str
    labels: Labels

    @property
    def id(self) -> str:
        content = json.dumps([hashlib.sha256(self.picture).hexdigest(), plain_text(self.text)])
        return f"added-{hashlib.sha256(content.encode()).hexdigest()[:16]}"


def is_editable(model_type: str | None) -> bool:
    return getattr(MODEL_CLASSES.get(model_type or ""), "editable_memory", False)


def labels_in(row: Tensor | np.ndarray, tasks: Sequence[Task]) -> Labels:
    """A 0/1 `[labels]` row by name."""
    return {
        task.name: [label for label, applies in zip(task.labels, row[columns].tolist(), strict=True) if applies]
        for task, columns in task_columns(tasks).items()
    }


def stored_memory(folder: Path) -> Memory:
    """The memory of a Fusion or MNN checkpoint as it is on disk now, without the model."""
    memory, file = Memory(), folder / MEMORY_FILE
    try:
        if file.exists():
            memory.load_tensors(under("memory/", load_file(file)))
    except (SafetensorError, KeyError, ValueError) as error:
        raise UserError(f"Expected a memory, but {file} is damaged ({error}). Restore it, or delete it.") from error
    return memory


def without(memory: Memory, ids: Collection[str]) -> Memory:
    """A new memory that lacks the memes with these ids."""
    rows = [row for row, id_ in enumerate(memory.ids) if str(id_) not in ids]
    rest = Memory()
    rest.fill(
        [memory.ids[row] for row in rows],
        [memory.texts[row] for row in rows],
        {name: column[rows].cpu() for name, column in memory.columns.items() if rows},
        {id_: picture for id_, picture in memory.pictures.items() if id_ not in ids},
    )
    return rest


def extended(memory: Memory, newer: Memory) -> Memory:
    """A new memory with the added memes of `newer` last. They replace their own earlier entries."""
    both = without(memory, newer.pictures)
    columns = {name: torch.cat([both.columns.get(name, column[:0]), column]) for name, column in newer.columns.items()}
    both.fill(both.ids + newer.ids, both.texts + newer.texts, columns, both.pictures | newer.pictures)
    return both


@torch.no_grad()
def as_memory(model: Any, processor: MemeProcessor, memes: Sequence[AddedMeme]) -> Memory:
    """A memory of these memes alone, embedded as `model` embeds what it scores. Of repeats, the last counts."""
    last = {meme.id: index for index, meme in enumerate(memes)}
    ids = sorted(last, key=last.__getitem__)
    memes = [memes[last[id_]] for id_ in ids]
    owners, batches = [], []
    with progress("Embedding added memes", len(memes)) as bar:
        for start in range(0, len(memes), MEMES_PER_STEP):
            step = memes[start : start + MEMES_PER_STEP]
            for batch_owners, inputs in view_batches(processor, _encoded(model, processor, step), model.device):
                image_embeds = inputs.pop("image_embeds")
                batches.append(model.memory_keys(inputs, image_embeds))
                owners += [start + owner for owner in batch_owners]
            bar.update(len(step))
    in_order, order = torch.tensor(owners).sort(stable=True)
    columns = {name: torch.cat([batch[name] for batch in batches]).cpu()[order] for name in batches[0]}
    names = [(task.name, label) for task in tasks_from_json(model.config.tasks) for label in task.labels]
    gold = np.array([[label in meme.labels[task] for task, label in names] for meme in memes], np.float32)
    memory = memory_of([Meme(meme.text, id=meme.id) for meme in memes], gold, in_order.tolist(), columns)
    memory.pictures, memory.first_added = {meme.id: meme.picture for meme in memes}, 0
    return memory


def _encoded(model: Any, processor: MemeProcessor, memes: Sequence[AddedMeme]) -> list[Encoded]:
    pixels = [processor.resize(read_frames(meme.picture)) for meme in memes]
    embedded = embed_frames(partial(embed_images, model), processor, pixels, model.device)
    return [Encoded(processor.windows(meme.text), frames) for meme, frames in zip(memes, embedded, strict=True)]


def memes_to_keep(folder: Path, model_type: str | None, tasks: Sequence[Task]) -> list[AddedMeme]:
    """The memes that were added to the checkpoint in `folder`, oldest first. Refuse a successor that would lose any."""
    if not (folder / MEMORY_FILE).exists() or not is_editable((config := read_config(folder))["model_type"]):
        return []
    memory, earlier = stored_memory(folder), tasks_from_json(config["tasks"])
    rows = {str(memory.ids[row]): row for row in range(memory.first_added, len(memory))}
    memes = [
        AddedMeme(memory.pictures[id_], memory.texts[row], labels_in(memory.columns["labels"][row], earlier))
        for id_, row in rows.items()
    ]
    if memes and (obstacle := _obstacle(memes, model_type, tasks)):
        raise UserError(
            f"The memory in {folder} has added memes ({len(memes):,}), which this would lose: {obstacle}. "
            "Choose another folder, or first take them out with `hateful-memes memory remove`."
        )
    return memes


def _obstacle(memes: Sequence[AddedMeme], model_type: str | None, tasks: Sequence[Task]) -> str | None:
    if not is_editable(model_type):
        return "the new model cannot hold them"
    known = {task.name: task.labels for task in tasks}
    if known.keys() != memes[0].labels.keys():
        return f"they are labelled for the tasks {list(memes[0].labels)}, and the new model has {list(known)}"
    lost = {label for meme in memes for task in known for label in meme.labels[task] if label not in known[task]}
    return f"the new model lacks their labels {sorted(lost)}" if lost else None
