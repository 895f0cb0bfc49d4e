"""Added memes in a new place: in a copy of their model, or written as a data set."""

import os
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

from datasets import ClassLabel, Dataset, Features, Image, List, Value

from hateful_memes.checkpoint.folder import read_config
from hateful_memes.features.cached import require_readable
from hateful_memes.hub.export import export_dataset
from hateful_memes.memory.edits import Model, add_to_memory, added_and_tasks, require_editable
from hateful_memes.memory.given_labels import Memes, labelled_memes
from hateful_memes.models.added import implied
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task, tasks_from_json
from hateful_memes.workflows.export import export


def add_to_copy(model: str, memes: Memes, output_dir: str) -> list[str]:
    """Copy the model to a new folder, and add the memes there. A wrong model, label or file is refused before that."""
    require_editable(config := read_config(model), model)
    labelled = labelled_memes(memes, tasks_from_json(config["tasks"]))
    require_readable([meme for meme, _labels in labelled])
    checked = [{"image": meme.image, "text": meme.text, "labels": labels} for meme, labels in labelled]
    return add_to_memory(export(model, output_dir=output_dir), checked)


def export_memory(model: Model, output_dir: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write the added memes, with their pictures, as a folder that `train`, `memory add` and `load_memes` read.

    >>> export_memory("runs/fusion", "decided-memes")
    """
    added, tasks = added_and_tasks(model)
    if not added:
        raise UserError("Expected added memes to export, but this model has none. `memory add` adds some.")

    def rows() -> Iterator[dict[str, Any]]:
        for meme in added:
            labels = implied(meme.labels, tasks)
            classes = {task.name: _cell(task, labels[task.name]) if task.name in labels else None for task in tasks}
            yield {"id": meme.id, "text": meme.text, "image": {"bytes": meme.picture, "path": None}, **classes}

    columns = {"id": Value("string"), "text": Value("string"), "image": Image()}
    features = Features(columns | {task.name: _feature(task) for task in tasks})
    with TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        memes = Dataset.from_generator(rows, features, cache, writer_batch_size=100)
        export_dataset({"train": memes}, output_dir, overwrite)


def _feature(task: Task) -> ClassLabel | List:
    first, *others = task.labels
    return List(ClassLabel(names=[first, *others])) if others else ClassLabel(names=[f"not_{first}", first])


def _cell(task: Task, labels: list[str]) -> list[str] | int:
    return labels if len(task.labels) > 1 else len(labels)
