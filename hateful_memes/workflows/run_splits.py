"""Which splits a run trains, selects and reports on, and which systems they allow."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from datasets import Dataset

from hateful_memes.data.columns import has_images, is_labelled, origin_of, require_images, tasks_of
from hateful_memes.data.origin import Origin
from hateful_memes.data.recognition import meme_keys
from hateful_memes.data.splits import set_aside_validation, validation_name
from hateful_memes.evaluation.thresholds import check_max_fpr
from hateful_memes.features.cached import image_digests, require_readable
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task, task_columns
from hateful_memes.systems import pretrained
from hateful_memes.systems.context import Split
from hateful_memes.systems.declaration import System
from hateful_memes.systems.settings import Settings

log = logging.getLogger(__name__)


@dataclass
class RunSplits:
    """`validation` chooses checkpoints and thresholds. The splits in `held_out` choose nothing."""

    train: Split
    validation: Split
    validation_name: str
    held_out: dict[str, Split]

    @classmethod
    def of(
        cls, memes: Mapping[str, Dataset] | Dataset, task: str | Sequence[str] | None, needs_held_out: bool = False
    ) -> "RunSplits":
        """With `needs_held_out`, a lone validation split is held out, and a tenth of `train` takes its place."""
        splits = {"train": memes} if isinstance(memes, Dataset) else dict(memes)
        if "train" not in splits or not is_labelled(splits["train"]):
            raise UserError(f"Expected a labelled split named 'train', but the data has only {list(splits)}.")
        train = splits.pop("train")
        tasks = _chosen_tasks(tasks_of(train), task)
        if empty := [task.name for task in tasks if not task.labels]:
            raise UserError(f"Expected labels in the column {empty[0]!r}, but no training meme has any. Label some.")
        splits = {name: split for name, split in splits.items() if len(split) and is_labelled(split)}
        name = validation_name(splits)
        if name and not (needs_held_out and len(splits) == 1):
            validation = splits.pop(name)
        else:
            (train, validation), name = set_aside_validation(train, origin_of(train).split_seed), "a tenth of train"
        if len(train) < 2:
            raise UserError(f"Expected at least 2 memes to train on, but found {len(train)}. Label some more.")
        held_out = {key: Split(split, tasks) for key, split in splits.items()}
        return cls(Split(train, tasks), Split(validation, tasks), name, held_out)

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
        return set().union(*meme_keys(self.train.dataset))

    def for_tasks(self, tasks: Sequence[Task]) -> "RunSplits":
        train, validation, *held_out = (replace(split, tasks=tasks) for split in self.every)
        return RunSplits(train, validation, self.validation_name, dict(zip(self.held_out, held_out, strict=True)))

    def needs_images(self, system: System) -> bool:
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
        pretrained.check(settings.used_by(systems))
        if any(map(self.needs_images, systems)):
            for split in self.every:
                require_images(split.dataset)
            require_readable([meme for split in self.every for meme in split.given])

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
        counts = self.train.gold.sum(axis=0).astype(int)
        log.info(f"Training on {len(self.train.gold):,} memes, with {len(self.validation.gold):,} for validation.")
        for task, columns in task_columns(self.tasks).items():
            labels = zip(task.labels, counts[columns], strict=True)
            log.info("  %s: %s", task.name, ", ".join(f"{label} {count:,}" for label, count in labels))


def _chosen_tasks(tasks: list[Task], names: str | Sequence[str] | None) -> list[Task]:
    names = [names] if isinstance(names, str) else names or [task.name for task in tasks]
    if unknown := set(names) - {task.name for task in tasks}:
        raise UserError(f"Expected tasks among {[task.name for task in tasks]}, but found {sorted(unknown)}.")
    return [task for task in tasks if task.name in names]
