"""Teach a Fusion or MNN checkpoint a meme, with no training: add to its memory, remove from it, and list it."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from datasets import Dataset
from safetensors import SafetensorError
from torch import nn

from hateful_memes.checkpoint.folder import CONFIG_FILE, read_config
from hateful_memes.data.columns import gold_of, is_labelled, memes_of, require_images, tasks_of
from hateful_memes.data.label_values import label_key
from hateful_memes.features.cached import with_texts
from hateful_memes.inference.loading import pipeline
from hateful_memes.memory.added_memes import (
    AddedMeme,
    as_memory,
    extended,
    is_editable,
    labels_in,
    stored_memory,
    without,
)
from hateful_memes.models.errors import UserError
from hateful_memes.models.images import image_bytes
from hateful_memes.models.labels import Task, label_names, tasks_from_json
from hateful_memes.models.meme import Meme
from hateful_memes.models.memory import MEMORY_FILE, Memory
from hateful_memes.models.modeling_base import save_memories, works_without_memory
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.runtime.files import locked, replacing

LOCK_WAIT = 120  # Seconds. Another edit takes a moment; a training run is not waited for.

Model = str | os.PathLike[str] | MemeClassificationPipeline
Memes: TypeAlias = Dataset | Mapping[str, Dataset] | Iterable[Mapping[str, Any]]


def add_to_memory(model: Model, memes: Memes) -> list[str]:
    """Add labelled memes to the checkpoint in a local folder, and return their ids. A loaded pipeline sees it at once.

    `memes` is what `load_memes` gives, one split of that, or dicts of `image`, `labels` and `text`, which is read by
    OCR if it is absent. `labels` names those in `config.id2label` that apply, and is `[]` for a harmless meme.

        >>> add_to_memory(classify, [{"image": "meme.png", "text": "its words", "labels": ["hateful"]}])
        ['added-5c1f0e7a9b3d2c48']
    """
    folder, config = editable_checkpoint(model)
    tasks = tasks_from_json(config["tasks"])
    given, gold = _labelled(memes, tasks)
    added = [
        AddedMeme(image_bytes(meme.image or b""), meme.text or "", labels_in(row, tasks))
        for meme, row in zip(with_texts(given), gold, strict=True)
    ]
    classify = model if isinstance(model, MemeClassificationPipeline) else pipeline(folder, precision="fp32")
    newer = as_memory(classify.model, classify.processor, added)
    _edit(classify, folder, lambda memory: extended(memory, newer))
    return [meme.id for meme in added]


def remove_from_memory(model: Model, ids: str | int | Iterable[str | int]) -> None:
    """Remove memes, added ones or training ones, by the ids that `list_memory` gives. One unknown id stops it all."""
    folder, config = editable_checkpoint(model)
    unwanted = {str(ids)} if isinstance(ids, str | int) else set(map(str, ids))

    def remove(memory: Memory) -> Memory:
        if unknown := sorted(unwanted.difference(map(str, memory.ids))):
            raise UserError(
                f"Expected ids from the memory of {folder}, but it has no {', '.join(unknown[:5])}. "
                "`hateful-memes memory list` shows them. Nothing was removed."
            )
        rest = without(memory, unwanted)
        if not len(rest) and not works_without_memory(config):
            raise UserError("This model cannot work with an empty memory. Leave at least one meme in it.")
        return rest

    _edit(model, folder, remove)


def list_memory(model: Model, *, training: bool = False) -> list[dict[str, Any]]:
    """The added memes, newest first, and with `training` the training memes after them.

    >>> list_memory("runs/fusion")
    [{'id': 'added-5c1f0e7a9b3d2c48', 'added': True, 'text': 'its words', 'labels': ['hateful']}]
    """
    folder, config = editable_checkpoint(model)
    memory, names = stored_memory(folder), label_names(tasks_from_json(config["tasks"]))
    rows = [*reversed(range(memory.first_added, len(memory))), *range(memory.first_added if training else 0)]
    return [
        {
            "id": id_,
            "added": row >= memory.first_added,
            "text": memory.texts[row],
            "labels": [name for name, applies in zip(names, memory.columns["labels"][row], strict=True) if applies],
        }
        for id_, row in {memory.ids[row]: row for row in rows}.items()
    ]


def editable_checkpoint(model: Model) -> tuple[Path, dict[str, Any]]:
    name = model.model.name_or_path if isinstance(model, MemeClassificationPipeline) else os.fspath(model)
    if not name or not Path(name).is_dir():
        raise UserError(
            f"Expected a checkpoint in a local folder, but found {name!r}. "
            "Fetch one from the Hub with `hf download REPO --local-dir DIR`."
        )
    config = read_config(name)
    if not is_editable(config["model_type"]):
        raise UserError(
            f"Expected a system whose memory can be edited, but {name} is {config['system']}. "
            "Train one with --system fusion."
        )
    return Path(name), config


def _edit(model: Model, folder: Path, change: Callable[[Memory], Memory]) -> None:
    """The file is read and replaced under the folder's lock, so no edit undoes another, and none is seen half done."""
    loaded = model.model if isinstance(model, MemeClassificationPipeline) else None
    file = folder / MEMORY_FILE
    with locked(folder, wait=LOCK_WAIT):
        if loaded and json.loads((folder / CONFIG_FILE).read_bytes()).get("run") != loaded.config.run:
            raise UserError(f"{folder} was retrained after it was loaded. Load it again, and repeat the edit.")
        for leftover in folder.glob(f".{MEMORY_FILE}.*.part"):
            leftover.unlink()
        memory = change(stored_memory(folder))
        if len(memory):
            with replacing(file) as temporary:
                try:
                    save_memories(nn.ModuleDict({"memory": memory}), temporary)
                except SafetensorError as error:
                    raise OSError(f"Cannot write {file}, which stays as it was: {error}") from error
        else:
            file.unlink(missing_ok=True)
        if loaded:
            loaded.memory = memory


