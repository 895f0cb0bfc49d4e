"""Teach a Fusion or MNN checkpoint a meme, with no training: add to its memory, remove from it, and list it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeGuard

from hateful_memes.checkpoint.folder import load_checkpoint, read_config, save_checkpoint
from hateful_memes.features.cached import with_texts
from hateful_memes.inference.loading import pipeline
from hateful_memes.memory.added_memes import (
    as_added,
    has_added_rows,
    has_key_of,
    is_editable,
    stored_added,
    stored_memory,
    with_keys_of,
)
from hateful_memes.memory.given_labels import Memes, labelled_memes
from hateful_memes.memory.rows import without
from hateful_memes.models.added import (
    WAIT,
    AddedMeme,
    AddedMemes,
    Labels,
    added_id,
    added_to,
    labels_in,
    names_of,
    spooled,
    write_added,
)
from hateful_memes.models.config import FORMAT_VERSION
from hateful_memes.models.errors import UserError
from hateful_memes.models.hub_publishing import CARD_FILE
from hateful_memes.models.images import image_bytes
from hateful_memes.models.labels import Task, tasks_from_json
from hateful_memes.models.meme import ImageSource
from hateful_memes.models.memory import ADDED_FILE, MEMORY_FILE, Memory
from hateful_memes.models.modeling_base import works_without_memory, write_memories
from hateful_memes.models.outdated import correct_folder
from hateful_memes.models.pipeline import MemeClassificationPipeline
from hateful_memes.runtime.devices import Device
from hateful_memes.runtime.files import locked, write_text
from hateful_memes.runtime.processes import progress
from hateful_memes.starter import is_starter, resolve

Model = str | os.PathLike[str] | MemeClassificationPipeline


def add_to_memory(model: Model, memes: Memes, *, device: Device | None = None) -> list[str]:
    """Add labelled memes to the checkpoint in a local folder, and return their ids. Their copies get their labels.

    `memes` is what `load_memes` gives, one split of that, or dicts of `image`, `labels` and `text`, which is read by
    OCR if it is absent. `labels` names those in `config.id2label` that apply, and is `[]` for a harmless meme. For
    some tasks only, it is a dict such as `{"hate": ["hateful"]}`. A pipeline keeps its own `device`.

        >>> add_to_memory(classify, [{"image": "meme.png", "text": "its words", "labels": ["hateful"]}])
        ['added-5c1f0e7a9b3d2c48']
    """
    tasks = model.tasks if _is_apart(model) else tasks_from_json(editable_checkpoint(model)[1]["tasks"])
    given, labels = zip(*labelled_memes(memes, tasks), strict=True)
    classify, ids = model if isinstance(model, MemeClassificationPipeline) else pipeline(model, device=device), []

    def embedded() -> Iterator[AddedMeme]:
        with progress("Embedding added memes", len(given)) as bar:
            for meme, own in zip(with_texts(given), labels, strict=True):
                yield (new := as_added(classify.model, classify.processor, meme, own))
                ids.append(new.id)
                bar.update()

    with spooled(embedded()) as ready, _editing(classify) as added:  # Others then wait only for the write.
        added.add(ready)
    return ids


def remove_from_memory(model: Model, ids: str | int | Iterable[str | int]) -> None:
    """Remove memes, added ones or training ones, by the ids that `list_memory` gives. One unknown id stops it all."""
    unwanted = {str(ids)} if isinstance(ids, str | int) else set(map(str, ids))
    with _editing(model) as added:
        if others := {id_ for id_ in unwanted if added.get(id_) is None}:
            _remove_training_memes(model, others)
        added.remove(unwanted)


def list_memory(model: Model, *, training: bool = False) -> list[dict[str, Any]]:
    """The added memes, newest first, and with `training` the training memes after them.

    `tasks` has the labels again, under each task that the meme is labelled for.

    >>> list_memory("runs/fusion")
    [{'id': 'added-5c1f0e7a9b3d2c48', 'added': True, 'text': 'its words', 'labels': ['hateful'], 'tasks': {...}}]
    """
    added, tasks = added_and_tasks(model)
    listed = [_listed(*entry, tasks, added=True) for entry in reversed(added.entries())]
    if training:
        memory = model.model.memory if _is_apart(model) else _stored_training_memes(model)
        for id_, row in {memory.ids[row]: row for row in range(memory.first_added)}.items():
            listed.append(_listed(id_, memory.texts[row], labels_in(memory.columns["labels"][row], tasks), tasks))
    return listed


def _stored_training_memes(model: Model) -> Memory:
    folder, config = _local_checkpoint(model)
    require_editable(config, str(folder))
    return stored_memory(folder)


def _listed(id_: str | int, text: str, labels: Labels, tasks: Sequence[Task], added: bool = False) -> dict[str, Any]:
    return {"id": id_, "added": added, "text": text, "labels": names_of(labels, tasks), "tasks": labels}


def added_and_tasks(model: Model) -> tuple[AddedMemes, list[Task]]:
    """A model's added memes, to read, and its tasks."""
    if _is_apart(model):
        return added_to(model.model), model.tasks
    folder, config = _local_checkpoint(model)
    return stored_added(folder), tasks_from_json(config["tasks"])


def added_labels(classify: MemeClassificationPipeline, image: ImageSource, text: str) -> Labels | None:
    """The labels with which this very file and text were added, or None if they were not."""
    meme = added_to(classify.model).get(added_id(image_bytes(image), text))
    return meme.labels if meme else None


