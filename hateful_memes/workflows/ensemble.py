"""Joining trained models into one Ensemble checkpoint."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hateful_memes.checkpoint.folder import Checkpoint, load_checkpoint, save_checkpoint
from hateful_memes.memory.added_memes import memes_to_keep
from hateful_memes.models.errors import UserError
from hateful_memes.systems.combining import all_same, combine
from hateful_memes.workflows.output_folder import claimed

log = logging.getLogger(__name__)


def ensemble(
    models: Sequence[str | os.PathLike[str]], output_dir: str | os.PathLike[str], overwrite: bool = False
) -> None:
    """Save an Ensemble of checkpoints. It averages the tasks that they share, and joins the others.

    No memes are scored, so each threshold is the mean of the members' own.
    """
    if len(models) < 2:
        raise UserError(f"Expected two or more models to join, but found {len(models)}.")
    memes_to_keep(Path(output_dir), None, [])
    members = [load_checkpoint(model) for model in models]
    model, processor = combine([(member.model, member.processor) for member in members])
    runs = [getattr(member.model.config, "run", None) or {} for member in members]
    model.config.run = {
        **_shared_record(runs),
        "base_models": list(dict.fromkeys(name for run in runs for name in run.get("base_models", []))),
        "members": [member.model.config.system for member in members],
    }
    trained_on = set().union(*(member.trained_on for member in members))
    with claimed(Path(output_dir), None, overwrite):
        save_checkpoint(Checkpoint(model, processor, trained_on), Path(output_dir))
    log.info("Each threshold is the mean of the members' own. Check them with `hateful-memes evaluate`.")
    if any(run.get("max_fpr") for run in runs):
        log.warning("A member's --max-fpr bound does not hold for a task that it shares with another member.")


def _shared_record(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The recipe and the data, where the members have the same. Their label columns may differ."""
    shared = (
        {"recipe": runs[0]["recipe"]} if "recipe" in runs[0] and all_same([run.get("recipe") for run in runs]) else {}
    )
    data = [run.get("data", {}) for run in runs]
    if not data[0] or not all_same([[each.get(key) for key in ("name", "split", "split_seed")] for each in data]):
        log.warning("The members were trained on different data or splits, so give `evaluate` the --split to use.")
        return shared
    columns = list(dict.fromkeys(column for each in data for column in each["label_columns"]))
    return shared | {"data": data[0] | {"label_columns": columns}}
