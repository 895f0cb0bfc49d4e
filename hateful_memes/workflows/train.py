"""Train one system, from data to a complete checkpoint."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from hateful_memes.checkpoint.folder import read_config, save_checkpoint
from hateful_memes.data.columns import has_images
from hateful_memes.hub.run_uploads import start_uploads
from hateful_memes.memory.added_memes import AddedMeme, as_memory, extended, memes_to_keep
from hateful_memes.runtime.processes import enter_on_main, on_main
from hateful_memes.systems.context import BuildContext, TrainedSystem
from hateful_memes.systems.registry import default_system, system_named
from hateful_memes.systems.settings import Settings
from hateful_memes.workflows.output_folder import claimed, mark_finished, stages_folder
from hateful_memes.workflows.results import recorded
from hateful_memes.workflows.run_splits import RunSplits

log = logging.getLogger(__name__)


def train(
    memes: Mapping[str, Dataset] | Dataset,
    system: str | None = None,
    *,
    output_dir: str | os.PathLike[str],
    task: str | Sequence[str] | None = None,
    overwrite: bool = False,
    push_to_hub: str | None = None,
    public: bool = False,
    include_data: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train a system, and whatever it depends on, into `output_dir`. Return the record of the run.

    `memes` is what `load_memes` gives. The `options` are the fields of `Settings`, such as `recipe`, `text_model`,
    `epochs` and `seed`. Called again on an unfinished folder, it resumes.

    `push_to_hub` names a repository for each best checkpoint and the final one; `public` and `include_data` are as in
    `push`. A failed upload is logged, and the record's `uploaded` says whether the final one arrived.

        >>> run = train(load_memes("woah", split="paper"), "txtbert", output_dir="runs/txtbert")
        >>> run["held_out"]["dev"]["scores"]["hate"]["macro_roc_auc"]
    """
    splits, folder = RunSplits.of(memes, task), Path(output_dir)
    chosen = system_named(system) if system else default_system(has_images(splits.train.dataset))
    system = chosen.name
    settings = Settings.from_options([system], options)
    splits.log_labels()
    splits.check([chosen], settings)
    identity = {
        "command": "train",
        "system": system,
        "tasks": [task.name for task in splits.tasks],
        **settings.used_by([chosen]),
        "data": splits.digest(images=splits.needs_images(chosen)),
    }

    uploads = start_uploads(folder, system, push_to_hub, public, include_data)

    def save_best(trained: TrainedSystem, validation: np.ndarray) -> None:
        if trained.model.config.system == system:
            on_main(lambda: save_checkpoint(recorded(trained, splits, settings, validation), folder))
            if uploads:
                uploads.push_in_background()

    on_main(lambda: memes_to_keep(folder, chosen.model_type, splits.tasks))  # Refuse before the folder is touched.
    with ExitStack() as stack:
        if enter_on_main(stack, lambda: claimed(folder, identity, overwrite)):
            log.info("%s already holds this run. Pass --overwrite to train it again.", folder)
        else:
            added = on_main(lambda: memes_to_keep(folder, chosen.model_type, splits.tasks))
            trained = chosen.build(
                BuildContext(splits.train, splits.validation, settings, stages_folder(folder), save_best)
            )
            finish(trained, splits, settings, folder, added)
            on_main(lambda: mark_finished(folder))
        record = on_main(lambda: read_config(folder)["run"])
    return record | {"uploaded": uploads.push_final()} if uploads else record


def finish(
    trained: TrainedSystem, splits: RunSplits, settings: Settings, folder: Path, added: Sequence[AddedMeme] = ()
) -> dict[str, np.ndarray]:
    """Score a trained system and save it with its record. Return its scores on each held-out split."""
    validation = trained.scores(splits.validation)
    held_out = {name: trained.scores(split) for name, split in splits.held_out.items()}
    if added:  # After the scoring, which they would flatter if they came from a held-out split.
        trained.model.memory = extended(trained.model.memory, as_memory(trained.model, trained.processor, added))
    on_main(lambda: save_checkpoint(recorded(trained, splits, settings, validation, held_out), folder))
    return held_out