def can_edit(classify: MemeClassificationPipeline) -> bool:
    """Whether this kind of model takes added memes."""
    return is_editable(classify.model.config.model_type)


def keep_memory_in(classify: MemeClassificationPipeline, folder: str | os.PathLike[str]) -> None:
    """From now on this pipeline's added memes are those in `folder`, and the model's own folder is left alone.

    A new folder starts with the model's added memes. Memes that were added under another model are embedded again.
    """
    require_editable(classify.model.config.to_dict(), classify.model.name_or_path)
    model, processor, file = classify.model, classify.processor, Path(folder).absolute() / ADDED_FILE
    kept = AddedMemes(file, is_apart=True)
    if not kept.is_saved:
        added_to(model).save(file)
    elif (oldest := next(iter(kept), None)) and not has_key_of(model, processor, oldest):
        write_added(file, with_keys_of(model, processor, kept, len(kept.entries())))
    model.added = kept


def editable_checkpoint(model: Model) -> tuple[Path, dict[str, Any]]:
    """The folder and the config of a model whose memory may be changed."""
    folder, config = _writable_checkpoint(model)
    require_editable(config, str(folder))
    return folder, config


def _writable_checkpoint(model: Model) -> tuple[Path, dict[str, Any]]:
    if is_starter(_name(model)):
        raise UserError(
            "The starter is read-only. Pass --output-dir DIR to `hateful-memes memory add`, which makes a copy of it "
            "there, or make one with `hateful-memes export starter --output-dir DIR`."
        )
    return _local_checkpoint(model)


def _name(model: Model) -> str:
    return model.model.name_or_path if isinstance(model, MemeClassificationPipeline) else os.fspath(model)


def _is_apart(model: Model) -> TypeGuard[MemeClassificationPipeline]:
    return isinstance(model, MemeClassificationPipeline) and added_to(model.model).is_apart


def _local_checkpoint(model: Model) -> tuple[Path, dict[str, Any]]:
    if not (name := _name(model)) or not Path(name := resolve(name)).is_dir():
        raise UserError(
            f"Expected a checkpoint in a local folder, but found {name!r}. "
            "Fetch one from the Hub with `hateful-memes export REPO --output-dir DIR`."
        )
    config = read_config(name)
    if not Path(name, ADDED_FILE).exists():  # An ensemble takes no new memes, but its members' can be taken out.
        require_editable(config, name)
    return Path(name), config


def require_editable(config: dict[str, Any], name: str) -> None:
    if not is_editable(config["model_type"]):
        raise UserError(
            f"Expected a system whose memory can be edited, but {name} is {config['system']}. "
            "Train one with --system fusion."
        )


@contextmanager
def _editing(model: Model) -> Iterator[AddedMemes]:
    """The added memes, in a file. A model's folder is locked meanwhile, so that no training run overwrites the edit."""
    loaded = model.model if isinstance(model, MemeClassificationPipeline) else None
    if loaded and _is_apart(model):
        yield loaded.added
        return
    folder, _config = _writable_checkpoint(model)
    with locked(folder, wait=WAIT):
        config, file = read_config(folder), folder.absolute() / ADDED_FILE
        if loaded and config.get("run") != loaded.config.run:
            raise UserError(f"{folder} was retrained after it was loaded. Load it again, and repeat the edit.")
        if config["format_version"] == 1 or has_added_rows(folder):
            _upgrade(folder)
        if loaded and (added_to(loaded).unsaved or added_to(loaded).file != file):
            loaded.memory, loaded.added = stored_memory(folder), AddedMemes(file)
        if not (added := AddedMemes(file)).is_saved:
            added.save(file)
        try:
            yield added
        finally:
            if not added:  # An upload would take even an empty file for data.
                file.unlink()


def _upgrade(folder: Path) -> None:
    """Save a checkpoint of format 1 again, with its added memes in their own file and with code that reads that."""
    correct_folder(folder)  # Or else the card of earlier weights would be kept.
    checkpoint = load_checkpoint(folder)
    model, card = checkpoint.model, (folder / CARD_FILE).read_text("utf-8") if (folder / CARD_FILE).exists() else None
    trained = without(model.memory, model.memory.pictures)
    model.memory = trained if len(trained) or not model.needs_memory else model.memory
    model.config.format_version = FORMAT_VERSION
    save_checkpoint(checkpoint, folder)
    if card:  # It may hold its owner's edits.
        write_text(folder / CARD_FILE, card)


def _remove_training_memes(model: Model, ids: set[str]) -> None:
    """This writes the file of training memes again."""
    memory = Memory() if _is_apart(model) else _stored_training_memes(model)
    if unknown := sorted(ids.difference(map(str, memory.ids))):
        raise UserError(
            f"Expected ids from the memory of {_name(model)}, but it has no {', '.join(unknown[:5])}. "
            "`hateful-memes memory list` shows them. Nothing was removed."
        )
    (folder, config), rest = editable_checkpoint(model), without(memory, ids)
    if not len(rest) and not works_without_memory(config):
        raise UserError("This model cannot work with an empty memory. Leave at least one training meme in it.")
    write_memories({"memory": rest}, folder / MEMORY_FILE)
    if isinstance(model, MemeClassificationPipeline):
        model.model.memory = rest
