"""Choosing the split of the data to run a checkpoint on, as that checkpoint divided it."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset

from hateful_memes.data.columns import is_labelled
from hateful_memes.data.load import load_memes, load_table
from hateful_memes.data.options import ReadOptions
from hateful_memes.data.origin import Origin
from hateful_memes.data.records import options_that_apply
from hateful_memes.data.sources import locate
from hateful_memes.data.splits import validation_name
from hateful_memes.data.tables import is_table
from hateful_memes.models.errors import UserError

log = logging.getLogger(__name__)


def choose_splits(
    data: str | os.PathLike[str], run: Mapping[str, Any], on: str | None, options: Mapping[str, Any]
) -> dict[str | None, Dataset]:
    """The split named `on`, or else every held-out one. A single table is taken whole, under the name None.

    `options` are `load_memes`'s. The split, its seed and the columns default to those in the record `run`.
    """
    origin = Origin.from_json(run.get("data", {}))
    options = with_columns_of_training(data, run, options)
    if is_table(Path(data)) and on is None:
        if [options.pop(name) for name in ("split", "split_seed") if name in options]:
            log.warning("A single table is scored whole. Add --on SPLIT to score one part of it.")
        return {None: load_table(data, **options)}
    splits = load_memes(data, **{"split": origin.split, "split_seed": origin.split_seed, **options})
    if on is not None:
        if on not in splits:
            raise UserError(f"Expected --on to be one of {', '.join(splits)}, but found {on!r}.")
        return {on: splits[on]}
    labelled = {name: split for name, split in splits.items() if name != "train" and is_labelled(split)}
    selection = validation_name(labelled)
    if held_out := {name: split for name, split in labelled.items() if name != selection}:
        return {**held_out}
    if selection is None:
        raise UserError(f"Expected a labelled split to score, but {data} has none beside train. Name one with --on.")
    if selection not in run.get("held_out", {}):
        log.warning("The data has no held-out split. %s is the one that chooses checkpoints and thresholds.", selection)
    return {selection: labelled[selection]}


def with_columns_of_training(
    data: str | os.PathLike[str], run: Mapping[str, Any], options: Mapping[str, Any]
) -> dict[str, Any]:
    """`options`, and where they name none, the columns that training read and that this data has too."""
    origin, keys = (
        Origin.from_json(run.get("data", {})),
        ("text_column", "image_column", "label_columns", "empty_label"),
    )
    trained = ReadOptions(**{key: getattr(origin, key) for key in keys})
    if trained.named_columns:
        trained = options_that_apply(locate(data), trained, ReadOptions(**options).named_columns)
    return {key: getattr(trained, key) for key in keys} | dict(options)
