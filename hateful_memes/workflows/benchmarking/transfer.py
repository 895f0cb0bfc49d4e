"""Testing the models of one data set on another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from hateful_memes.data.fingerprints import image_keys, text_key
from hateful_memes.data.label_values import label_key
from hateful_memes.evaluation.report.inputs import Benchmark, Division, HeldOut, Run, Transfer
from hateful_memes.models.labels import Task, task_columns
from hateful_memes.systems.context import Split
from hateful_memes.systems.declaration import System
from hateful_memes.systems.registry import system_named
from hateful_memes.systems.settings import Settings
from hateful_memes.workflows.benchmarking.data_sets import DataSet, held_out
from hateful_memes.workflows.run_splits import RunSplits

Scored = Sequence[Mapping[str, Sequence[Run]]]
"""For each division of a data set, its runs by the name of a split, which for another data set is a `foreign_name`."""


def foreign_name(data: DataSet, split: str) -> str:
    return f"/{data.number}/{split}"


def can_score(system: System, settings: Settings, source: RunSplits, split: Split) -> bool:
    """Whether the system, trained on `source`, has something to say about a split of another data set."""
    if not any(_shared_labels(source.tasks, task) for task in split.tasks):
        return False
    has_pictures = all(meme.image is not None for meme in split.given)
    if "caption" in system.reads and any(meme.caption is None for meme in split.given):
        has_captioner = settings.captioner or any(
            meme.caption is None for own in source.every[:2] for meme in own.given
        )
        return has_pictures and bool(has_captioner)
    return has_pictures or "picture" not in system.reads


def transfers(source: DataSet, benchmark: Benchmark, scored: Scored, target: DataSet) -> Iterator[Transfer]:
    """Each division's models are tested on the memes that the target holds out in its division of the same name."""
    known = [set().union(*_marks(splits.train), *_marks(splits.validation)) for splits in source.divisions.values()]
    for name in target.held_out_names:
        parts = []
        for division, runs, marks, splits in zip(
            benchmark.divisions, scored, known, target.divisions.values(), strict=True
        ):
            if split := splits.held_out.get(name):
                seen = np.array([not own.isdisjoint(marks) for own in _marks(split)])
                parts.append((division, held_out(split, runs.get(foreign_name(target, name), [])), seen))
        for task, columns in task_columns(target.first.tasks).items():
            if any(np.isfinite(part.gold[:, columns]).any() for _, part, _ in parts):
                yield _transfer(benchmark, target.name, name, task, columns, parts)


def _transfer(
    benchmark: Benchmark,
    target: str,
    split: str,
    task: Task,
    columns: slice,
    parts: Sequence[tuple[Division, HeldOut, np.ndarray]],
) -> Transfer:
    """`columns` are the task's in the target. A part ends with which of its memes the division's models have seen."""
    labels = _shared_labels(benchmark.tasks, task)
    ours, theirs = list(labels.values()), [task.labels.index(label) for label in labels]
    obstacles = {
        row: _obstacle(benchmark, system_named(run.system), task)
        for row, run in benchmark.trained.items()
        if not labels or not all(any(own.name == row for own in part.runs) for _, part, _ in parts)
    }
    divisions, left_out = [], set[object]()
    for division, part, seen in parts:
        gold = part.gold[:, columns]
        left_out |= set(compress(part.memes, seen & ~np.isnan(gold[:, 0])))
        runs = [
            replace(run, scores=run.scores[:, ours], thresholds=np.asarray(run.thresholds)[ours])
            for run in part.runs
            if run.name not in obstacles
        ]
        unseen = replace(part, gold=np.where(seen[:, None], np.nan, gold[:, theirs]), runs=runs)
        divisions.append(replace(division, train_gold=division.train_gold[:, ours], held_out={split: unseen}))
    shared = replace(benchmark, tasks=[Task(task.name, tuple(labels))], divisions=divisions)
    return Transfer(shared, target, split, task, len(left_out), obstacles)


def _obstacle(benchmark: Benchmark, system: System, task: Task) -> str:
    if not _shared_labels(benchmark.tasks, task):
        return "no shared label" if any(own.name == task.name for own in benchmark.tasks) else "no shared task"
    return "no captions" if "caption" in system.reads else "no pictures"


def _shared_labels(tasks: Sequence[Task], task: Task) -> dict[str, int]:
    """Those of the task's labels that its namesake among `tasks` has too, each with its column there."""
    columns = {
        label_key(label): part.start + column
        for own, part in task_columns(tasks).items()
        if own.name == task.name
        for column, label in enumerate(own.labels)
    }
    return {label: columns[label_key(label)] for label in task.labels if label_key(label) in columns}


def _marks(split: Split) -> list[set[tuple[str, str]]]:
    """Each meme's text and picture. Ids say nothing here, as every data set has its own."""
    pictures = image_keys([meme.image for meme in split.memes])
    return [
        {(kind, key) for kind, key in (("text", text_key(meme.text)), ("picture", picture)) if key}
        for meme, picture in zip(split.memes, pictures, strict=True)
    ]
