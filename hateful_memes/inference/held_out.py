"""Choosing the split of the data to run a checkpoint on, as that checkpoint divided it."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset

from hateful_memes.data.columns import is_labelled
from hateful_memes.data.load import load_memes, load_table
from hateful_memes.data.origin import Origin
from hateful_memes.data.splits import validation_name
from hateful_memes.data.tables import is_table
from hateful_memes.models.errors import UserError

log = logging.getLogger(__name__)


def choose_splits(
    data: str | os.PathLike[str], run: Mapping[str, Any], on: str | None, options: Mapping[str, Any]
) -> dict[str | None, Dataset]:
    """The split named `on`, or else every held-out one. A single table is taken whole, under the name None.

    `options` are `load_memes`'s. The split, its seed and the label columns default to those in the record `run`.
    """
    origin = Origin.from_json(run.get("data", {}))
    defaults = {name: origin.options[name] for name in ("label_columns", "empty_label")}
    if Path(os.path.abspath(data)).name == origin.name:  # noqa: PTH100 (resolving links would lose the name)
        defaults = origin.options
    options = {**defaults, **options}
    if is_table(Path(data)) and on is None:
        return {None: load_table(data, **{k: v for k, v in options.items() if k not in ("split", "split_seed")})}
    splits = load_memes(data, **{"split": origin.split, "split_seed": origin.split_seed, **options})
    if on is not None:
        if on not in splits:
            raise UserError(f"Expected --on to be one of {', '.join(splits)}, but found {on!r}.")
        return {on: splits[on]}
    selection = validation_name(splits)
    labelled = {name: split for name, split in splits.items() if name != "train" and is_labelled(split)}
    if held_out := {name: split for name, split in labelled.items() if name != selection}:
        return {**held_out}
    if selection is None:
        raise UserError(f"Expected a labelled split to score, but {data} has none beside train. Name one with --on.")
    if selection == run.get("selection", {}).get("split", selection) or origin.validation_from_train:
        log.warning("The data has no held-out split. %s is the one that chooses checkpoints and thresholds.", selection)
    return {selection: labelled[selection]}
