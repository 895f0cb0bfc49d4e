"""Tasks, labels and memes from the columns of any `datasets.Dataset`."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset

from hateful_memes.data.image_files import image_name, is_present
from hateful_memes.data.label_values import Labels, gold_matrix, label_key, yes_or_no
from hateful_memes.data.options import column_name
from hateful_memes.data.origin import Origin
from hateful_memes.data.rows import a_few, cell_text
from hateful_memes.data.tasks import woah_task
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import HATE, Task, tasks_to_json
from hateful_memes.models.meme import Meme

ORIGIN_PREFIX = "Read by hateful-memes: "  # Starts `info.description`, which survives `select`, `filter` and `map`.


def _cells(dataset: Dataset, column: str) -> list[Any]:
    """A column's stored values: no image is decoded. An absent column is all None."""
    if column not in dataset.column_names:
        return [None] * len(dataset)
    return dataset.with_format("arrow").select_columns([column])[:][column].to_pylist()


def _classes(dataset: Dataset) -> dict[Task, tuple[str, list[str | None]]]:
    """Each task's column, and the label that each class index in it stands for."""
    tasks = {}
    for column, feature in dataset.features.items():
        inner = getattr(feature, "feature", feature)
        if not isinstance(inner, ClassLabel):
            continue
        names = inner.names
        binary = inner is feature and len(names) == 2
        task = woah_task(column, names) or Task(column, tuple(names[1:] if binary else names))
        by_key = {label_key(label): label for label in task.labels}
        if task == HATE:
            by_key = {label_key(name): "hateful" for name in names if yes_or_no(name, "hateful")}
        tasks[task] = column, [by_key.get(label_key(name)) for name in names]
    return tasks


def labels_of(dataset: Dataset) -> dict[Task, list[Labels] | None]:
    labels: dict[Task, list[Labels] | None] = {}
    for task, (column, meanings) in _classes(dataset).items():
        cells = [cell if isinstance(cell, list) else [cell] for cell in _cells(dataset, column)]
        rows = [
            None if None in cell or -1 in cell else tuple(label for index in cell if (label := meanings[index]))
            for cell in cells
        ]
        labels[task] = None if rows and rows.count(None) == len(rows) else rows
    return labels


def tasks_of(dataset: Dataset) -> list[Task]:
    """A `ClassLabel` with two names is a task with one label, the second. A list of `ClassLabel` has all its names."""
    return list(_classes(dataset))


def class_columns(dataset: Dataset) -> list[str]:
    return [column for column, _ in _classes(dataset).values()]


def config_columns(dataset: Dataset) -> dict[str, list[str]]:
    """The columns of each config: one config for each task, without the other tasks, and `all`."""
    own = {task.name: {task.name, f"{task.name}_votes"} for task in tasks_of(dataset)}
    shared = set(dataset.column_names).difference(*own.values())
    configs = {name: [column for column in dataset.column_names if column in shared | own[name]] for name in own}
    return configs | {"all": dataset.column_names}


def is_labelled(dataset: Dataset) -> bool:
    """Whether any meme is labelled for any task."""
    return any(labels_of(dataset).values())


def gold_of(dataset: Dataset, tasks: Sequence[Task]) -> np.ndarray:
    """Float32 `[memes, labels]`, with columns as `task_columns(tasks)`: 0, 1, or NaN where a meme is not labelled.

    A label that the data never shows is 0, and a task that it lacks is NaN. With no label at all, it is an error.
    """
    return gold_matrix(labels_of(dataset), tasks, f"The split '{dataset.split}'" if dataset.split else "The data")


def labelled_rows(dataset: Dataset, tasks: Sequence[Task]) -> Dataset:
    """The memes that are labelled for at least one of the tasks. There may be none."""
    try:
        gold = gold_of(dataset, tasks)
    except UserError:
        return dataset.select([])
    kept = np.flatnonzero(~np.isnan(gold).all(axis=1))
    return dataset if len(kept) == len(dataset) or not gold.size else dataset.select(kept)


def column_of(dataset: Dataset, name: str) -> list[str]:
    """A column or a task's labels as strings. A missing value is "", and a list is joined with `;`."""
    for task, labels in labels_of(dataset).items():
        if column_name(task.name) == column_name(name) and labels is not None:
            return ["" if row is None else ";".join(row) or task.empty or "" for row in labels]
    for column in dataset.column_names:
        if column_name(column) == column_name(name):
            return [cell_text(cell) or "" for cell in _cells(dataset, column)]
    raise UserError(f"Expected a column {name!r}, but found {a_few(dataset.column_names)}. Name one of those.")


def memes_of(dataset: Dataset) -> list[Meme]:
    """The memes, with each image as a path or as bytes. Memes without an id get their row number."""
    columns = (_cells(dataset, name) for name in ("id", "text", "image", "caption", "set_name"))
    return [
        Meme(
            id=number if id is None else id,
            text=text,
            image=(image["bytes"] or image["path"] or b"") if isinstance(image, dict) else image,
            caption=caption,
            set_name=set_name,
        )
        for number, (id, text, image, caption, set_name) in enumerate(zip(*columns, strict=True), 1)
    ]


def has_images(dataset: Dataset) -> bool:
    return "image" in dataset.column_names


def require_images(dataset: Dataset) -> None:
    """Raise `UserError` unless every meme's image is there."""
    if not has_images(dataset):
        raise UserError(
            "Expected images, but the data has none. Give their folder or the official zip with --image-dir, "
            "or use a text-only system such as txtbert."
        )
    if missing := [meme for meme in memes_of(dataset) if not is_present(meme.image)]:
        names = ", ".join(map(image_name, missing[:5]))
        raise UserError(
            f"{len(missing):,} of {len(dataset):,} images are missing: {names}{', ...' * (len(missing) > 5)}. "
            "Give their folder with --image-dir, or pass --skip-missing to go on without those memes."
        )


def is_loaded(dataset: Dataset) -> bool:
    """Whether it comes from `load_memes`."""
    return (dataset.info.description or "").startswith(ORIGIN_PREFIX)


def export_notes(dataset: Dataset) -> dict[str, object]:
    """What the rows alone do not say, for reading them again."""
    return {"tasks": tasks_to_json(tasks_of(dataset)), "origin": origin_of(dataset).to_json()}


def origin_of(dataset: Dataset) -> Origin:
    """How `load_memes` read this data. Data from elsewhere gets the defaults."""
    description = (dataset.info.description or "").partition("\n")[0]  # Joining data sets joins their descriptions.
    if is_loaded(dataset):
        return Origin.from_json(json.loads(description.removeprefix(ORIGIN_PREFIX)))
    return Origin(name=dataset.info.dataset_name or Origin.name)


def describe(origin: Origin) -> str:
    """The `info.description` from which `origin_of` reads `origin`."""
    return ORIGIN_PREFIX + json.dumps(origin.to_json())
