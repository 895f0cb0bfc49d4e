"""Building one system and saving it with its record, as `train` and `benchmark` both do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hateful_memes.checkpoint.folder import save_checkpoint
from hateful_memes.memory.added_memes import keep_added, memes_to_keep
from hateful_memes.models.added import AddedMeme
from hateful_memes.runtime.processes import on_main
from hateful_memes.systems.context import BuildContext, Split, TrainedSystem
from hateful_memes.systems.declaration import System
from hateful_memes.systems.settings import Settings, public_name
from hateful_memes.training.tracking import tracking
from hateful_memes.workflows.output_folder import logs_folder
from hateful_memes.workflows.results import recorded
from hateful_memes.workflows.run_splits import RunSplits


@dataclass
class SystemRun:
    """One system on one run's data. The caller holds the lock of `folder`, where its checkpoint goes."""

    system: System
    splits: RunSplits
    settings: Settings
    folder: Path
    trackers: Sequence[str] = ()

    def complete(
        self, stages: Path, on_save: Callable[[], None] | None = None, unrecorded: Mapping[str, Split] | None = None
    ) -> dict[str, np.ndarray]:
        """Build, score and save it, and return its scores on each held-out split.

        With `on_save`, each best epoch is saved too, and that is called. The `unrecorded` splits are scored too, but
        stay out of the checkpoint.
        """
        splits, parent = self.splits, self.splits.parent
        added = [*(parent.added if parent else ()), *on_main(self.added_to_folder)]

        def save_best(trained: TrainedSystem, validation: np.ndarray) -> None:
            if on_save and trained.model.config.system == self.system.name:
                self._save(trained, validation)
                on_save()

        described = {"system": self.system.name, "data": splits.origin.name, **self.settings.used_by([self.system])}
        with tracking(self.trackers, logs_folder(self.folder), described) as report:
            context = BuildContext(splits.train, splits.validation, self.settings, stages, save_best, report=report)
            trained = self.system.build(replace(context, parent=parent.checkpoint if parent else None))
            trained.model.config.system = self.system.name  # It may have been built by another system's builder.
            validation = trained.scores(splits.validation) if len(splits.validation.gold) else splits.validation.gold
            held_out = {name: trained.scores(split) for name, split in splits.held_out.items()}
            others = {name: trained.scores(split) for name, split in (unrecorded or {}).items()}
            keep_added(trained.model, trained.processor, added)
            record = self._save(trained, validation, held_out)
            report("held_out", {name: results["scores"] for name, results in record["held_out"].items()})
        return held_out | others

    def added_to_folder(self) -> list[AddedMeme]:
        """The memes that were added to an earlier checkpoint in the folder. A run that would lose any is refused."""
        return memes_to_keep(self.folder, self.system.model_type, self.splits.tasks)

    def _save(
        self, trained: TrainedSystem, validation: np.ndarray, held_out: Mapping[str, np.ndarray] | None = None
    ) -> dict[str, Any]:
        def save() -> dict[str, Any]:
            whole = replace(trained, details=self._provenance(trained) | trained.details)
            checkpoint = recorded(whole, self.splits, self.settings, validation, held_out)
            save_checkpoint(checkpoint, self.folder)
            return checkpoint.model.config.run

        return on_main(save)

    def _provenance(self, trained: TrainedSystem) -> dict[str, Any]:
        """The record's entries on what the model was made from."""
        splits, parent = self.splits, self.splits.parent
        sources = [origin.to_json() for origin in splits.origin.sources]
        if not parent:
            return {"sources": sources}
        earlier = parent.record.sources or [parent.record.data]
        sources = [source for source in sources or [splits.origin.to_json()] if source not in earlier]
        return {
            "parent": parent.name,
            "trained_elsewhere": parent.record.trained_elsewhere,
            "base_models": list(dict.fromkeys([*parent.record.base_models, *map(public_name, trained.base_models)])),
            "sources": [*filter(None, earlier), *sources],
        }
