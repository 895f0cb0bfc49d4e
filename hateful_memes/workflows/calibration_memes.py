"""Which of a user's labelled memes may calibrate a model."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from hateful_memes.checkpoint.run_record import RunRecord
from hateful_memes.data.columns import labelled_rows, origin_of
from hateful_memes.data.held_out import with_columns_of_training
from hateful_memes.data.load import Data, as_loaded, load_memes
from hateful_memes.data.origin import Origin
from hateful_memes.data.tables import is_table
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task
from hateful_memes.workflows.labelled_scores import seen_in

log = logging.getLogger(__name__)


def labelled_splits(
    data: Data, run: RunRecord, tasks: Sequence[Task], on: str | None, options: Mapping[str, Any]
) -> dict[str, Dataset]:
    """The memes that are labelled for some task, divided and read as the model's training did."""
    if isinstance(data, Dataset | Mapping) and not options:
        memes = as_loaded(data)
    else:
        origin = Origin.from_json(run.data)
        division: dict[str, Any] = {"split": origin.split, "split_seed": origin.split_seed}
        memes = load_memes(data, **division | with_columns_of_training(data, run.to_json(), options))
    splits = {"all": memes} if isinstance(memes, Dataset) else memes
    if on is not None and on not in splits:
        raise UserError(f"Expected --on to be one of {', '.join(splits)}, but found {on!r}.")
    labelled = {name: labelled_rows(split, tasks) for name, split in splits.items() if on in (None, name)}
    is_whole = isinstance(data, Dataset) or (isinstance(data, str | os.PathLike) and is_table(Path(data)))
    if run.trained_elsewhere and on is None and not is_whole and labelled.pop("train", None):
        log.warning("Left out train, which may have trained this model elsewhere. Pass --on train if it did not.")
    if not any(map(len, labelled.values())):
        raise UserError(
            f"Expected memes that are labelled for {' or '.join(task.name for task in tasks)}, but found none. "
            "Name the column that holds your labels with --label-column."
        )
    return {name: split for name, split in labelled.items() if len(split)}


def unseen_splits(
    splits: Mapping[str, Dataset], known: set[str], run: RunRecord, on: str | None
) -> tuple[list[Dataset], int]:
    """The memes that are not `known`, and how many were.

    Unless a split is asked for, the one that chose the checkpoint is left out, and a test split is spared if possible.
    """
    seen = {name: seen_in(split, known) for name, split in splits.items()}
    unseen = {name: split.select(np.flatnonzero(~seen[name])) for name, split in splits.items() if not seen[name].all()}
    chose = run.selection["split"] if run.selection else ""
    if chose in unseen and origin_of(unseen[chose]).name == run.data.get("name"):
        if on is None:
            log.warning("Left out %s, which chose this checkpoint. Pass --on %s to use it all the same.", chose, chose)
            del unseen[chose]
        else:
            log.warning("%s chose this checkpoint, so expect somewhat worse figures on new memes.", chose)
    others = [split for name, split in unseen.items() if not name.startswith("test")]
    if others and len(others) < len(unseen):
        log.info("Left out the test memes, so that `evaluate` can check the result on them.")
    return others or list(unseen.values()), sum(int(each.sum()) for each in seen.values())
