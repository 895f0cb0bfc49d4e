"""Train one system, from data to a complete checkpoint."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from datasets import Dataset

from hateful_memes.checkpoint.folder import read_config
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.data.columns import has_images
from hateful_memes.hub.run_uploads import start_uploads
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.devices import Device, on_device
from hateful_memes.runtime.processes import enter_on_main, on_main
from hateful_memes.systems.registry import default_system, system_named
from hateful_memes.systems.settings import Settings
from hateful_memes.training.tracking import checked_trackers
from hateful_memes.workflows.agreement import require_same_run
from hateful_memes.workflows.building import SystemRun
from hateful_memes.workflows.output_folder import claimed, mark_finished, stages_folder
from hateful_memes.workflows.parent import Parent
from hateful_memes.workflows.run_splits import RunSplits

log = logging.getLogger(__name__)


def train(
    memes: Mapping[str, Dataset] | Dataset,
    system: str | None = None,
    *,
    output_dir: str | os.PathLike[str],
    task: str | Sequence[str] | None = None,
    init_from: str | os.PathLike[str] | None = None,
    report_to: str | Sequence[str] | None = None,
    device: Device | None = None,
    overwrite: bool = False,
    push_to_hub: str | None = None,
    public: bool = False,
    include_data: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train a system, and whatever it depends on, into `output_dir`. Return the record of the run.

    `memes` is what `load_memes` gives. The `options` are the fields of `Settings`, such as `recipe`, `text_model`,
    `epochs` and `seed`. Called again on an unfinished folder, it resumes.

    `init_from` is a checkpoint to go on from, whose system and encoders the run then has. `report_to` names trackers
    of Accelerate's, such as `tensorboard`. `device` is one such as `cpu` or `cuda:1`.

    `push_to_hub` names a repository for each best checkpoint and the final one; `public` and `include_data` are as in
    `push`. A failed upload is logged, and the record's `uploaded` says whether the final one arrived.

        >>> run = train(load_memes("woah", split="paper"), "txtbert", output_dir="runs/txtbert")
        >>> run["held_out"]["dev"]["scores"]["hate"]["macro_roc_auc"]
    """
    with on_device(device):
        splits, folder = RunSplits.of(memes, task), Path(output_dir)
        if init_from is None:
            chosen = system_named(system) if system else default_system(has_images(splits.train.dataset))
            splits, settings = splits.for_system(chosen), Settings.from_options([chosen.name], options)
        else:
            parent = Parent.load(init_from, folder)
            chosen, settings = parent.system, parent.settings(system, options)
            splits = splits.for_system(chosen).after(parent)
        run = SystemRun(chosen, splits, settings, folder, checked_trackers(report_to))
        require_same_run(splits, [chosen], settings, push_to_hub)
        splits.log_labels()
        splits.check([chosen], settings)
        identity = {
            "command": "train",
            "system": chosen.name,
            "parent": splits.parent and splits.parent.digest,
            "tasks": [task.name for task in splits.tasks],
            **settings.used_by([chosen]),
            "data": splits.digest(images="picture" in chosen.reads or splits.needs_images(chosen)),
        }
        uploads = start_uploads(folder, chosen.name, push_to_hub, public, include_data)
        on_main(run.added_to_folder)  # Any refusal comes before the folder is touched.
        with ExitStack() as stack:
            if enter_on_main(stack, lambda: claimed(folder, identity, overwrite)):
                log.info("%s already holds this run. Pass --overwrite to train it again.", folder)
            else:
                run.complete(stages_folder(folder), uploads.push_in_background if uploads else lambda: None)
                on_main(lambda: mark_finished(folder))
            record = on_main(lambda: read_config(folder)["run"])
        if RunRecord.from_json(record).is_outdated:
            raise UserError(
                f"Expected this run's weights in {folder}, but they were changed after it. "
                "Choose another --output-dir, or pass --overwrite to replace them."
            )
        return record | {"uploaded": uploads.push_final()} if uploads else record
