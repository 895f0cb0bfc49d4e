"""Which splits a run trains, selects and reports on, and which systems they allow."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from datasets import Dataset, concatenate_datasets

from hateful_memes.data.columns import (
    column_of,
    describe,
    has_images,
    labelled_rows,
    origin_of,
    require_images,
    tasks_of,
)
from hateful_memes.data.load import as_loaded
from hateful_memes.data.origin import SOURCE_COLUMN, Origin
from hateful_memes.data.recognition import meme_keys
from hateful_memes.data.splits import set_aside_validation, validation_name
from hateful_memes.data.trainable import require_both_classes, training_split
from hateful_memes.evaluation.thresholds import check_max_fpr
from hateful_memes.features.cached import image_digests, require_readable
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task, task_columns
from hateful_memes.systems import pretrained
from hateful_memes.systems.context import Split
from hateful_memes.systems.declaration import System
from hateful_memes.systems.inheritance import is_one_class, shared_columns
from hateful_memes.systems.settings import Settings
from hateful_memes.workflows.parent import Parent

log = logging.getLogger(__name__)

FEW_MEMES = 1000  # A tenth of fewer measures little, and is missed in training.


@dataclass
class RunSplits:
    """`validation` chooses checkpoints and thresholds. The splits in `held_out` choose nothing.

    For a system that cross-validates, `validation` is held out too, and may be empty.
    """

    train: Split
    validation: Split
    validation_name: str
    held_out: dict[str, Split]
    parent: Parent | None = None

    @classmethod
    def of(
        cls, memes: Mapping[str, Dataset] | Dataset, task: str | Sequence[str] | None, needs_held_out: bool = False
    ) -> "RunSplits":
        """With `needs_held_out`, a lone validation split is held out, and a tenth of `train` takes its place."""
        memes = as_loaded(memes)
        given = {"train": memes} if isinstance(memes, Dataset) else memes
        tasks = _chosen_tasks(training_split(given), task)
        splits = {name: rows for name, split in given.items() if len(rows := labelled_rows(split, tasks))}
        train, name = splits.pop("train"), validation_name(splits)
        if name and not (needs_held_out and len(splits) == 1):
            validation = splits.pop(name)
        else:
            (train, validation), name = set_aside_validation(train, origin_of(train).split_seed), "a tenth of train"
        held_out = {key: Split(split, tasks) for key, split in splits.items()}
        return cls(Split(train, tasks), Split(validation, tasks), name, held_out)

    def for_system(self, system: System) -> "RunSplits":
        """A system that cross-validates gets back the tenth that was set aside from a few memes."""
        parts = [self.train.dataset, self.validation.dataset]
        if not system.cross_validates or not self.origin.validation_from_train or sum(map(len, parts)) >= FEW_MEMES:
            return self
        whole = concatenate_datasets(parts)
        whole.info.description = describe(replace(self.origin, validation_from_train=False))
        return replace(self, train=Split(whole, self.tasks), validation=Split(parts[1].select([]), self.tasks))

    def after(self, parent: Parent) -> "RunSplits":
        """With the parent's tasks. Memes that it was trained on neither choose nor are scored: they would flatter."""
        tasks = parent.joined_tasks(self.tasks)

        def unseen(name: str, split: Split) -> Split:
            known = parent.checkpoint.trained_on
            rows = [row for row, keys in enumerate(meme_keys(split.dataset)) if keys.isdisjoint(known)]
            if seen := len(split.dataset) - len(rows):
                log.info(f"Leaving out the {seen:,} memes of {name} that {parent.name} was trained on.")
            return Split(split.dataset.select(rows), tasks)

        validation = unseen(self.validation_name, self.validation)
        if not len(validation.dataset) and not parent.system.cross_validates:
            raise UserError(
                f"Expected new memes to choose by, but {parent.name} was trained on all of {self.validation_name}. "
                "Add some, or leave out --init-from."
            )
        held_out = {name: rest for name, split in self.held_out.items() if len((rest := unseen(name, split)).dataset)}
        train = replace(self.train, tasks=tasks)
        for task, columns in task_columns(tasks).items():
            # Calibrated on one class, the task would flag every meme, or none.
            if parent.system.cross_validates and task in parent.tasks and is_one_class(train.gold[:, columns]):
                log.warning("All memes are labelled alike for %s, so those labels are not used.", task.name)
                train.gold[:, columns] = np.nan
        return RunSplits(train, validation, self.validation_name, held_out, parent)

    @property
    def tasks(self) -> Sequence[Task]:
        return self.train.tasks

    @property
    def origin(self) -> Origin:
        return origin_of(self.train.dataset)

    @property
    def every(self) -> list[Split]:
        return [self.train, self.validation, *self.held_out.values()]

    @cached_property
    def trained_on(self) -> set[str]:
        return set().union(*meme_keys(self.train.dataset), self.parent.checkpoint.trained_on if self.parent else ())

    @property
    def inherited_thresholds(self) -> dict[int, float]:
        """By column, the parent's threshold for each label that only the parent was trained on."""
        if not self.parent:
            return {}
        shared, is_unlabelled = shared_columns(self.parent.tasks, self.tasks), np.isnan(self.train.gold).all(axis=0)
        return {column: self.parent.thresholds[earlier] for column, earlier in shared.items() if is_unlabelled[column]}

    def for_tasks(self, tasks: Sequence[Task]) -> "RunSplits":
        """The held-out splits keep all their memes, so that the scores of several tasks line up."""
        train, validation = (Split(labelled_rows(split.dataset, tasks), tasks) for split in self.every[:2])
        if not len(validation.dataset):
            raise UserError(
                f"Expected labels for {tasks[0].name!r} in {self.validation_name}, but found none. Add some."
            )
        held_out = {name: replace(split, tasks=tasks) for name, split in self.held_out.items()}
        return replace(self, train=train, validation=validation, held_out=held_out)

    def needs_images(self, system: System) -> bool:
        if self.parent and system.takes_texts_alone:
            return False
        uncaptioned = any(meme.caption is None for split in self.every for meme in split.given)
        return "picture" in system.reads or ("caption" in system.reads and uncaptioned)

    def obstacle(self, system: System) -> str | None:
        """Why the data does not allow a system."""
        if not self.needs_images(system) or has_images(self.train.dataset):
            return None
        if "picture" not in system.reads:
            return "it needs a caption for every meme (--captions), or images to write them from (--image-dir)"
        return "it needs images, and the data has none (--image-dir)"

    def check(self, systems: Sequence[System], settings: Settings) -> None:
        """Stop before any work if a system cannot be trained."""
        self.check_memes(systems, settings)
        pretrained.check(settings.used_by(systems))
        self.check_pictures(systems)

    def check_memes(self, systems: Sequence[System], settings: Settings) -> None:
        if (memes := len(self.train.dataset)) < 2:
            raise UserError(f"Expected at least 2 memes to train on, but found {memes}. Label some more.")
        inherited = [task.name for task in self.parent.tasks] if self.parent else []
        require_both_classes(self.train.dataset, self.tasks, inherited)
        for system in systems:
            if obstacle := self.obstacle(system):
                raise UserError(f"Cannot train {system.name}: {obstacle}.")
        lacking = [any(meme.caption is None for meme in split.given) for split in self.every]
        reads_captions = any("caption" in system.reads for system in systems)
        if reads_captions and not settings.captioner and any(lacking) and not any(lacking[:2]):
            raise UserError(
                "The training memes have captions, but some held-out memes have none. "
                "Supply those too, or name a model to write them with --captioner."
            )
        if settings.max_fpr is not None:
            choosing = self.train if all(system.cross_validates for system in systems) else self.validation
            check_max_fpr(self.tasks, choosing.gold, settings.max_fpr)

    def check_pictures(self, systems: Sequence[System]) -> None:
        if readers := [system for system in systems if "picture" in system.reads or self.needs_images(system)]:
            is_lenient = all(system.takes_texts_alone for system in readers)
            for split in self.every:
                if len(rows := self._rows_that_need_pictures(split) if is_lenient else split.dataset):
                    require_images(rows)
            require_readable([meme for split in self.every for meme in split.given if meme.image is not None])

    def _rows_that_need_pictures(self, split: Split) -> Dataset:
        """All rows of a DATA that has pictures, since a gap there is a mistake. A parent may have allowed gaps."""
        if self.parent and self.parent.checkpoint.processor.picture_optional:
            return split.dataset.select([])
        is_joined = SOURCE_COLUMN in split.dataset.column_names
        sources = column_of(split.dataset, SOURCE_COLUMN) if is_joined else [""] * len(split.dataset)
        pictured = {source for source, meme in zip(sources, split.given, strict=True) if meme.image is not None}
        return split.dataset.select([row for row, source in enumerate(sources) if source in pictured])

    def digest(self, images: bool) -> str:
        """A hash of all the data that a run reads."""
        digest = hashlib.sha256()
        for split in self.every:
            pictures = image_digests([meme for meme in split.given if meme.image and (images or meme.text is None)])
            rows = [(meme.id, meme.text, meme.caption) for meme in split.given]
            digest.update(json.dumps([rows, pictures, [task.labels for task in split.tasks]]).encode())
            digest.update(split.gold.tobytes())
        return digest.hexdigest()

    def log_labels(self) -> None:
        gold, chooses = self.train.gold, len(self.validation.gold)
        log.info(f"Training on {len(gold):,} memes" + (f", with {chooses:,} for validation." if chooses else "."))
        for task, columns in task_columns(self.tasks).items():
            rows = gold[np.isfinite(gold[:, columns.start]), columns].astype(int)
            counts = ", ".join(f"{label} {count:,}" for label, count in zip(task.labels, rows.sum(0), strict=True))
            share = f" (of {len(rows):,} memes that are labelled for it)" * (len(rows) < len(gold))
            log.info("  %s: %s", task.name, counts + share if len(rows) else "no labels here, so it stays as it is")


def _chosen_tasks(train: Dataset, names: str | Sequence[str] | None) -> list[Task]:
    """Without `names`, every task for which a training meme is labelled."""
    tasks = [task for task in tasks_of(train) if not task.labels or len(labelled_rows(train, [task]))]
    names = [names] if isinstance(names, str) else names or [task.name for task in tasks]
    if unknown := set(names) - {task.name for task in tasks}:
        raise UserError(f"Expected tasks among {[task.name for task in tasks]}, but found {sorted(unknown)}.")
    chosen = [task for task in tasks if task.name in names]
    if empty := [task.name for task in chosen if not task.labels]:
        raise UserError(f"Expected labels in the column {empty[0]!r}, but no training meme has any. Label some.")
    return chosen
