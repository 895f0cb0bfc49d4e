"""Joining trained models into one Ensemble checkpoint."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hateful_memes.checkpoint.folder import Checkpoint, load_checkpoint, save_checkpoint
from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.memory.added_memes import added_memes, keep_added, memes_to_keep
from hateful_memes.models.errors import UserError
from hateful_memes.runtime.devices import Device, chosen_device
from hateful_memes.systems.combining import all_same, combine
from hateful_memes.workflows.calibrate import Data, calibrate
from hateful_memes.workflows.output_folder import claimed

log = logging.getLogger(__name__)


def ensemble(
    models: Sequence[str | os.PathLike[str]],
    output_dir: str | os.PathLike[str],
    overwrite: bool = False,
    *,
    data: Data | None = None,
    max_fpr: float | None = None,
    device: Device | None = None,
) -> None:
    """Save an Ensemble of checkpoints. It averages the tasks that they share, and joins the others.

    A task that one member alone has keeps that member's thresholds. Averaged scores need thresholds of their own, so
    the record marks those of a shared task as not chosen. With `data`, `calibrate` then chooses all thresholds on it.
    """
    if len(models) < 2:
        raise UserError(f"Expected two or more models to join, but found {len(models)}.")
    if max_fpr is not None and data is None:
        raise UserError("Expected labelled memes to choose thresholds for --max-fpr on, but found none. Give --data.")
    device = chosen_device(device)  # Before anything is saved.
    memes_to_keep(Path(output_dir), None, [])
    members = [load_checkpoint(model) for model in models]
    model, processor = combine([(member.model, member.processor) for member in members])
    keep_added(model, processor, [meme for member in members for meme in added_memes(member.model)])
    record = _joined_record([member.model.config.to_dict() for member in members])
    model.config.run = record.to_json()
    trained_on = set().union(*(member.trained_on for member in members))
    with claimed(Path(output_dir), None, overwrite):
        save_checkpoint(Checkpoint(model, processor, trained_on), Path(output_dir))
    if data is not None:
        calibrate(output_dir, data, max_fpr=max_fpr, device=device)
    elif warning := record.threshold_warning():
        log.warning(warning)


def _joined_record(configs: Sequence[dict[str, Any]]) -> RunRecord:
    records = [RunRecord.of(config) for config in configs]
    owners = Counter(task["name"] for config in configs for task in config["tasks"])
    unchosen = {task for record in records for task in record.unchosen_thresholds}
    return RunRecord(
        base_models=list(dict.fromkeys(name for record in records for name in record.base_models)),
        data=_shared_data([record.data for record in records]),
        recipe=records[0].recipe if all_same([record.recipe for record in records]) else None,
        unchosen_thresholds=[task for task, count in owners.items() if count > 1 or task in unchosen],
        trained_elsewhere=any(record.trained_elsewhere for record in records),
        details={"members": [config["system"] for config in configs]},
    )


def _shared_data(data: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The members' data, if it is the same for all. Their label columns may differ."""
    if not data[0] or not all_same([[each.get(key) for key in ("name", "split", "split_seed")] for each in data]):
        log.warning("The members were trained on different data or splits, so give `evaluate` the --split to use.")
        return {}
    return data[0] | {"label_columns": list(dict.fromkeys(name for each in data for name in each["label_columns"]))}