def _labelled(memes: Memes, tasks: Sequence[Task]) -> tuple[list[Meme], list[np.ndarray]]:
    """The memes and a 0/1 `[labels]` row for each."""
    if isinstance(memes, Mapping) and not all(isinstance(split, Dataset) for split in memes.values()):
        memes = [memes]
    if isinstance(memes, Dataset | Mapping):
        splits = [memes] if isinstance(memes, Dataset) else list(memes.values())
        pairs = [pair for split in [*filter(is_labelled, splits)] or splits for pair in _from_split(split, tasks)]
    else:
        pairs = [_from_dict(meme, label_names(tasks)) for meme in memes]
    if not pairs:
        raise UserError("Expected labelled memes to add, but found none.")
    return [meme for meme, _ in pairs], [row for _, row in pairs]


def _from_split(split: Dataset, tasks: Sequence[Task]) -> Iterable[tuple[Meme, np.ndarray]]:
    require_images(split)
    gold, known = gold_of(split, tasks), {task.name: task.labels for task in tasks}
    for own in (task for task in tasks_of(split) if task.name in known):
        keys = set(map(label_key, known[own.name]))
        used = [label for label, column in zip(own.labels, gold_of(split, [own]).T, strict=True) if column.any()]
        _refuse_unknown([label for label in used if label_key(label) not in keys], known[own.name])
    return zip(memes_of(split), gold, strict=True)


def _from_dict(meme: Any, names: Sequence[str]) -> tuple[Meme, np.ndarray]:
    if not isinstance(meme, Mapping) or meme.get("image") is None or not isinstance(meme.get("labels"), list | tuple):
        raise UserError(
            'Expected each meme as {"image": ..., "text": ..., "labels": [...]}, with [] for a harmless one, '
            f"but found {list(meme) if isinstance(meme, Mapping) else type(meme).__name__}."
        )
    _refuse_unknown([label for label in meme["labels"] if label not in names], names)
    return Meme(text=meme.get("text"), image=meme["image"]), np.isin(names, meme["labels"])


def _refuse_unknown(unknown: Sequence[str], known: Sequence[str]) -> None:
    if unknown:
        raise UserError(
            f"Expected labels among {list(known)}, but found {list(unknown)}. Correct them, or retrain with them."
        )
