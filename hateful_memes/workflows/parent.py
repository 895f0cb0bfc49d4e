"""The checkpoint that a run goes on from, and what the run takes over from it."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hateful_memes.checkpoint.folder import Checkpoint, load_checkpoint
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.features.digests import model_digest
from hateful_memes.memory.added_memes import added_memes
from hateful_memes.models.added import AddedMeme
from hateful_memes.models.config import tasks_in
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task
from hateful_memes.systems.declaration import System
from hateful_memes.systems.registry import system_named
from hateful_memes.systems.settings import Settings, public_name

log = logging.getLogger(__name__)


@dataclass
class Parent:
    """All but `checkpoint`, which a builder changes, is as it was stored. `system` builds by going on from it."""

    name: str
    checkpoint: Checkpoint
    system: System
    record: RunRecord
    tasks: list[Task]
    thresholds: list[float]
    added: list[AddedMeme]
    digest: str

    @classmethod
    def load(cls, model: str | os.PathLike[str], output_dir: Path) -> "Parent":
        if Path(model).is_dir() and output_dir.is_dir() and output_dir.samefile(model):
            raise UserError(f"The run would write over {model}, which it starts from. Choose another --output-dir.")
        checkpoint = load_checkpoint(model)
        config = checkpoint.model.config
        if (record := RunRecord.of(config.to_dict())).trained_elsewhere:
            log.warning(
                f"{model} was trained on memes that were not recorded. Make sure that the data holds none of them, "
                "or the new scores and thresholds will be too hopeful."
            )
        return cls(
            name=public_name(os.fspath(model)),
            checkpoint=checkpoint,
            system=_going_on(system_named(config.system), checkpoint),
            record=record,
            tasks=tasks_in(config),
            thresholds=config.thresholds,
            added=added_memes(checkpoint.model),
            digest=model_digest(checkpoint.model),  # A run never resumes from a parent that has changed.
        )

    def settings(self, system: str | None, options: Mapping[str, Any]) -> Settings:
        """The run's settings. The system and its encoders are the parent's, so options that name others are refused."""
        if system not in (None, self.system.name):
            raise UserError(
                f"Expected the system of {self.name}, which is {self.system.name}, but found {system}. "
                "Leave out --system, or leave out --init-from."
            )
        own = [*self.record.base_models, *map(str, self.checkpoint.processor.image_size or ())]
        declared = system_named(self.system.name)
        for name, value in declared.with_aliases(options).items():
            is_fixed = name in declared.options and name not in self.system.options
            if is_fixed and public_name(str(value)) not in own:
                raise UserError(
                    f"The run goes on with the encoders of {self.name}, so it cannot use {value}. "
                    f"Leave out --{name.replace('_', '-')}, or leave out --init-from."
                )
        captioner = options.get("captioner") or self.checkpoint.processor.captioner
        return Settings.from_options([declared.name], {**options, "captioner": captioner})

    def joined_tasks(self, new: Sequence[Task]) -> list[Task]:
        """The parent's tasks, then the data's others. Likewise for each task's labels."""
        labels = {task.name: task.labels for task in new}
        dropped = [task.name for task in self.tasks if task.name not in labels and not self.system.keeps_tasks]
        if dropped:
            log.warning(
                f"The new model will lack {', '.join(dropped)}, since training on the other tasks changes the weights "
                "that they rest on. Add data for them to keep them."
            )
        joined = {task.name: task.labels for task in self.tasks if task.name not in dropped}
        for name, own in labels.items():
            joined[name] = tuple(dict.fromkeys((*joined.get(name, ()), *own)))
        return [Task(name, own) for name, own in joined.items()]


def _going_on(system: System, parent: Checkpoint) -> System:
    """What a joined Ensemble reads depends on its members, so the processor says it."""
    if not system.go_on:
        raise UserError(f"{system.title} cannot go on from a checkpoint: it has no `go_on`. Leave out --init-from.")
    parts = {"text": True, "picture": parent.processor.image_size, "caption": parent.processor.reads_caption}
    reads: Any = tuple(part for part, is_read in parts.items() if is_read)
    return replace(system, reads=reads, options=("captioner",) * ("caption" in reads), build=system.go_on)
